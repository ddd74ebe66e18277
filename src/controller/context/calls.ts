// A reconciler's asynchronous calls on its context. A failure gets the stack of the code that awaits it, and one
// that nobody awaits is reported, where Node would end the process.
import type { Author } from '../../cache/author.ts';
import { KinformError } from '../../core/errors.ts';

/** A promise that knows whether anyone has asked for its result. `await` calls `then` on a subclass. */
class Call<T> extends Promise<T> {
  awaited = false;

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  override then<A = T, B = never>(
    fulfilled?: ((value: T) => A | PromiseLike<A>) | null,
    rejected?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.awaited = true;
    return super.then(fulfilled, rejected);
  }

  /** Keeps Node from taking a rejection for unhandled. */
  silence(): void {
    super.then(undefined, () => {});
  }
}

export class Calls {
  readonly #signal: AbortSignal;
  readonly #author: () => Author;
  /** The calls that have not ended. No promise here rejects. */
  readonly #open = new Set<Promise<void>>();
  readonly #report: (error: unknown) => void;
  /** Until the run ends, the reconciler may still come back to await a call. */
  #failed: { readonly call: Call<unknown>; readonly error: unknown }[] | undefined = [];

  constructor(signal: AbortSignal, author: () => Author, report: (error: unknown) => void) {
    this.#author = author;
    this.#signal = signal;
    this.#report = report;
  }

  /** `work` as a member of the context. */
  wrap<Args extends unknown[], T>(work: (...args: Args) => Promise<T>): (...args: Args) => Promise<T> {
    const traced = async (args: Args): Promise<T> => {
      try {
        return await work(...args);
      } catch (error) {
        // The signal's reason is one object for all who hear of it.
        if (!(error instanceof KinformError) || error === this.#signal.reason) throw error;
        // By then the caller is waiting, so V8 finds its frames. The first stack was used up by kinform's own.
        await null;
        await null;
        Error.captureStackTrace(error);
        throw error;
      }
    };
    return (...args) => {
      const call: Call<T> = new Call((resolve, reject) => {
        // V8 follows a promise to its awaiter only through `resolve` itself, with nothing wrapped around it.
        const ended = traced(args).then(resolve, (error) => {
          reject(error);
          this.#fail(call, error);
        });
        this.#open.add(ended);
        void ended.then(() => this.#open.delete(ended));
      });
      return call;
    };
  }

  #fail(call: Call<unknown>, error: unknown): void {
    call.silence();
    catchIfUnhandled(error, this.#report);
    if (this.#failed) this.#failed.push({ call, error });
    else if (!call.awaited) this.#report(error);
  }

  /** Undefined if no call is under way. It never rejects. */
  get open(): Promise<unknown> | undefined {
    return this.#open.size > 0 ? Promise.all(this.#open) : undefined;
  }

  /** Call it when the run has ended. The key then waits for the calls that are left, or they could undo the next run's. */
  end(): void {
    const describe = (): string => 'a call that its last run made has not ended';
    for (const confirmed of this.#open) this.#author().block({ confirmed, describe });
    for (const { call, error } of this.#failed ?? []) if (!call.awaited) this.#report(error);
    this.#failed = undefined;
  }
}

let expected: Map<unknown, (error: unknown) => void> | undefined;

/**
 * A call may be awaited by a function that itself is not, as in `items.forEach(async …)`. Node finds such a rejection
 * within the same turn of the event loop, so a listener is there for that turn only, and passes other rejections on.
 */
function catchIfUnhandled(error: unknown, report: (error: unknown) => void): void {
  if (!expected) {
    const errors = new Map<unknown, (error: unknown) => void>();
    const others: unknown[] = [];
    const listener = (reason: unknown): void => {
      if (errors.has(reason)) errors.get(reason)?.(reason);
      else if (process.listenerCount('unhandledRejection') === 1) others.push(reason);
    };
    expected = errors;
    process.on('unhandledRejection', listener);
    setImmediate(() => {
      expected = undefined;
      process.off('unhandledRejection', listener);
      for (const reason of others) void Promise.reject(reason);
    });
  }
  expected.set(error, report);
}
