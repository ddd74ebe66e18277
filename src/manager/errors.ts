import { KinformError } from '../core/errors.ts';

/** The manager's user lacks permissions that its controllers need. */
export class PreflightError extends KinformError {
  /** YAML for `kubectl apply` that grants what is missing. The message holds it too. */
  readonly manifest: string;

  constructor(summary: string, manifest: string) {
    super(`${summary}. Apply this to grant it:\n\n${manifest}`);
    this.manifest = manifest;
  }
}
