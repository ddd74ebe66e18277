import { hostname } from 'node:os';
import { onAbort } from '../../core/abort.ts';
import { every } from '../../core/clock.ts';
import { type Leadership, Lease } from '../../index.ts';
import { livenessLease } from '../model/liveness.ts';
import type { AggregatorSettings } from './settings.ts';

const TIMEOUT_MS = 10_000;
/** One protector that cannot be written must not silence the cell for all, so it is waited for only this many times. */
const MAX_FAILURES = 6;

/**
 * Renews the cell's liveness Lease for one term, but only while the stored counts can be trusted. That takes fresh
 * caches, and a recount of every protector since they became fresh: the counts of a cell that returns are old ones.
 */
export class Heartbeat {
  readonly #settings: AggregatorSettings;
  readonly #term: Leadership;
  /** The protectors that have yet to be recounted, each with its failed attempts. Undefined while paused. */
  #awaited: Map<string, number> | undefined;
  #renewing = false;
  #failing = false;

  constructor(settings: AggregatorSettings, term: Leadership) {
    const { clock, liveness } = settings;
    this.#settings = settings;
    this.#term = term;
    if (!liveness) return;
    const stop = every(clock, liveness.periodMs, () => void this.#renew());
    onAbort(term.signal, stop);
  }

  pause(): void {
    this.#awaited = undefined;
  }

  /** The caches are fresh. Renewals go on once each of these protectors has been recounted. */
  resume(keys: readonly string[]): void {
    this.#awaited = new Map(keys.map((key) => [key, 0]));
    void this.#renew();
  }

  /** Call this as a recount begins, and the result when it has ended. One that began before `resume` does not count. */
  beginRecount(key: string): (result: 'stored' | 'failed') => void {
    const awaited = this.#awaited;
    return (result) => {
      const failures = awaited?.get(key);
      if (!awaited || failures === undefined) return;
      if (result === 'failed' && failures + 1 < MAX_FAILURES) awaited.set(key, failures + 1);
      else awaited.delete(key);
      if (awaited.size === 0) void this.#renew();
    };
  }

  /** Never rejects. */
  async #renew(): Promise<void> {
    const { core, cell, protectorNamespaces, protectorSelector, liveness, clock, logger, rights } = this.#settings;
    const { signal, guard } = this.#term;
    if (!liveness || this.#awaited?.size !== 0 || this.#renewing) return;
    const coverage = { cell, namespaces: protectorNamespaces, selector: protectorSelector };
    const lease = livenessLease(coverage, { ...liveness, identity: hostname(), now: clock.now() });
    this.#renewing = true;
    try {
      // A backlog of status writes must not hold it up in the rate limit.
      await core.apply(Lease, lease, {
        signal,
        guard,
        force: true,
        throttle: false,
        retry: false,
        timeoutMs: TIMEOUT_MS,
      });
      this.#failing = false;
    } catch (err) {
      if (signal.aborted || rights.lacks(err, 'the cell cannot show that it is alive')) return;
      if (!this.#failing) logger.warn({ err }, 'cannot renew the Lease that shows the cell to be alive');
      this.#failing = true;
    } finally {
      this.#renewing = false;
    }
  }
}
