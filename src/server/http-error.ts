import { KinformError } from '../core/errors.ts';

/** A request that is refused with an HTTP error. `reason` is one word, for metrics. */
export class HttpError extends KinformError {
  readonly code: number;
  readonly reason: string;

  constructor(code: number, reason: string, message: string) {
    super(message);
    this.code = code;
    this.reason = reason;
  }
}
