import { Scope } from '../../core/abort.ts';
import { backoffMs, jitter } from '../../core/backoff.ts';
import { systemClock } from '../../core/clock.ts';
import { type Dialer, race, type Winner } from './race.ts';

const CONNECT_TIMEOUT_MS = 10_000;
/** For this long after a sign of a bad server, each new connection must pass a probe. */
const DISTRUST_MS = 300_000;
/** A handshake is seldom this slow, unless the server is frozen. */
const USUAL_GAPS_MS = [1000, 2000, 4000];
/** All of these fit in what is left of a default Lease's renew deadline after one renewal has timed out. */
const DISTRUSTING_GAPS_MS = [400, 400, 400, 400, 400, 400, 400];
/** Past this many dials at once, as for a thousand HTTP/1.1 watches, they slow each other, and spare ones only add load. */
const MAX_RACES = 32;
/** Between two searches that find nothing better, as when there is one server, or etcd is down for all. */
const SEARCH_BACKOFF = { baseMs: 1000, maxMs: 30_000 };

/** Chooses new connections, where one address may lead to several servers and some of them may be bad. */
export class Failover {
  readonly #connectTimeoutMs: number;
  #distrustUntil = -Infinity;
  #pausedUntil = -Infinity;
  /** Until then no connection is probed, since the last ones all failed. */
  #unprobedUntil = -Infinity;
  #failedSearches = 0;
  #races = 0;

  constructor(healthTimeoutMs: number) {
    this.#connectTimeoutMs = Math.min(CONNECT_TIMEOUT_MS, healthTimeoutMs);
  }

  /** Whether enough time has passed since a search found no healthy server. */
  get maySearch(): boolean {
    return systemClock.monotonic() >= this.#pausedUntil;
  }

  distrust(): void {
    this.#distrustUntil = systemClock.monotonic() + DISTRUST_MS;
  }

  /** A connection to a healthy server if one is found, and else to any, whose own answers then say what is wrong. */
  async connect<T extends { destroy(): unknown }>(dialer: Dialer<T>, signal: AbortSignal): Promise<T> {
    const now = systemClock.monotonic();
    const probed = now < this.#distrustUntil && now >= this.#unprobedUntil;
    const { connection, healthy } = await this.#race(dialer, probed, signal);
    if (!healthy && !signal.aborted) this.#unprobedUntil = this.#pause();
    return connection;
  }

  /** A connection that has passed a probe, or undefined. */
  async search<T extends { destroy(): unknown }>(dialer: Dialer<T>, signal: AbortSignal): Promise<T | undefined> {
    const winner = await this.#race(dialer, true, signal).catch(() => undefined);
    if (winner?.healthy && !signal.aborted) {
      this.#failedSearches = 0;
      return winner.connection;
    }
    winner?.connection.destroy();
    this.#pause();
    return undefined;
  }

  /** Returns when the pause ends. */
  #pause(): number {
    if (!this.maySearch) return this.#pausedUntil;
    const now = systemClock.monotonic();
    if (now > this.#pausedUntil + 2 * SEARCH_BACKOFF.maxMs) this.#failedSearches = 0;
    this.#pausedUntil = now + jitter(backoffMs(this.#failedSearches++, SEARCH_BACKOFF));
    return this.#pausedUntil;
  }

  async #race<T extends { destroy(): unknown }>(
    dialer: Dialer<T>,
    probed: boolean,
    parent: AbortSignal,
  ): Promise<Winner<T>> {
    const ms = this.#connectTimeoutMs;
    const scope = new Scope(parent);
    scope.deadline(systemClock, ms, () => new Error(`no answer within ${ms} ms`));
    // With jitter, or races in step with a round-robin balancer would each get the same server every time.
    const gapsMs = probed ? DISTRUSTING_GAPS_MS.map(jitter) : USUAL_GAPS_MS;
    try {
      return await race(dialer, ++this.#races > MAX_RACES ? [] : gapsMs, probed, scope.signal);
    } finally {
      this.#races--;
      scope.dispose();
    }
  }
}
