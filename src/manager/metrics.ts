// Loaded only when metrics are asked for, since prom-client is slow to import. Names and labels that do not begin with
// `kinform_` are those of controller-runtime and client-go.
import { Counter, collectDefaultMetrics, exponentialBuckets, Gauge, Histogram, Registry } from 'prom-client';
import { qualifiedName } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import type { Cache } from '../controller/caches.ts';
import type { Definition } from '../controller/definition.ts';
import type { LoopObserver } from '../controller/loop.ts';
import type { LeaderElector } from '../election/elector.ts';
import type { WorkQueue } from '../queue/work-queue.ts';

export interface Measured {
  readonly kube: Kube;
  readonly definitions: readonly Definition[];
  readonly elector: LeaderElector | undefined;
  readonly caches: () => readonly Cache[];
  /** Undefined while this process does not lead. */
  readonly queueOf: (definition: Definition) => WorkQueue | undefined;
}

type Labels = Record<string, string>;
type Samples = () => readonly (readonly [Labels, number])[];

const QUEUE = ['name', 'controller'];
const QUEUE_BUCKETS = exponentialBuckets(1e-8, 10, 12);
const SECONDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];
/** controller-runtime's priorities are numbers, with -100 for the first sync and resyncs. */
const PRIORITIES = [
  ['high', '100'],
  ['normal', '0'],
  ['low', '-100'],
] as const;

export class Metrics {
  readonly registry: Registry;
  readonly observers = new Map<Definition, LoopObserver>();
  readonly #names: string[] = [];
  #unlisten: (() => void) | undefined;

  constructor(registry: Registry | undefined) {
    this.registry = registry ?? new Registry();
    if (!registry) collectDefaultMetrics({ register: this.registry });
  }

  start(measured: Measured): void {
    const { elector } = measured;
    this.#runs(measured);
    this.#queues(measured);
    this.#caches(measured);
    this.#requests(measured);
    this.#gauge('leader_election_master_status', '1 while this process holds the Lease.', ['name'], () =>
      elector ? [[{ name: elector.settings.name }, Number(elector.isLeader)]] : [],
    );
  }

  /** Leaves the registry as it was found. */
  stop(): void {
    this.#unlisten?.();
    for (const name of this.#names) this.registry.removeSingleMetric(name);
  }

  #runs({ definitions }: Measured): void {
    const by = ['controller'];
    const total = this.#counter('controller_runtime_reconcile_total', 'Reconciles, by result.', [...by, 'result']);
    const errors = this.#counter('controller_runtime_reconcile_errors_total', 'Reconciles that failed.', by);
    const terminal = this.#counter('controller_runtime_terminal_reconcile_errors_total', 'Failures not retried.', by);
    const timeouts = this.#counter('controller_runtime_reconcile_timeouts_total', 'Reconciles that timed out.', by);
    const time = this.#histogram('controller_runtime_reconcile_time_seconds', 'Time of a reconcile.', by, SECONDS);
    const hot = this.#counter('kinform_hot_loops_total', 'Times that a key was found triggering itself.', by);
    const adds = this.#counter('workqueue_adds_total', 'Keys that became due.', QUEUE);
    const retries = this.#counter('workqueue_retries_total', 'Keys added again after a failure.', QUEUE);
    const waited = this.#histogram('workqueue_queue_duration_seconds', 'Wait of a due key.', QUEUE, QUEUE_BUCKETS);
    const worked = this.#histogram('workqueue_work_duration_seconds', 'Work on a key.', QUEUE, QUEUE_BUCKETS);
    for (const definition of definitions) {
      const controller = { controller: definition.name };
      const queue = { name: definition.name, ...controller };
      // A series that starts at its first increment hides that increment from rate().
      for (const result of ['success', 'error', 'requeue', 'requeue_after']) total.inc({ ...controller, result }, 0);
      for (const counter of [errors, terminal, timeouts, hot]) counter.inc(controller, 0);
      for (const counter of [adds, retries]) counter.inc(queue, 0);
      this.observers.set(definition, {
        added: () => adds.inc(queue),
        retried: () => retries.inc(queue),
        taken: (ms) => waited.observe(queue, ms / 1000),
        finished: (ms) => worked.observe(queue, ms / 1000),
        timedOut: () => timeouts.inc(controller),
        hot: () => hot.inc(controller),
        reconciled: (outcome, ms) => {
          const result =
            outcome.type !== 'success' ? 'error' : outcome.requeueAfterMs === undefined ? 'success' : 'requeue_after';
          total.inc({ ...controller, result });
          time.observe(controller, ms / 1000);
          if (result === 'error') errors.inc(controller);
          if (outcome.type === 'terminal') terminal.inc(controller);
        },
      });
    }
  }

  #queues({ definitions, queueOf }: Measured): void {
    const gauge = (name: string, help: string, labels: string[], read: (definition: Definition) => number): void =>
      this.#gauge(name, help, labels, () =>
        definitions.map((definition) => [
          Object.fromEntries(labels.map((label) => [label, definition.name])),
          read(definition),
        ]),
      );
    const seconds = (definition: Definition): number[] =>
      queueOf(definition)
        ?.activeMs()
        .map((ms) => ms / 1000) ?? [];
    const by = ['controller'];
    gauge('controller_runtime_max_concurrent_reconciles', 'Workers.', by, (definition) => definition.concurrency);
    gauge('controller_runtime_active_workers', 'Workers in use.', by, (definition) => seconds(definition).length);
    gauge('workqueue_unfinished_work_seconds', 'Age of all work in progress.', QUEUE, (definition) =>
      sum(seconds(definition)),
    );
    gauge(
      'workqueue_longest_running_processor_seconds',
      'Age of the oldest work.',
      QUEUE,
      (definition) => seconds(definition)[0] ?? 0,
    );
    this.#gauge('workqueue_depth', 'Keys that wait for a worker.', [...QUEUE, 'priority'], () =>
      definitions.flatMap((definition) =>
        PRIORITIES.map(
          ([lane, priority]) =>
            [
              { name: definition.name, controller: definition.name, priority },
              queueOf(definition)?.readyAt(lane) ?? 0,
            ] as const,
        ),
      ),
    );
  }

  /** Several informers of a resource may share one store, so a resource reports its largest value and not a sum. */
  #caches({ caches }: Measured): void {
    const largest =
      (read: (cache: Cache) => number): Samples =>
      () => {
        const values = new Map<string, number>();
        for (const cache of caches()) {
          const resource = qualifiedName(cache.resource);
          values.set(resource, Math.max(values.get(resource) ?? 0, read(cache)));
        }
        return [...values].map(([resource, value]) => [{ resource }, value]);
      };
    const gauge = (name: string, help: string, read: (cache: Cache) => number): void =>
      this.#gauge(name, help, ['resource'], largest(read));
    gauge('kinform_cache_objects', 'Objects in the cache.', (cache) => cache.size);
    gauge('kinform_cache_stale', '1 while the cache is unsynced or stale.', (cache) =>
      Number(cache.freshness.state !== 'synced'),
    );
    gauge('kinform_cache_stale_seconds', 'How long the cache has been stale.', (cache) => cache.staleMs / 1000);
    for (const count of ['reconnects', 'relists'] as const) {
      const samples = largest((cache) => cache.freshness[count]);
      const counter: Counter = this.#counter(
        `kinform_cache_${count}_total`,
        `The cache's ${count}.`,
        ['resource'],
        () => {
          counter.reset();
          for (const [labels, value] of samples()) counter.inc(labels, value);
        },
      );
    }
  }

  #requests({ kube }: Measured): void {
    const by = ['code', 'method', 'host'];
    const total = this.#counter('rest_client_requests_total', 'Requests to the API server.', by);
    const retries = this.#counter('rest_client_request_retries_total', 'Requests that were retries.', [
      'code',
      'verb',
      'host',
    ]);
    const time = this.#histogram(
      'rest_client_request_duration_seconds',
      'Time to the headers.',
      ['verb', 'host'],
      SECONDS,
    );
    const limited = this.#histogram(
      'rest_client_rate_limiter_duration_seconds',
      'Wait for the rate limit.',
      ['verb', 'host'],
      SECONDS,
    );
    this.#unlisten = kube.onRequest(({ method, host, durationMs, throttledMs, retry, ...record }) => {
      const code = record.code === 0 ? '<error>' : String(record.code);
      total.inc({ code, method, host });
      if (retry) retries.inc({ code, verb: method, host });
      time.observe({ verb: method, host }, durationMs / 1000);
      limited.observe({ verb: method, host }, throttledMs / 1000);
    });
  }

  #counter(name: string, help: string, labelNames: string[], collect?: () => void): Counter {
    return this.#added(name, new Counter({ name, help, labelNames, registers: [this.registry], collect }));
  }

  #histogram(name: string, help: string, labelNames: string[], buckets: number[]): Histogram {
    return this.#added(name, new Histogram({ name, help, labelNames, buckets, registers: [this.registry] }));
  }

  #gauge(name: string, help: string, labelNames: string[], samples: Samples): void {
    const collect = (): void => {
      gauge.reset();
      for (const [labels, value] of samples()) gauge.set(labels, value);
    };
    const gauge: Gauge = this.#added(name, new Gauge({ name, help, labelNames, registers: [this.registry], collect }));
  }

  #added<M>(name: string, metric: M): M {
    this.#names.push(name);
    return metric;
  }
}

function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
