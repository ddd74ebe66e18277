import { setImmediate } from 'node:timers/promises';

/** The longest that a large batch of events holds the event loop at a time, so that Leases still renew. */
export const SLICE_MS = 20;

/** Calls `step` until it returns false, and then returns true; or until the slice is used up, and then returns false. */
export function runSlice(step: () => boolean): boolean {
  let until: number | undefined;
  for (let count = 1; step(); count++) {
    if (count % 16 > 0) continue;
    until ??= performance.now() + SLICE_MS;
    if (performance.now() > until) return false;
  }
  return true;
}

/** Batches of items that are handled in order: in slices, or at once when a reader needs the result. */
export class SlicedQueue<T> {
  readonly #handle: (item: T) => void;
  readonly #batches: Iterator<T>[] = [];

  constructor(handle: (item: T) => void) {
    this.#handle = handle;
  }

  enqueue(batch: readonly T[]): void {
    this.#batches.push(batch.values());
  }

  /** Returns a promise if more than one slice is needed. */
  flush(): Promise<void> | undefined {
    if (this.#batches.length === 0 || runSlice(() => this.#step())) return undefined;
    return setImmediate().then(() => this.flush());
  }

  finish(): void {
    while (this.#step());
  }

  #step(): boolean {
    const next = this.#batches[0]?.next();
    if (!next) return false;
    if (next.done) this.#batches.shift();
    else this.#handle(next.value);
    return true;
  }
}
