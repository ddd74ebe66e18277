import { onAbort, Scope } from '../core/abort.ts';
import type { Clock } from '../core/clock.ts';
import { checkDuration } from '../core/numbers.ts';
import { checkKnown } from '../core/options.ts';
import type { WaitOptions } from './types.ts';

/** Settles a wait by returning a box or by throwing. Undefined means not yet. */
export type Check<T> = () => { readonly value: T } | undefined;

export function checkWaitOptions(options: WaitOptions): void {
  checkKnown('a wait', options, ['signal', 'timeoutMs']);
}

/** Promises that wait for conditions, grouped by the key whose change could meet them. */
export class Waiters {
  readonly #byKey = new Map<string, Set<() => void>>();
  readonly #clock: Clock;
  readonly #stopped: AbortSignal;

  constructor(clock: Clock, stopped: AbortSignal) {
    this.#clock = clock;
    this.#stopped = stopped;
  }

  get size(): number {
    return this.#byKey.size;
  }

  wait<T>(key: string, check: Check<T>, options: WaitOptions, timedOut: (ms: number) => Error): Promise<T> {
    return new Promise((resolve, reject) => {
      checkWaitOptions(options);
      const timeoutMs = checkDuration('timeoutMs', options.timeoutMs ?? Infinity);
      const scope = new Scope(options.signal, this.#stopped);
      const waiters = this.#byKey.get(key) ?? new Set();
      const leave = (): void => {
        scope.dispose();
        if (waiters.delete(poll) && waiters.size === 0) this.#byKey.delete(key);
      };
      const poll = (): void => {
        try {
          const result = check();
          if (!result) return;
          resolve(result.value);
        } catch (error) {
          reject(error);
        }
        leave();
      };
      this.#byKey.set(key, waiters.add(poll));
      scope.deadline(this.#clock, timeoutMs, () => timedOut(timeoutMs));
      onAbort(scope.signal, () => {
        reject(scope.signal.reason);
        leave();
      });
      if (!scope.signal.aborted) poll();
    });
  }

  poll(key: string): void {
    for (const poll of this.#byKey.get(key) ?? []) poll();
  }

  pollAll(): void {
    for (const key of [...this.#byKey.keys()]) this.poll(key);
  }
}
