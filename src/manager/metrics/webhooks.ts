import type { Counter, Histogram } from 'prom-client';
import { systemClock } from '../../core/clock.ts';
import { CONVERSION_PATH } from '../../webhook/conversions.ts';
import type { WebhookObserver } from '../../webhook/webhooks.ts';
import { QUEUE_BUCKETS } from './buckets.ts';
import { add, type Measured, type SharedRegistry } from './shared-registry.ts';

interface Current {
  readonly inFlight: Map<string, number>;
  expiry?: number;
}

/** controller-runtime's metrics of webhooks and their certificate. The label `webhook` is the path. */
export class WebhookMetrics {
  readonly #shared: SharedRegistry;
  readonly #total: Counter;
  readonly #denials: Counter;
  readonly #latency: Histogram;
  readonly #counts: Record<'panics' | 'conversionPanics' | 'reads' | 'readErrors', Counter>;
  readonly #current = new WeakMap<Measured, Current>();

  constructor(shared: SharedRegistry) {
    const by = ['webhook'];
    this.#shared = shared;
    this.#total = shared.counter('controller_runtime_webhook_requests_total', 'Reviews, by HTTP status.', [
      ...by,
      'code',
    ]);
    this.#denials = shared.counter('kinform_webhook_denials_total', 'Admission reviews answered with a denial.', by);
    this.#latency = shared.histogram(
      'controller_runtime_webhook_latency_seconds',
      'Time of a review.',
      by,
      QUEUE_BUCKETS,
    );
    this.#counts = {
      panics: shared.counter(
        'controller_runtime_webhook_panics_total',
        'Admission functions that threw or timed out.',
        [],
      ),
      conversionPanics: shared.counter(
        'controller_runtime_conversion_webhook_panics_total',
        'Conversions that threw or timed out.',
        [],
      ),
      reads: shared.counter('certwatcher_read_certificate_total', 'Reads of the certificate or its authority.', []),
      readErrors: shared.counter('certwatcher_read_certificate_errors_total', 'Those reads that failed.', []),
    };
    shared.gauge('controller_runtime_webhook_requests_in_flight', 'Reviews under way.', by, add, (manager) =>
      [...(this.#current.get(manager)?.inFlight ?? [])].map(([webhook, count]) => [{ webhook }, count]),
    );
    shared.gauge(
      'kinform_webhook_certificate_expiry_timestamp_seconds',
      'When the served certificate expires.',
      [],
      Math.min,
      (manager) => {
        const expiry = this.#current.get(manager)?.expiry;
        return expiry === undefined ? [] : [[{}, expiry / 1000]];
      },
    );
  }

  /** Starts the series of `paths`. Requests for any other path are not counted, so a caller cannot add series. */
  observer(manager: Measured, paths: readonly string[]): WebhookObserver {
    const current: Current = { inFlight: new Map(paths.map((path) => [path, 0])) };
    const { inFlight } = current;
    const count = (webhook: string, code: number, by: number): void => {
      this.#total.inc({ webhook, code }, by);
      this.#shared.use(manager, `reviews ${webhook} ${code}`, () => this.#total.remove({ webhook, code }));
    };
    this.#current.set(manager, current);
    for (const webhook of paths) {
      for (const code of [200, 500]) count(webhook, code, 0);
      if (webhook !== CONVERSION_PATH) this.#denials.inc({ webhook }, 0);
      this.#shared.use(manager, `webhook ${webhook}`, () => {
        for (const metric of [this.#denials, this.#latency]) metric.remove({ webhook });
      });
    }
    return {
      request: (webhook = '') => {
        if (!inFlight.has(webhook)) return () => {};
        const began = systemClock.monotonic();
        inFlight.set(webhook, (inFlight.get(webhook) as number) + 1);
        return (refusal) => {
          inFlight.set(webhook, (inFlight.get(webhook) as number) - 1);
          count(webhook, refusal?.code ?? 200, 1);
          this.#latency.observe({ webhook }, (systemClock.monotonic() - began) / 1000);
        };
      },
      answered: (webhook, { denied, failure }) => {
        if (denied && inFlight.has(webhook)) this.#denials.inc({ webhook });
        if (failure) this.#counts[webhook === CONVERSION_PATH ? 'conversionPanics' : 'panics'].inc();
      },
      certificateRead: (expiry) => {
        this.#counts.reads.inc();
        if (expiry === undefined) this.#counts.readErrors.inc();
        else current.expiry = expiry;
      },
    };
  }
}
