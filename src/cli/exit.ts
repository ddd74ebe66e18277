import { KinformError, TimeoutError, UsageError } from '../core/errors.ts';

export const ExitCode = { done: 0, failed: 1, usage: 2, unavailable: 3 } as const;

/** Ends a command with a message and a chosen exit code. */
export class ExitError extends KinformError {
  readonly exitCode: number;

  constructor(message: string, exitCode: number) {
    super(message);
    this.exitCode = exitCode;
  }
}

export function exitCodeOf(error: unknown): number {
  if (error instanceof ExitError) return error.exitCode;
  if (error instanceof UsageError) return ExitCode.usage;
  return error instanceof TimeoutError ? ExitCode.unavailable : ExitCode.failed;
}
