// One shard for as long as this process holds it: the right to run its keys, and the drain before it is handed over.
import type { RunRight } from '../controller/key-ownership.ts';
import { ABANDON_AFTER_MS } from '../controller/supervise.ts';
import { abortable, extendGuard, onAbort, Scope, type WriteRight } from '../core/abort.ts';
import { TimeoutError } from '../core/errors.ts';
import type { HeldPart } from '../election/shards/types.ts';
import type { GroupSetup } from './runnable-group.ts';

export class HeldShard implements RunRight {
  readonly signal: AbortSignal;
  readonly guard: () => void;
  readonly leaving: AbortSignal;
  readonly overdue: AbortSignal;
  readonly #part: HeldPart;
  readonly #scope: Scope;
  readonly #overdue = new Scope();
  readonly #work = new Set<Promise<unknown>>();

  /** `manager` ends when the manager's shutdown will wait no longer. */
  constructor(part: HeldPart, manager: WriteRight) {
    this.#part = part;
    this.#scope = new Scope(part.signal, manager.signal);
    this.signal = this.#scope.signal;
    this.guard = extendGuard(part.guard, manager.guard);
    this.leaving = part.leaving;
    this.overdue = this.#overdue.signal;
  }

  get isLeaving(): boolean {
    return this.leaving.aborted;
  }

  holdUntil(work: Promise<unknown>): void {
    const done = (): void => void this.#work.delete(work);
    this.#work.add(work);
    work.then(done, done);
  }

  /** Call it once the shard is leaving. Resolves with true when its work has ended, or with false when it has been given up on. */
  async drain({ clock, graceMs }: Pick<GroupSetup, 'clock' | 'graceMs'>): Promise<boolean> {
    const givenUp = new Scope();
    const aborted = new Scope(this.signal, this.overdue);
    const message = `the reconcile was still running ${graceMs} ms after its shard was due to be handed over`;
    this.#overdue.deadline(clock, graceMs, () => new TimeoutError(message));
    onAbort(aborted.signal, () => givenUp.deadline(clock, ABANDON_AFTER_MS, () => aborted.signal.reason));
    while (this.#work.size > 0 && !givenUp.signal.aborted) {
      await abortable(Promise.allSettled(this.#work), givenUp.signal).catch(() => {});
    }
    for (const scope of [aborted, givenUp, this.#overdue]) scope.dispose();
    return this.#work.size === 0;
  }

  /** Ends the right to write, and lets another replica have the shard. */
  release(): void {
    this.#part.release();
    this.#scope.dispose();
  }
}
