import type { Aggregator, AggregatorObserver, GeneratorObserver, WebhookObserver } from '../../../protect/index.ts';
import { MAX_CELLS, type Metrics } from './registry.ts';

// The names and labels are Podseidon's, so that its operators' alerts carry over.

const POOL = 'podprotector-update';

const errorLabel = (error: Error | undefined): string => error?.name ?? 'nil';

/** Lets the first `most` distinct values of a label through. Callers choose them, and prom-client never drops a series. */
function capped(most: number): (value: string) => string {
  const values = new Set<string>();
  return (value) => {
    if (values.size < most) values.add(value);
    return values.has(value) ? value : '(other)';
  };
}

export function observeAggregator(metrics: Metrics): AggregatorObserver {
  const reconciles = metrics.seconds('aggregator_reconcile', 'Seconds to recount one protector.', ['error']);
  const events = metrics.seconds('aggregator_enqueue', "Seconds to find a changed pod's protectors.", []);
  const invalid = metrics.counter('aggregator_index_error', 'Protectors that were found invalid.', []);
  const drained = metrics.sizes('aggregator_next_event_pool_drain_count', 'Protectors woken by one pod event.', []);
  const waited = metrics.seconds(
    'aggregator_next_event_pool_drain_object_latency',
    'Seconds that the oldest of them had waited.',
    [],
  );
  const triggers = metrics.counter('aggregator_update_trigger_spin', "Writes to the update trigger's pod.", ['error']);
  return {
    onReconcile: ({ error, durationMs }) => reconciles.observe({ error: errorLabel(error) }, durationMs / 1000),
    onPodEvent: ({ durationMs }) => events.observe(durationMs / 1000),
    onInvalidProtector: () => invalid.inc(),
    onPoolDrain: ({ size, latencyMs }) => {
      drained.observe(size);
      waited.observe(latencyMs / 1000);
    },
    onUpdateTrigger: ({ error }) => triggers.inc({ error: errorLabel(error) }),
  };
}

export function sampleNextEventPool(metrics: Metrics, aggregator: Aggregator): void {
  metrics.gauge(
    'aggregator_next_event_pool_current_size',
    'Protectors that wait for a pod event.',
    () => aggregator.nextEventPool.size,
  );
  metrics.gauge(
    'aggregator_next_event_pool_current_latency',
    'Seconds that the oldest of them has waited.',
    () => aggregator.nextEventPool.latencyMs / 1000,
  );
}

export function observeWebhook(metrics: Metrics, maxProtectors: number): WebhookObserver {
  const reviews = metrics.seconds('webhook_request', 'Seconds to answer a review.', ['cell', 'status', 'cause']);
  const verdicts = metrics.seconds('webhook_handle_pod_in_ppr', "Seconds for one protector's verdict on one pod.", [
    'pod_cell',
    'request_type',
    'rejected',
  ]);
  const errors = metrics.counter('webhook_http_error', 'Requests refused with an HTTP error.', ['cell', 'error']);
  const retries = metrics.sizes('retrybatch_submit_retry_count', 'Failed writes before a verdict.', ['pool']);
  const batches = metrics.sizes('retrybatch_execute_batch_size', 'Reviews in one attempt.', ['pool', 'result']);
  const denials = metrics.counter('kinform_protect_denials_total', 'Denials, other than those of dry-run requests.', [
    'protector',
    'reason',
    'enforced',
  ]);
  const bounded = capped(MAX_CELLS);
  const boundedProtector = capped(maxProtectors);
  return {
    onDenial: ({ protector, reason, enforced, dryRun }) => {
      if (dryRun) return;
      denials.inc({ protector: protector ? boundedProtector(protector) : '', reason, enforced: String(enforced) });
    },
    onReview: ({ cell, status, cause, durationMs }) =>
      reviews.observe({ cell: bounded(cell), status, cause }, durationMs / 1000),
    onVerdict: ({ cell, eviction, rejected, retries: count, durationMs }) => {
      const request_type = eviction ? 'EvictPod' : 'DeletePod';
      verdicts.observe({ pod_cell: bounded(cell), request_type, rejected: String(rejected) }, durationMs / 1000);
      retries.observe({ pool: POOL }, count);
    },
    onBatch: ({ size, result }) => batches.observe({ pool: POOL, result }, size),
    onHttpError: ({ cell, reason }) => errors.inc({ cell: bounded(cell), error: reason }),
  };
}

export function observeGenerator(metrics: Metrics): GeneratorObserver {
  const type = ['group', 'version', 'resource'] as const;
  const reconciles = metrics.seconds('generator_reconcile', 'Seconds to reconcile one protector.', [...type, 'error']);
  const writes = metrics.counter('generator_action', 'Writes to workloads and protectors.', [...type, 'action']);
  return {
    onReconcile: ({ resource, actions, durationMs, error }) => {
      const labels = {
        group: resource?.group ?? '',
        version: resource?.version ?? '',
        resource: resource?.plural ?? '',
      };
      reconciles.observe({ ...labels, error: errorLabel(error) }, durationMs / 1000);
      for (const action of actions) writes.inc({ ...labels, action });
    },
  };
}
