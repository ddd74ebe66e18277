import type { KubeObject } from '../api/object.ts';
import { Author, type Blocker } from '../cache/author.ts';
import type { TokenBucket } from '../core/token-bucket.ts';
import type { WorkQueue } from '../queue/work-queue.ts';
import { type Cause, IDLE, type KeyEvent, type KeyState, type Outcome, transition } from './transition.ts';
import type { ReconcileReason } from './types.ts';

/** Keeps each busy key's state, passes its events through `transition`, and carries out the effects on the queue. */
export class Scheduler {
  readonly #queue: WorkQueue;
  readonly #onHot: (key: string) => void;
  readonly #states = new Map<string, KeyState>();
  readonly #authors = new Map<string, Author>();

  constructor(queue: WorkQueue, onHot: (key: string) => void) {
    this.#queue = queue;
    this.#onHot = onHot;
  }

  /** How many keys have anything kept here. */
  get size(): number {
    return new Set([...this.#states.keys(), ...this.#authors.keys()]).size;
  }

  /** The record of a key's writes. It is dropped when it is idle, so ask for it anew for each write. */
  authorOf(key: string): Author {
    const author = this.#authors.get(key) ?? new Author(() => this.#tidy(key));
    this.#authors.set(key, author);
    return author;
  }

  blockersOf(key: string): Blocker[] {
    return [...(this.#authors.get(key)?.blockers ?? [])];
  }

  /** `object` is the state that a watch event shows, if that is the cause. */
  note(key: string, cause: Cause, object?: KubeObject): void {
    const author = this.#authors.get(key);
    const judge = (): void => {
      const write = object && author?.writeOf(object, cause.reason.type === 'deleted');
      // A status write that changed nothing is answered with a version that may have brought another's new spec.
      this.#step(key, { type: write && !(write.statusOnly && cause.specChanged) ? 'echo' : 'change', cause });
    };
    if (author && object) author.whenAnswered(judge);
    else judge();
  }

  /** The reasons that a run of the key would have if it began now. */
  reasonsOf(key: string): readonly ReconcileReason[] {
    const { reasons } = this.#states.get(key) ?? IDLE;
    return reasons.length > 0 ? reasons : [{ type: this.#queue.failures(key) > 0 ? 'retry' : 'requeue' }];
  }

  /** Whether a cause other than a retry or a requeue asks for a run. An echo during a run is not in the queue yet. */
  hasReasons(key: string): boolean {
    return (this.#states.get(key) ?? IDLE).reasons.length > 0;
  }

  /** Starts the run of a taken key, and returns its reasons. */
  begin(key: string): readonly ReconcileReason[] {
    const reasons = this.reasonsOf(key);
    this.#queue.absorb(key);
    this.#step(key, { type: 'begin', expectsEchoes: this.#authors.get(key)?.expectsEchoes ?? false });
    return reasons;
  }

  /** `retries` is the rate limit that a retry draws on, if not the queue's own. */
  end(key: string, outcome: Outcome, retries?: TokenBucket): void {
    this.#step(key, { type: 'end', outcome }, retries);
    this.#queue.done(key);
  }

  /** Runs a key that was held up. */
  resume(key: string): void {
    this.#step(key, { type: 'resume' });
  }

  /** Drops all that asks for a run of a key that is not running. Its writes are still followed. */
  forget(key: string): void {
    this.#states.delete(key);
    this.#queue.remove(key);
  }

  #step(key: string, event: KeyEvent, retries?: TokenBucket): void {
    const [state, effects] = transition(this.#states.get(key) ?? IDLE, event);
    // The queue goes first, since it refuses a user's bad priority or delay.
    for (const effect of effects) {
      if (effect.type === 'add') this.#queue.add(key, effect.options);
      else if (effect.type === 'hot') this.#onHot(key);
      else if (effect.type === 'retry') this.#queue.retryWithin(retries, key);
      else this.#queue.forget(key);
    }
    this.#states.set(key, state);
    this.#tidy(key);
  }

  #tidy(key: string): void {
    if (this.#authors.get(key)?.isIdle === false) return;
    this.#authors.delete(key);
    const { running, reasons } = this.#states.get(key) ?? IDLE;
    if (!running && reasons.length === 0) this.#states.delete(key);
  }
}
