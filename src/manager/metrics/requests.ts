import type { Counter, Histogram } from 'prom-client';
import type { RequestRecord } from '../../client/options.ts';
import { REQUEST_BUCKETS } from './buckets.ts';
import type { Measured, SharedRegistry } from './shared-registry.ts';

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
      shared.histogram(name, help, ['verb', 'host'], REQUEST_BUCKETS);
    this.#shared = shared;
    this.#total = shared.counter('rest_client_requests_total', 'Requests to the API server.', [
      'code',
      'method',
      'host',
    ]);
    this.#retries = shared.counter('rest_client_request_retries_total', 'Requests that were retries.', [
      'code',
      'verb',
      'host',
    ]);
    this.#time = seconds('rest_client_request_duration_seconds', 'Time to the headers.');
    this.#limited = seconds('rest_client_rate_limiter_duration_seconds', 'Wait for the rate limit.');
  }

  count(manager: Measured, record: RequestRecord): void {
    const { method, host } = record;
    const code = record.code === 0 ? '<error>' : String(record.code);
    const byVerb = { verb: method, host };
    this.#shared.use(manager, `responses ${code} ${method} ${host}`, () => {
      this.#total.remove({ code, method, host });
      this.#retries.remove({ code, ...byVerb });
    });
    this.#shared.use(manager, `durations ${method} ${host}`, () => {
      this.#time.remove(byVerb);
      this.#limited.remove(byVerb);
    });
    if (this.#counted.has(record)) return;
    this.#counted.add(record);
    this.#total.inc({ code, method, host });
    if (record.retry) this.#retries.inc({ code, ...byVerb });
    this.#time.observe(byVerb, record.durationMs / 1000);
    this.#limited.observe(byVerb, record.throttledMs / 1000);
  }
}
