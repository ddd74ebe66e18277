import { hostname } from 'node:os';
import { every } from '../../core/clock.ts';
import { type Leadership, Lease } from '../../index.ts';
import { livenessLease } from '../model/liveness.ts';
import type { AggregatorSettings } from './settings.ts';

const TIMEOUT_MS = 10_000;
/** After this many failed recounts in a row, the Lease names a protector as one that it does not speak for. */
const MAX_FAILURES = 6;
/** With more such protectors than this, the Lease is not renewed at all. */
const MAX_FAILING = 100;

/**
 * Renews the cell's liveness Lease for one term, but only while the stored counts can be trusted. That takes fresh
 * caches, and a recount of every protector since they became fresh: the counts of a cell that returns are old ones.
 */
export class Heartbeat {
  readonly #settings: AggregatorSettings;
  readonly #term: Leadership;
  /** The protectors that have yet to be recounted, and are not named as failing. Undefined while paused. */
  #awaited: Set<string> | undefined;
  /** How many recounts of each protector have failed since the last that was stored. */
  readonly #failures = new Map<string, number>();
  #renewing = false;
  #warned = false;

  constructor(settings: AggregatorSettings, term: Leadership) {
    this.#settings = settings;
    this.#term = term;
  }

  /** It starts paused. Returns a function that stops it. */
  start(): () => void {
    const { clock, liveness } = this.#settings;
    return liveness ? every(clock, liveness.periodMs, () => void this.#renew()) : () => {};
  }

  pause(): void {
    this.#awaited = undefined;
  }

  /** The caches are fresh. Renewals go on once each of these protectors has been recounted. */
  resume(keys: readonly string[]): void {
    this.#awaited = new Set(keys.filter((key) => !this.#isFailing(key)));
    void this.#renew();
  }

  /** Call this as a recount begins, and the result when it has ended. One that began before `resume` does not count. */
  beginRecount(key: string): (result: 'stored' | 'failed') => void {
    const awaited = this.#awaited;
    return (result) => {
      if (result === 'failed') this.#failures.set(key, (this.#failures.get(key) ?? 0) + 1);
      else if (awaited === this.#awaited) this.#failures.delete(key);
      if (result === 'failed' && !this.#isFailing(key)) return;
      if (awaited?.delete(key) && awaited.size === 0) void this.#renew();
    };
  }

  /** Names a protector as failing at once, if its last recount has failed. Returns whether it has. */
  giveUpOn(key: string): boolean {
    if (!this.#failures.has(key)) return false;
    this.#failures.set(key, MAX_FAILURES);
    this.beginRecount(key)('failed');
    return true;
  }

  #isFailing(key: string): boolean {
    return (this.#failures.get(key) ?? 0) >= MAX_FAILURES;
  }

  /** Never rejects. */
  async #renew(): Promise<void> {
    const { core, cell, protectorNamespaces, protectorSelector, liveness, clock, logger, rights } = this.#settings;
    const { signal, guard } = this.#term;
    if (!liveness || this.#awaited?.size !== 0 || this.#renewing) return;
    const failing = [...this.#failures.keys()].filter((key) => this.#isFailing(key));
    if (failing.length > MAX_FAILING) return;
    const coverage = { cell, namespaces: protectorNamespaces, selector: protectorSelector };
    const lease = livenessLease(coverage, { ...liveness, identity: hostname(), now: clock.now(), failing });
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
      this.#warned = false;
    } catch (err) {
      if (signal.aborted || rights.lacks(err, 'the cell cannot show that it is alive')) return;
      if (!this.#warned) logger.warn({ err }, 'cannot renew the Lease that shows the cell to be alive');
      this.#warned = true;
    } finally {
      this.#renewing = false;
    }
  }
}
