import { constants } from 'node:os';
import { ExitCode, ExitError } from './exit.ts';

let controller: AbortController | undefined;
let diverted = false;

/**
 * Aborts on SIGINT or SIGTERM, and when the reader of stdout goes away. A second signal ends the process at once.
 * A command that lets the reason escape exits silently with the shell's code for the signal.
 */
export function interruptSignal(): AbortSignal {
  if (controller) return controller.signal;
  const created = new AbortController();
  controller = created;
  for (const name of ['SIGINT', 'SIGTERM'] as const) {
    const exitCode = 128 + constants.signals[name];
    process.on(name, () => {
      if (diverted) return;
      if (created.signal.aborted) process.exit(exitCode);
      created.abort(new ExitError(`interrupted by ${name}`, exitCode));
    });
  }
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') {
      process.stderr.write(`error: cannot write the output: ${error.message}\n`);
      process.exit(ExitCode.failed);
    }
    created.abort(new ExitError('the output was closed', ExitCode.done));
  });
  // With stderr gone there is nowhere left to report to.
  process.stderr.on('error', () => {});
  return created.signal;
}

/** Gives these signals to `handler` alone, so that they neither interrupt nor end the process. Returns the undo. */
export function divertSignals(names: readonly NodeJS.Signals[], handler: (name: NodeJS.Signals) => void): () => void {
  diverted = true;
  for (const name of names) process.on(name, handler);
  return () => {
    diverted = false;
    for (const name of names) process.off(name, handler);
  };
}

/** `error`, if it is the reason with which the interrupt signal aborted. */
export function interruptedBy(error: unknown): ExitError | undefined {
  return error instanceof ExitError && error === controller?.signal.reason ? error : undefined;
}
