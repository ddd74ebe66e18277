import { systemClock } from '../core/clock.ts';

/** A planned gap between two watches is lag, like any in the network, until it has lasted this long. */
const GRACE_MS = 2000;

/** Whether one watch is keeping its store current, and if not, why. */
export class WatchHealth {
  state: 'syncing' | 'synced' | 'stale' = 'syncing';
  reason: string | undefined;
  error: Error | undefined;
  reconnects = 0;
  /** Full reads, the first included. */
  lists = 0;
  /** The last call of `Watcher.relist` that has been answered. */
  relisted = 0;
  /** Whether the last full read found that the resource, an optional one, is not served. */
  absent = false;
  readonly changed: () => void;
  #broken = false;
  #cancelGrace: (() => void) | undefined;

  constructor(changed: () => void) {
    this.changed = changed;
  }

  live(): void {
    this.stop();
    if (this.state === 'synced') return;
    if (this.#broken) this.reconnects++;
    this.#broken = false;
    this.#set('synced');
  }

  paused(reason: string): void {
    if (this.state === 'synced') this.#cancelGrace ??= systemClock.after(GRACE_MS, () => this.#set('stale', reason));
  }

  failed(reason: string, error?: Error): void {
    this.stop();
    this.#broken = this.state !== 'syncing';
    this.#set(this.#broken ? 'stale' : 'syncing', reason, error);
  }

  foundAbsent(): void {
    this.absent = true;
    this.changed();
  }

  listed(covered: number, absent: boolean): void {
    this.absent = absent;
    this.lists++;
    this.relisted = covered;
    this.changed();
  }

  stop(): void {
    this.#cancelGrace?.();
    this.#cancelGrace = undefined;
  }

  #set(state: WatchHealth['state'], reason?: string, error?: Error): void {
    this.state = state;
    this.reason = reason;
    this.error = error;
    this.changed();
  }
}

/** False once any watch has found the resource absent, true once all have listed it, and undefined if they cannot say. */
export function isServed(watches: readonly WatchHealth[]): boolean | undefined {
  if (watches.some(({ absent }) => absent)) return false;
  return watches.length > 0 && watches.every(({ lists }) => lists > 0) ? true : undefined;
}

/** The watch that decides an informer's freshness: a stale one, else one still syncing, best with a cause. */
export function leastFresh(watches: readonly WatchHealth[]): WatchHealth | undefined {
  return (
    watches.find(({ state }) => state === 'stale') ??
    watches.find(({ error }) => error) ??
    watches.find(({ state }) => state === 'syncing')
  );
}
