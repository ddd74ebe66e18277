import { KinformError } from '../../core/errors.ts';

/** The API server does not enforce the fence, so it would store a late write. */
export class FenceError extends KinformError {
  // Private, so that Node does not print it a second time with an uncaught error.
  readonly #manifest: string;

  constructor(summary: string, manifest: string, options?: ErrorOptions) {
    super(`${summary}. The fence needs these objects:\n\n${manifest}`, options);
    this.#manifest = manifest;
  }

  /** YAML for `kubectl apply` with the policy, its binding and the rights. The message holds it too. */
  get manifest(): string {
    return this.#manifest;
  }
}
