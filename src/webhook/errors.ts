import { KinformError } from '../core/errors.ts';
import { checkCount } from '../core/numbers.ts';

/** Throw it from a webhook to deny the request. The caller is shown the message. */
export class AdmissionDenied extends KinformError {
  /** The HTTP status that the caller gets. */
  readonly code: number;

  /** `code` is from 400 to 599. Default: 403. */
  constructor(message: string, options: ErrorOptions & { readonly code?: number | undefined } = {}) {
    super(message, options);
    this.code = checkCount('code', options.code ?? 403, 400, 599);
  }
}
