import { setImmediate } from 'node:timers/promises';
import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { KinformError, toError, UsageError } from '../core/errors.ts';
import { Backlog } from './backlog.ts';
import { runSlice, SLICE_MS } from './slices.ts';
import type { Handlers, InformerEvent } from './types.ts';

export type Deliver<T> = (event: InformerEvent<T>) => unknown;

export function deliverTo<T>(handlers: Handlers<T>): Deliver<T> {
  // An instance of a class may have other members.
  const isMisspelt = (name: string): boolean => /^on(?!(Add|Update|Delete)$)[A-Z]/.test(name);
  if (typeof handlers !== 'object' || Object.keys(handlers).some(isMisspelt)) {
    throw new UsageError('subscribe takes { onAdd, onUpdate, onDelete }');
  }
  return (event) => {
    if (event.type === 'ADDED') return handlers.onAdd?.(event.object, { initial: event.initial });
    if (event.type === 'MODIFIED') return handlers.onUpdate?.(event.before, event.object, { resync: event.resync });
    return handlers.onDelete?.(event.object);
  };
}

/** One subscriber's events, one at a time: a batch as it came, then whatever piled up behind it, merged by key. */
export class Subscription<T extends KubeObject> {
  readonly #deliver: Deliver<T>;
  readonly #report: (error: Error) => void;
  readonly #ended: (() => void) | undefined;
  #batch: readonly InformerEvent<T>[] = [];
  #cursor = 0;
  #backlog = new Backlog<T>();
  /** `calling` guards against a handler that causes another flush; `awaiting` is an async handler at work. */
  #state: 'idle' | 'calling' | 'awaiting' | 'closed' = 'idle';
  #nextSlice: Promise<void> | undefined;
  #sliceEnds = 0;

  constructor(deliver: Deliver<T>, report: (error: Error) => void, ended?: () => void) {
    this.#deliver = deliver;
    this.#report = report;
    this.#ended = ended;
  }

  enqueue(events: readonly InformerEvent<T>[]): void {
    if (this.#batch.length === 0 && this.#backlog.size === 0) this.#batch = events;
    else for (const event of events) this.#backlog.add(event);
  }

  /**
   * Delivers what it can. Returns a promise if the source should pause: until a large batch is through, or for
   * one turn of the event loop after an async handler began, so that a quick one misses no version.
   */
  flush(): Promise<void> | undefined {
    if (this.#nextSlice || this.#state !== 'idle') return this.#nextSlice;
    if (this.#run()) return this.#state === 'idle' ? undefined : setImmediate();
    return this.#nextSlice;
  }

  close(): void {
    this.#state = 'closed';
    this.#batch = [];
    this.#backlog = new Backlog();
    this.#ended?.();
  }

  #run(): boolean {
    if (runSlice(() => this.#step())) return true;
    this.#nextSlice = setImmediate().then(() => {
      this.#nextSlice = undefined;
      return this.flush();
    });
    return false;
  }

  #step(): boolean {
    const event = this.#state === 'idle' ? this.#take() : undefined;
    if (!event) return false;
    this.#state = 'calling';
    let result: PromiseLike<unknown> | undefined;
    try {
      result = this.#deliver(event) as typeof result;
    } catch (error) {
      this.#fail(event, error);
    }
    if (typeof result?.then !== 'function') return this.#become('idle');
    this.#become('awaiting');
    void this.#resumeAfter(event, result);
    return false;
  }

  async #resumeAfter(event: InformerEvent<T>, result: PromiseLike<unknown>): Promise<void> {
    try {
      await result;
    } catch (error) {
      this.#fail(event, error);
    }
    // Promises that settle at once never let the event loop turn, however long the backlog.
    if (this.#batch.length + this.#backlog.size > 0 && performance.now() > this.#sliceEnds) {
      await setImmediate();
      this.#sliceEnds = performance.now() + SLICE_MS;
    }
    if (this.#become('idle')) this.#run();
  }

  #become(state: 'idle' | 'awaiting'): boolean {
    if (this.#state === 'closed') return false;
    this.#state = state;
    return true;
  }

  #take(): InformerEvent<T> | undefined {
    const event = this.#batch[this.#cursor];
    if (!event) return this.#backlog.take();
    if (++this.#cursor === this.#batch.length) {
      this.#batch = [];
      this.#cursor = 0;
    }
    return event;
  }

  #fail({ type, object }: InformerEvent<T>, cause: unknown): void {
    this.#report(
      new KinformError(`a handler failed on ${type} ${keyOf(object)}: ${toError(cause).message}`, { cause }),
    );
  }
}
