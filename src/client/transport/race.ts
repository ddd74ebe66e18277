import { Scope } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';

/** How to make one kind of connection. */
export interface Dialer<T> {
  open(signal: AbortSignal): Promise<T>;
  /** Resolves with whether the server says that it has lost etcd. */
  probe(connection: T, signal: AbortSignal): Promise<boolean>;
}

export interface Winner<T> {
  readonly connection: T;
  /** False if no connection passed its probe. */
  readonly healthy: boolean;
}

/**
 * Opens a connection, and another after each of `gapsMs` until one is good, since a balancer may give any of them to a
 * bad server. With `probed`, one is good once it has passed a probe, and if none does, one that failed it is returned.
 */
export function race<T extends { destroy(): unknown }>(
  dialer: Dialer<T>,
  gapsMs: readonly number[],
  probed: boolean,
  signal: AbortSignal,
): Promise<Winner<T>> {
  return new Promise((resolve, reject) => {
    const pending = new Set<Scope>();
    let started = 0;
    let settled = false;
    let fallback: T | undefined;
    let cancelNext = (): void => {};

    const settle = (): void => {
      settled = true;
      cancelNext();
      for (const scope of pending) scope.abort();
    };
    const attempt = async (signal: AbortSignal): Promise<Winner<T>> => {
      const connection = await dialer.open(signal);
      return { connection, healthy: !probed || !(await dialer.probe(connection, signal).catch(() => true)) };
    };
    const opened = (result: Winner<T>): void => {
      if (settled) return void result.connection.destroy();
      // The latest is the least likely to have been closed for being idle.
      fallback?.destroy();
      fallback = result.connection;
      if (!result.healthy && (pending.size > 0 || (started <= gapsMs.length && !signal.aborted))) return;
      settle();
      resolve(result);
    };
    const failed = (error: unknown): void => {
      if (settled || pending.size > 0) return;
      settle();
      if (fallback) resolve({ connection: fallback, healthy: false });
      else reject(error);
    };
    const start = (): void => {
      const scope = new Scope(signal);
      pending.add(scope);
      cancelNext = systemClock.after(gapsMs[started++] ?? Infinity, start);
      attempt(scope.signal)
        .finally(() => {
          pending.delete(scope);
          scope.dispose();
        })
        .then(opened, failed);
    };
    start();
  });
}
