import type { WaitOptions } from '../cache/types.ts';
import { Scope } from '../core/abort.ts';
import type { Clock } from '../core/clock.ts';
import { TimeoutError } from '../core/errors.ts';
import { checkDuration } from '../core/numbers.ts';

export const DEFAULT_TIMEOUT_MS = 60_000;

/** Aborts with the caller's signal, or with a TimeoutError that says what was being done. Dispose of it after. */
export function waitScope(clock: Clock, { signal, timeoutMs = Infinity }: WaitOptions, doing: () => string): Scope {
  checkDuration('timeoutMs', timeoutMs);
  const scope = new Scope(signal);
  scope.deadline(clock, timeoutMs, () => new TimeoutError(`timed out after ${timeoutMs} ms ${doing()}`));
  return scope;
}
