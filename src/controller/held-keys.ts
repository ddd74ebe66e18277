import type { Blocker } from '../cache/author.ts';
import type { Clock } from '../core/clock.ts';
import { StaleCacheError } from './errors.ts';

const MAX_REPORT_GAP_MS = 600_000;

export interface HeldKeysSetup {
  readonly clock: Clock;
  readonly timeoutMs: number;
  readonly resume: (key: string) => void;
  readonly overdue: (key: string, error: StaleCacheError) => void;
}

interface Hold {
  blockers: readonly Blocker[];
  cancel: () => void;
}

/** Keys that wait for a cache. They take up no worker. */
export class HeldKeys {
  readonly #setup: HeldKeysSetup;
  readonly #holds = new Map<string, Hold>();
  /** Each blocker has one reaction, however many keys wait for it and however often. */
  readonly #waiting = new Map<Blocker, Set<string>>();

  constructor(setup: HeldKeysSetup) {
    this.#setup = setup;
  }

  /** Resumes the key once the first of `blockers` is confirmed. The time that it has already been held counts. */
  hold(key: string, blockers: readonly Blocker[]): void {
    const hold = this.#holds.get(key) ?? this.#start(key);
    const [first] = blockers as [Blocker];
    hold.blockers = blockers;
    if (this.#waiting.get(first)?.add(key)) return;
    const keys = new Set([key]);
    this.#waiting.set(first, keys);
    void first.confirmed.then(() => {
      this.#waiting.delete(first);
      for (const waiter of keys) if (this.#holds.get(waiter)?.blockers[0] === first) this.#setup.resume(waiter);
    });
  }

  keys(): Iterable<string> {
    return this.#holds.keys();
  }

  /** What the key waits for. Undefined if it is not held, or has been resumed and has yet to run. */
  blockerOf(key: string): Blocker | undefined {
    const first = this.#holds.get(key)?.blockers[0];
    return first && this.#waiting.has(first) ? first : undefined;
  }

  /** The key has had a run that nothing held up. */
  release(key: string): void {
    this.#holds.get(key)?.cancel();
    this.#holds.delete(key);
  }

  clear(): void {
    for (const key of this.#holds.keys()) this.release(key);
  }

  #start(key: string): Hold {
    const { clock, timeoutMs, overdue } = this.#setup;
    const hold: Hold = { blockers: [], cancel: () => {} };
    const report = (waitedMs: number, gapMs: number): void => {
      hold.cancel = clock.after(gapMs, () => {
        const causes = hold.blockers.slice(0, 3).map((blocker) => blocker.describe());
        report(waitedMs + gapMs, Math.min(waitedMs + gapMs, Math.max(timeoutMs, MAX_REPORT_GAP_MS)));
        // A key that has been resumed waits only for its turn in the queue.
        if (!this.blockerOf(key)) return;
        overdue(
          key,
          new StaleCacheError(`not reconciled, after a wait of ${waitedMs + gapMs} ms: ${causes.join('; ')}`),
        );
      });
    };
    report(0, timeoutMs);
    this.#holds.set(key, hold);
    return hold;
  }
}
