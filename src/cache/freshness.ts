import type { Encoding } from '../client/codec/codec.ts';
import type { Clock } from '../core/clock.ts';
import { Listeners } from '../core/listeners.ts';
import type { MergedView } from './merged-view.ts';
import type { SourceGroup } from './sources.ts';
import type { Freshness } from './types.ts';
import { isServed, leastFresh } from './watch-health.ts';

interface Announced {
  readonly state: Freshness['state'];
  readonly reason: string | undefined;
  readonly encoding: Encoding;
  readonly served: boolean;
}

/** Sums up the health of an informer's watches, and tells listeners when the sum changes. */
export class FreshnessTracker {
  readonly listeners: Listeners<Freshness>;
  readonly #clock: Clock;
  readonly #group: SourceGroup;
  readonly #view: MergedView;
  #announced: Announced;
  #since: Date;
  /** The monotonic time at which the announced state began. */
  #stateBegan = 0;

  constructor(clock: Clock, group: SourceGroup, view: MergedView, report: (error: unknown) => void) {
    this.listeners = new Listeners(report);
    this.#clock = clock;
    this.#group = group;
    this.#view = view;
    this.#announced = { state: 'syncing', reason: undefined, encoding: group.reader.encoding, served: true };
    this.#since = new Date(clock.now());
  }

  get state(): Freshness['state'] {
    return this.#announced.state;
  }

  get served(): boolean {
    return this.#announced.served;
  }

  get staleMs(): number {
    return this.state === 'stale' ? this.#clock.monotonic() - this.#stateBegan : 0;
  }

  get current(): Freshness {
    const { watches, past } = this.#view;
    const { state, reason, encoding, served } = this.#announced;
    const error = state === 'stopped' ? undefined : leastFresh(watches)?.error;
    return {
      state,
      since: this.#since,
      ...(reason && { reason }),
      ...(error && { error }),
      reconnects: watches.reduce((sum, watch) => sum + watch.reconnects, past.reconnects),
      relists: watches.reduce((sum, watch) => sum + Math.max(0, watch.lists - 1), past.relists),
      encoding,
      ...(this.#group.query.optional && { served }),
    };
  }

  /** Call it whenever a watch's health or the set of watches has changed. */
  update(stopped: boolean): void {
    const before = this.#announced;
    const { watches } = this.#view;
    const { started, reader } = this.#group;
    const { encoding } = reader;
    const worst = leastFresh(watches);
    const state = stopped ? 'stopped' : started ? (worst?.state ?? 'synced') : 'syncing';
    const waiting = started ? 'reading the first list' : 'the factory has not been started';
    const reason = state === 'stopped' || state === 'synced' ? undefined : (worst?.reason ?? waiting);
    const served = isServed(watches) ?? before.served;
    if (state === before.state && reason === before.reason && encoding === before.encoding && served === before.served)
      return;
    if (state !== before.state) {
      this.#since = new Date(this.#clock.now());
      this.#stateBegan = this.#clock.monotonic();
    }
    this.#announced = { state, reason, encoding, served };
    this.listeners.emit(this.current);
  }
}
