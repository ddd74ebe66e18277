// The gauges of Podseidon's generator monitor, under its names, so that its dashboards carry over.
import type { PodProtector, StatusSummary } from '../../../protect/index.ts';
import type { Metrics } from './registry.ts';

const PPM = 1_000_000;

const STAGES = {
  created: 'totalReplicas',
  scheduled: 'aggregatedScheduled',
  running: 'aggregatedRunning',
  ready: 'aggregatedReady',
  available: 'aggregatedAvailableReplicas',
} as const;

type Term = (minimum: number, summary: Partial<StatusSummary>) => number;

/** `protectors` returns undefined where there is nothing to report, as on a standby. */
export function sampleWorkloadTotals(metrics: Metrics, protectors: () => readonly PodProtector[] | undefined): void {
  /** The sum of `term` over all protectors, divided by that of `per` if it is given. */
  const gauge = (name: string, help: string, term: Term, per?: Term): void =>
    metrics.sampled(`generator_monitor_workloads_${name}`, help, [], () => {
      const all = protectors();
      const sum = (of: Term): number =>
        (all ?? []).reduce((total, { spec, status }) => total + of(spec.minAvailable, status?.summary ?? {}), 0);
      return all ? [[{}, sum(term) / (per ? sum(per) : 1)]] : [];
    });
  const one: Term = () => 1;
  const nonZero: Term = (minimum) => Number(minimum > 0);
  const least: Term = (minimum) => minimum;
  const estimated: Term = (_, summary) => summary.estimatedAvailableReplicas ?? 0;
  gauge('num_workloads', 'Protectors.', one);
  gauge('num_non_zero_workloads', 'Protectors whose minimum is above 0.', nonZero);
  gauge('min_available', 'The sum of all minimums.', least);
  gauge('current_estimated_available_replicas', 'Available pods, less reservations.', estimated);
  gauge('sum_latency_millis', 'The sum of maxLatencyMillis.', (_, summary) => summary.maxLatencyMillis ?? 0);
  gauge(
    'total_outstanding_history',
    'Reservations.',
    (minimum, summary) => (summary.aggregatedAvailableReplicas ?? 0) - estimated(minimum, summary),
  );
  for (const [stage, field] of Object.entries(STAGES)) {
    const pods: Term = (_, summary) => summary[field] ?? 0;
    const meets: Term = (minimum, summary) => Number(pods(minimum, summary) >= minimum);
    const share: Term = (minimum, summary) =>
      minimum > 0 ? Math.min(PPM, Math.round((pods(minimum, summary) * PPM) / minimum)) / PPM : 0;
    gauge(`num_${stage}_workloads`, `Protectors that have their minimum of ${stage} pods.`, meets);
    gauge(
      `proportion_${stage}_workloads`,
      `The share of protectors that have their minimum of ${stage} pods.`,
      meets,
      one,
    );
    gauge(`current_aggregated_${stage}_pods`, `The ${stage} pods of all protectors.`, pods);
    gauge(
      `proportion_${stage}_pods`,
      `The ${stage} pods of all protectors, over the sum of all minimums.`,
      pods,
      least,
    );
    gauge(
      `sum_${stage}_proportion`,
      `The sum of each protector's ${stage} pods over its minimum, each at most 1.`,
      share,
    );
    gauge(
      `avg_${stage}_proportion_ppm`,
      `The mean of each protector's ${stage} pods over its minimum, from 0 to 1.`,
      share,
      nonZero,
    );
  }
}
