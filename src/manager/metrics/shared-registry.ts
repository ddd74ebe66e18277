import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import type { ClusterSet, ManagedCluster } from '../../controller/clusters/cluster.ts';
import type { Definition } from '../../controller/definition.ts';
import type { Work } from '../work.ts';

/** What the metrics read of one manager. */
export interface Measured {
  readonly clusters: ClusterSet;
  readonly definitions: readonly Definition[];
  readonly work: Work;
}

export type Sample = readonly [labels: Record<string, string>, value: number];
/** Reads one manager's current values, at each scrape. */
export type Sampler = (manager: Measured) => readonly Sample[];
/** Makes one value of two samples that have the same labels. */
export type Merge = (a: number, b: number) => number;

export const add: Merge = (a, b) => a + b;

/** The series of a manager's own cluster have no such label. */
export function clusterLabel({ isHome, name }: ManagedCluster): Record<string, string> {
  return isHome ? {} : { cluster: name };
}

/** Adds metrics to a prom-client registry for several managers, and tracks which managers use which series. */
export class SharedRegistry {
  readonly #registry: Registry;
  readonly #names: string[] = [];
  /** For each running manager, the groups of series that it uses, with the function that removes each. */
  readonly #used = new Map<Measured, Map<string, () => void>>();

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  get managers(): Measured[] {
    return [...this.#used.keys()];
  }

  has(manager: Measured): boolean {
    return this.#used.has(manager);
  }

  join(manager: Measured): void {
    this.#used.set(manager, new Map());
  }

  /**
   * Notes that `manager` writes to the series that `key` names. `remove` is called once the last manager that does so
   * has left. Until then the series keep their totals, because Prometheus reads a counter that falls as a restart.
   */
  use(manager: Measured, key: string, remove: () => void): void {
    this.#used.get(manager)?.set(key, remove);
  }

  leave(manager: Measured): void {
    this.release(manager, '');
    this.#used.delete(manager);
  }

  /** Notes that `manager` no longer writes to the series whose keys begin with `prefix`. */
  release(manager: Measured, prefix: string): void {
    const own = this.#used.get(manager) ?? new Map<string, () => void>();
    for (const [key, remove] of own) {
      if (!key.startsWith(prefix)) continue;
      own.delete(key);
      if (![...this.#used.values()].some((used) => used.has(key))) remove();
    }
  }

  /** Removes every metric that was added here, and no other. */
  unregister(): void {
    for (const name of this.#names.splice(0)) this.#registry.removeSingleMetric(name);
  }

  counter(name: string, help: string, labelNames: string[]): Counter {
    return this.#added(name, new Counter({ name, help, labelNames, registers: [this.#registry] }));
  }

  histogram(name: string, help: string, labelNames: string[], buckets: number[]): Histogram {
    return this.#added(name, new Histogram({ name, help, labelNames, buckets, registers: [this.#registry] }));
  }

  /** A gauge that is read from the running managers at each scrape. */
  gauge(name: string, help: string, labelNames: string[], merge: Merge, sampler: Sampler): void {
    const collect = (): void => {
      gauge.reset();
      for (const [labels, value] of this.#sample(merge, sampler)) gauge.set(labels, value);
    };
    const gauge: Gauge = this.#added(name, new Gauge({ name, help, labelNames, registers: [this.#registry], collect }));
  }

  /** As `gauge`, for a total that is counted elsewhere. */
  sampledCounter(name: string, help: string, labelNames: string[], merge: Merge, sampler: Sampler): void {
    const collect = (): void => {
      counter.reset();
      for (const [labels, value] of this.#sample(merge, sampler)) counter.inc(labels, value);
    };
    const counter: Counter = this.#added(
      name,
      new Counter({ name, help, labelNames, registers: [this.#registry], collect }),
    );
  }

  #sample(merge: Merge, sampler: Sampler): Iterable<Sample> {
    const merged = new Map<string, Sample>();
    for (const [labels, value] of this.managers.flatMap(sampler)) {
      const key = JSON.stringify(labels);
      const earlier = merged.get(key);
      merged.set(key, [labels, earlier ? merge(earlier[1], value) : value]);
    }
    return merged.values();
  }

  #added<M>(name: string, metric: M): M {
    this.#names.push(name);
    return metric;
  }
}
