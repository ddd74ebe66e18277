import { sleep } from './abort.ts';
import { systemClock } from './clock.ts';
import { TimeoutError } from './errors.ts';

/** Generous, since a loaded CI machine can take ten times as long as a laptop. */
const PATIENCE_MS = 120_000;
const INTERVAL_MS = 50;

/** Asks until `check` holds. A throw counts as "not yet", and is the cause of the timeout if it is the last answer. */
export async function until(what: string, check: () => Promise<unknown>, signal: AbortSignal): Promise<void> {
  const deadline = systemClock.monotonic() + PATIENCE_MS;
  let cause: unknown;
  while (systemClock.monotonic() < deadline) {
    signal.throwIfAborted();
    try {
      if (await check()) return;
      cause = undefined;
    } catch (error) {
      cause = error;
    }
    await sleep(systemClock, INTERVAL_MS, signal);
  }
  const detail = cause instanceof Error ? `: ${cause.message}` : '';
  throw new TimeoutError(`waited ${PATIENCE_MS / 1000} s for ${what}${detail}`, { cause });
}
