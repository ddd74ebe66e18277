import { Counter, collectDefaultMetrics, exponentialBuckets, Gauge, Histogram, Registry } from 'prom-client';
import { every, systemClock } from '../../../core/clock.ts';
import type { Page } from '../../../server/pages.ts';

/** These are Podseidon's bucket bounds within this range, so an alert that names an `le` value keeps working. */
const SECONDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];

/** The most cells that get series of their own. */
export const MAX_CELLS = 500;

/** One value of a gauge, and its labels. */
export type Sample = readonly [labels: Readonly<Record<string, string>>, value: number];

/** The process's Prometheus registry. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #leaderHeartbeat: Gauge;
  readonly #samplers: (() => void)[] = [];
  readonly #sources = new Map<string, (() => Iterable<Sample>)[]>();
  readonly #preparations: (() => void)[] = [];
  readonly #stop = every(systemClock, 1000, () => this.#sample());

  constructor() {
    collectDefaultMetrics({ register: this.#registry });
    this.gauge('heartbeat', 'Seconds since the process started.', () => process.uptime());
    this.#leaderHeartbeat = new Gauge({
      name: 'leader_heartbeat',
      help: 'Seconds since this process became the leader. Absent on a standby.',
      labelNames: ['cluster_class', 'elector_name'],
      registers: [this.#registry],
    });
  }

  gauge(name: string, help: string, read: () => number): void {
    const gauge = new Gauge({ name, help, registers: [this.#registry], collect: (): void => gauge.set(read()) });
  }

  /** A gauge whose series are read anew at each scrape. Each component of a process may add its own to one name. */
  sampled(name: string, help: string, labelNames: readonly string[], source: () => Iterable<Sample>): void {
    if (this.#sources.get(name)?.push(source)) return;
    const sources = [source];
    this.#sources.set(name, sources);
    const collect = (): void => {
      gauge.reset();
      // With no labels, a reset leaves a series at 0, which a standby must not report.
      gauge.remove({});
      for (const read of sources) for (const [labels, value] of read()) gauge.set(labels, value);
    };
    const gauge = new Gauge({ name, help, labelNames, registers: [this.#registry], collect });
  }

  /** Calls `prepare` before each scrape, so that many gauges can share one reading. */
  beforeScrape(prepare: () => void): void {
    this.#preparations.push(prepare);
  }

  counter<Label extends string>(name: string, help: string, labelNames: readonly Label[]): Counter<Label> {
    return new Counter({ name, help, labelNames, registers: [this.#registry] });
  }

  seconds<Label extends string>(name: string, help: string, labelNames: readonly Label[]): Histogram<Label> {
    return new Histogram({ name, help, labelNames, buckets: SECONDS, registers: [this.#registry] });
  }

  sizes<Label extends string>(name: string, help: string, labelNames: readonly Label[]): Histogram<Label> {
    return new Histogram({
      name,
      help,
      labelNames,
      buckets: exponentialBuckets(1, 2, 16),
      registers: [this.#registry],
    });
  }

  followLeader(
    labels: { cluster_class: string; elector_name: string },
    candidate: { readonly leading: boolean },
  ): void {
    let since: number | undefined;
    this.#samplers.push(() => {
      since = candidate.leading ? (since ?? process.uptime()) : undefined;
      if (since === undefined) this.#leaderHeartbeat.remove(labels);
      else this.#leaderHeartbeat.set(labels, process.uptime() - since);
    });
  }

  async page(): Promise<Page> {
    this.#sample();
    for (const prepare of this.#preparations) prepare();
    return { body: await this.#registry.metrics(), contentType: this.#registry.contentType };
  }

  stop(): void {
    this.#stop();
  }

  #sample(): void {
    for (const sample of this.#samplers) sample();
  }
}
