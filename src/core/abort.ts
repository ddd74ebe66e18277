import type { Clock } from './clock.ts';

/** The right to write. The signal aborts once it has ended, and from then on the guard throws. */
export interface WriteRight {
  readonly signal: AbortSignal;
  readonly guard: () => void;
}

/** The term that a guard checks, for the API server to check again when a write arrives. */
export interface GuardTerm {
  /** The connection to the cluster that holds the term. Writes through any other do not carry it. */
  readonly connection: object;
  /** The headers that name the term on a write. */
  readonly headers: Readonly<Record<string, string | readonly string[]>>;
  /** Whether `error` is the server's refusal of the term. */
  refused(error: unknown): boolean;
}

const TERM = Symbol('term');
type Guard = (() => void) & { [TERM]?: GuardTerm | undefined };

export function termOf(guard: Guard | undefined): GuardTerm | undefined {
  return guard?.[TERM];
}

/** A guard that calls `base` and carries `term`. */
export function guardWithTerm(base: () => void, term: GuardTerm): () => void {
  const guard: Guard = () => base();
  guard[TERM] = term;
  return guard;
}

/** A guard that calls `base`, then `more`. It carries the term of `base`, or else that of `more`. */
export function extendGuard(base: () => void, more: () => void): () => void {
  const guard: Guard = () => {
    base();
    more();
  };
  guard[TERM] = termOf(base) ?? termOf(more);
  return guard;
}

/** A Scope calls these itself when it aborts, since an event listener costs more than the rest of a short wait. */
const CALLBACKS = Symbol('callbacks');
type ScopeSignal = AbortSignal & { [CALLBACKS]?: Set<() => void> };

const listeners = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `callback` when `signal` aborts, at once if it has. Returns a function that stops listening.
 * Thousands of waiters may share one signal, and an EventTarget scans its listeners on each add and
 * warns past ten, so all share one listener.
 */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (signal?.aborted) callback();
  if (!signal || signal.aborted) return () => {};
  const entry = (): void => callback();
  const direct = (signal as ScopeSignal)[CALLBACKS];
  if (direct) {
    direct.add(entry);
    return () => void direct.delete(entry);
  }
  const callbacks = listeners.get(signal) ?? new Set();
  if (!listeners.has(signal)) {
    listeners.set(signal, callbacks);
    signal.addEventListener('abort', fire);
  }
  callbacks.add(entry);
  return () => {
    if (!callbacks.delete(entry) || callbacks.size > 0) return;
    listeners.delete(signal);
    signal.removeEventListener('abort', fire);
  };
}

function fire(this: AbortSignal): void {
  for (const callback of listeners.get(this) ?? []) callback();
}

/**
 * An AbortController that also aborts with its parents, until it is disposed.
 * `AbortSignal.any` leaks on a long-lived parent in Node 20.
 */
export class Scope extends AbortController {
  readonly #callbacks = new Set<() => void>();
  readonly #cleanups: (() => void)[];

  constructor(...parents: (AbortSignal | undefined)[]) {
    super();
    (this.signal as ScopeSignal)[CALLBACKS] = this.#callbacks;
    this.#cleanups = parents.map((parent) => onAbort(parent, () => this.abort(parent?.reason)));
  }

  override abort(reason?: unknown): void {
    if (this.signal.aborted) return;
    super.abort(reason);
    for (const callback of this.#callbacks) callback();
    this.#callbacks.clear();
  }

  /** Aborts with `reason()` after `ms`. Returns a function that lifts the deadline. */
  deadline(clock: Clock, ms: number, reason: () => Error): () => void {
    const cancel = clock.after(ms, () => this.abort(reason()));
    this.#cleanups.push(cancel);
    return cancel;
  }

  dispose(): void {
    for (const cleanup of this.#cleanups.splice(0)) cleanup();
  }
}

/** Resolves after `ms`, or rejects with the signal's reason. */
export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(ms, () => {
      unlisten();
      resolve();
    });
    const unlisten = onAbort(signal, () => {
      cancel();
      reject(signal?.reason);
    });
  });
}

/** Settles as `promise` does, or rejects with the signal's reason. The work behind `promise` goes on. */
export function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const unlisten = onAbort(signal, () => reject(signal.reason));
    promise.then(resolve, reject).finally(unlisten);
  });
}
