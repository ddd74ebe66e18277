/** The base of every error that kinform defines. */
export class KinformError extends Error {
  constructor(message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = new.target.name;
  }
}

/** An argument was refused before anything was sent. */
export class UsageError extends KinformError {}

/** Input went past a stated limit. */
export class LimitError extends KinformError {}

/** A deadline passed. */
export class TimeoutError extends KinformError {}

/** What was asked or waited on has been stopped or closed. */
export class StoppedError extends KinformError {}

/** A kubeconfig or a credential could not be loaded. The message never holds a secret. */
export class ConfigError extends KinformError {}

/** The server's bytes were not what the protocol promises. */
export class DecodeError extends KinformError {}

export function toError(thrown: unknown): Error {
  // Under Jest, the errors of Node's own modules are not instances of the `Error` that this code sees.
  if (thrown instanceof Error || Object.prototype.toString.call(thrown) === '[object Error]') return thrown as Error;
  try {
    return new Error(String(thrown), { cause: thrown });
  } catch {
    // An object without a prototype has no text.
    return new Error(Object.prototype.toString.call(thrown), { cause: thrown });
  }
}
