import { KinformError } from '../core/errors.ts';

/** A control plane's programs could not be found, installed or started. */
export class ControlPlaneError extends KinformError {}
