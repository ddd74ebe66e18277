import { ApiError, fromWebhook, isMissingObject, isOutage } from '../client/errors.ts';
import { Scope, sleep } from '../core/abort.ts';
import { backoffMs, jitter } from '../core/backoff.ts';
import type { Clock } from '../core/clock.ts';
import { TimeoutError, toError } from '../core/errors.ts';

/** A failed JSON-patch `test` is a 422 with no causes. Validation and admission policies list theirs. */
export function isFailedCondition(error: unknown): boolean {
  if (!(error instanceof ApiError) || fromWebhook(error)) return false;
  return isMissingObject(error) || error.code === 409 || (error.code === 422 && !error.status.details?.causes?.length);
}

export interface PersistOptions {
  readonly signal: AbortSignal;
  /** How long the first round may take. Each later one gets twice the last, up to the client's own deadline. */
  readonly patienceMs?: number;
  /** Says whether to go on after a failure. Default: through outages. */
  readonly retryIf?: (error: Error) => boolean;
}

/** Runs `round` until it gives a result or a failure that is final. */
export async function persist<Result>(
  clock: Clock,
  { signal, patienceMs = 10_000, retryIf = isOutage }: PersistOptions,
  round: (signal: AbortSignal, failures: number) => Promise<Result>,
): Promise<Result> {
  for (let failures = 0; ; failures++) {
    signal.throwIfAborted();
    const scope = new Scope(signal);
    const limitMs = backoffMs(failures, { baseMs: patienceMs, maxMs: 30 * patienceMs });
    scope.deadline(clock, limitMs, () => new TimeoutError(`the API server gave no answer in ${limitMs} ms`));
    let toldMs = 0;
    try {
      return await round(scope.signal, failures);
    } catch (error) {
      signal.throwIfAborted();
      if (!retryIf(toError(error))) throw error;
      if (error instanceof ApiError) toldMs = error.retryAfterMs ?? 0;
    } finally {
      scope.dispose();
    }
    const delayMs = jitter(backoffMs(failures, { baseMs: patienceMs / 200, maxMs: patienceMs / 4 }));
    await sleep(clock, Math.max(toldMs, delayMs), signal);
  }
}
