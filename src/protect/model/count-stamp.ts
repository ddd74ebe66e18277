import { fnv1a } from '../../core/hash.ts';
import type { CellAggregation, PodProtectorSpec } from './protector.ts';

// Counts mean nothing once the selector has changed, and the schema has no field that says what was counted.
// So `lastEventTime` says it: its seconds are the time of the count, and its six fractional digits are a
// fingerprint of the spec. The offset `+00:00` tells such a stamp from a plain time, which ends in `Z`.
const MARK = '+00:00';

function fingerprint({ selector, aggregationSelector = selector, minReadySeconds }: PodProtectorSpec): string {
  const labels = Object.entries(aggregationSelector.matchLabels ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  const expressions = (aggregationSelector.matchExpressions ?? []).map((e) => [e.key, e.operator, e.values ?? []]);
  const text = JSON.stringify([labels, expressions, minReadySeconds]);
  return String(fnv1a(text) % 1_000_000).padStart(6, '0');
}

/** The `lastEventTime` of counts taken for `spec` at the wall time `now`. */
export function countStamp(spec: PodProtectorSpec, now: number): string {
  return `${new Date(now).toISOString().slice(0, 19)}.${fingerprint(spec)}${MARK}`;
}

/** Whether counts were taken for this selector and `minReadySeconds`. Counts with a plain time do not say. */
export function basisOf(
  aggregation: CellAggregation | undefined,
  spec: PodProtectorSpec,
): 'current' | 'outdated' | 'unstated' {
  const stamp = aggregation?.lastEventTime;
  if (!stamp?.endsWith(MARK)) return 'unstated';
  return stamp.endsWith(`.${fingerprint(spec)}${MARK}`) ? 'current' : 'outdated';
}

/** The aggregator's wall time at the count. Pods' times are whole seconds, so the lost fraction changes nothing. */
export function countedAt(aggregation: CellAggregation | undefined): number {
  return Math.floor((Date.parse(aggregation?.lastEventTime ?? '') || 0) / 1000) * 1000;
}
