import { sleep } from '../core/abort.ts';
import { backoffMs, jitter } from '../core/backoff.ts';
import { type Clock, systemClock } from '../core/clock.ts';
import { UsageError } from '../core/errors.ts';
import { ConflictError } from './errors.ts';

export interface RetryOnConflictOptions {
  /** Default: 10. */
  readonly attempts?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly clock?: Clock | undefined;
}

/** Runs `readAndWrite` again, with backoff, while it throws a ConflictError. It must read the object anew each time. */
export async function retryOnConflict<T>(
  readAndWrite: (attempt: number) => Promise<T>,
  { attempts = 10, signal, clock = systemClock }: RetryOnConflictOptions = {},
): Promise<T> {
  if (!(attempts >= 1)) throw new UsageError(`attempts must be 1 or more, not ${attempts}`);
  for (let attempt = 0; ; attempt++) {
    signal?.throwIfAborted();
    try {
      return await readAndWrite(attempt);
    } catch (error) {
      if (!(error instanceof ConflictError) || attempt + 1 >= attempts) throw error;
    }
    await sleep(clock, jitter(backoffMs(attempt, { baseMs: 10, maxMs: 1000 })), signal);
  }
}
