import { abortable } from './abort.ts';

interface Running<T> {
  readonly result: Promise<T>;
  readonly stop: AbortController;
  waiting: number;
}

/** Work that concurrent callers share. One caller's abort ends only its own wait, and the work stops when nobody waits. */
export class SharedTask<T> {
  readonly #work: (signal: AbortSignal) => Promise<T>;
  #running: Running<T> | undefined;

  constructor(work: (signal: AbortSignal) => Promise<T>) {
    this.#work = work;
  }

  /** The result of the work that is under way, which is begun if none is. */
  async join(signal: AbortSignal | undefined): Promise<T> {
    signal?.throwIfAborted();
    this.#running ??= this.#begin();
    const running = this.#running;
    running.waiting++;
    try {
      return await abortable(running.result, signal);
    } finally {
      if (--running.waiting === 0) {
        running.stop.abort();
        this.#forget(running);
      }
    }
  }

  #begin(): Running<T> {
    const stop = new AbortController();
    const running: Running<T> = {
      result: this.#work(stop.signal).finally(() => this.#forget(running)),
      stop,
      waiting: 0,
    };
    return running;
  }

  #forget(running: Running<T>): void {
    if (this.#running === running) this.#running = undefined;
  }
}
