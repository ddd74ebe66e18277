import type { Counter, Histogram } from 'prom-client';
import type { RequestRecord } from '../../client/options.ts';
import type { ManagedCluster } from '../../controller/clusters/cluster.ts';
import { onAbort, Scope } from '../../core/abort.ts';
import { REQUEST_BUCKETS } from './buckets.ts';
import { clusterLabel, type Measured, type SharedRegistry } from './shared-registry.ts';

/** client-go's metrics of requests to the API server. */
export class RequestMetrics {
  readonly #shared: SharedRegistry;
  readonly #total: Counter;
  readonly #retries: Counter;
  readonly #time: Histogram;
  readonly #limited: Histogram;
  /** Managers that share a client are each given the same record, which must be counted once. */
  readonly #counted = new WeakSet<RequestRecord>();

  constructor(shared: SharedRegistry) {
    const seconds = (name: string, help: string): Histogram =>
      shared.histogram(name, help, ['verb', 'host', 'cluster'], REQUEST_BUCKETS);
    this.#shared = shared;
    this.#total = shared.counter('rest_client_requests_total', 'Requests to the API server.', [
      'code',
      'method',
      'host',
      'cluster',
    ]);
    this.#retries = shared.counter('rest_client_request_retries_total', 'Requests that were retries.', [
      'code',
      'verb',
      'host',
      'cluster',
    ]);
    this.#time = seconds('rest_client_request_duration_seconds', 'Time to the headers.');
    this.#limited = seconds('rest_client_rate_limiter_duration_seconds', 'Wait for the rate limit.');
  }

  /** Counts the requests to each of a manager's clusters. Returns a function that stops that. */
  follow(manager: Measured): () => void {
    const { all, changes } = manager.clusters;
    const following = new Scope();
    const followCluster = (cluster: ManagedCluster): void => {
      if (cluster.removed.aborted) return;
      const unlisten = cluster.kube.onRequest((record) => this.#count(manager, cluster, record));
      const scope = new Scope(following.signal, cluster.removed);
      onAbort(scope.signal, () => {
        unlisten();
        scope.dispose();
        this.#shared.release(manager, prefixOf(cluster));
      });
    };
    for (const cluster of all) followCluster(cluster);
    onAbort(following.signal, changes.add(followCluster));
    return () => following.abort();
  }

  #count(manager: Measured, cluster: ManagedCluster, record: RequestRecord): void {
    const { method, host } = record;
    const code = record.code === 0 ? '<error>' : String(record.code);
    const where = { host, ...clusterLabel(cluster) };
    const byVerb = { verb: method, ...where };
    this.#shared.use(manager, `${prefixOf(cluster)} responses ${code} ${method} ${host}`, () => {
      this.#total.remove({ code, method, ...where });
      this.#retries.remove({ code, ...byVerb });
    });
    this.#shared.use(manager, `${prefixOf(cluster)} durations ${method} ${host}`, () => {
      this.#time.remove(byVerb);
      this.#limited.remove(byVerb);
    });
    if (this.#counted.has(record)) return;
    this.#counted.add(record);
    this.#total.inc({ code, method, ...where });
    if (record.retry) this.#retries.inc({ code, ...byVerb });
    this.#time.observe(byVerb, record.durationMs / 1000);
    this.#limited.observe(byVerb, record.throttledMs / 1000);
  }
}

/** What the keys of a cluster's series begin with. */
function prefixOf({ name }: ManagedCluster): string {
  return `requests to ${JSON.stringify(name)}`;
}
