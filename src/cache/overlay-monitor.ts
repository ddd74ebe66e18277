import type { KubeObject } from '../api/object.ts';
import { compareVersions } from '../api/resource-version.ts';
import { type Clock, every } from '../core/clock.ts';
import type { Store } from './store.ts';

const PERIOD_MS = 5000;
/** A synced watch that has yet to bring a write's event, and brings nothing for this many periods, is relisted. */
const SILENT_PERIODS = 2;
/**
 * A write that brings the watch no event is remembered for this many periods, in case an older event is on its way.
 * A watch that has still not brought a write's event by then is relisted, however busy it is.
 */
const KEPT_PERIODS = 12;

export interface Monitored {
  readonly store: Store<KubeObject>;
  isSynced(): boolean;
  onSilence(): void;
}

/** Sees to it that no pending write stays for good. Its timer runs only while there is one. */
export class OverlayMonitor {
  readonly #clock: Clock;
  readonly #source: Monitored;
  #cancel: (() => void) | undefined;

  constructor(clock: Clock, source: Monitored) {
    this.#clock = clock;
    this.#source = source;
  }

  start(): void {
    if (this.#cancel) return;
    const { store, isSynced, onSilence } = this.#source;
    const sequences: number[] = [];
    let version = store.resourceVersion ?? '';
    let silent = 0;
    this.#cancel = every(this.#clock, PERIOD_MS, () => {
      const moved = compareVersions(store.resourceVersion ?? '', version) > 0;
      version = store.resourceVersion ?? '';
      // A stale watch is already mending itself.
      if (isSynced()) sequences.push(store.pending.sequence);
      const old = sequences.length > KEPT_PERIODS ? (sequences.shift() as number) : 0;
      store.expire(old);
      const owed = store.pending.list().filter(({ waiters }) => waiters.length > 0);
      silent = owed.length > 0 && !moved && isSynced() ? silent + 1 : 0;
      if (silent === SILENT_PERIODS || owed.some(({ sequence }) => sequence <= old)) {
        silent = 0;
        sequences.length = 0;
        onSilence();
      }
      if (store.pending.isEmpty) this.stop();
    });
  }

  stop(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }
}
