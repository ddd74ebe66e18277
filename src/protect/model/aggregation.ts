import { parseSelector } from '../../index.ts';
import { basisOf, countStamp } from './count-stamp.ts';
import { countPods } from './health.ts';
import { History } from './history.ts';
import { formatMicros } from './micro-time.ts';
import type { PodView } from './pod-view.ts';
import type { PodProtector, PodProtectorStatus } from './protector.ts';
import type { Doubt, Settlement } from './settlement.ts';
import { cellOf, cellsOf, statusOf, withCell } from './status.ts';

export interface AggregationInput {
  readonly cell: string;
  readonly view: PodView;
  /** How reservations settle: by what was observed, or by being older than a wall time. */
  readonly rule: { readonly settlement: Settlement } | { readonly syncTime: number };
  readonly now: number;
  readonly monotonic: number;
}

export interface AggregationPlan {
  /** Absent when nothing changed. It must be stored over the very version that it was planned on. */
  readonly status: PodProtectorStatus | undefined;
  /** Whether reservations of this cell remain. */
  readonly outstanding: boolean;
  readonly doubts: readonly Doubt[];
  /** When the plan will change with no event: a pod becomes available, or a wait ends. */
  readonly againInMs: number;
}

const covers = (stored: object | undefined, wanted: object): boolean =>
  stored !== undefined &&
  Object.entries(wanted).every(([field, value]) => ((stored as Record<string, unknown>)[field] ?? 0) === value);

/** Counts a cell's pods and releases its settled reservations, both from one view. */
export function planAggregation(protector: PodProtector, input: AggregationInput): AggregationPlan {
  const { cell, view, rule, now, monotonic } = input;
  const { spec, metadata } = protector;
  const pods = view.select(metadata.namespace ?? '', parseSelector(spec.aggregationSelector ?? spec.selector));
  const { counts, nextAvailableAt } = countPods(pods, spec.minReadySeconds, now);
  const stored = cellOf(protector, cell);
  const history = new History(stored);

  const observed = 'settlement' in rule;
  if (observed) rule.settlement.track(history.reservations, monotonic);
  const released = history.release((reservation) =>
    observed
      ? (reservation.uid !== undefined && view.isGone(reservation.uid)) || rule.settlement.isSettled(reservation)
      : reservation.micros < rule.syncTime * 1000,
  );
  const outstanding = history.reservations;
  const waits = observed
    ? rule.settlement.review(outstanding, pods, monotonic)
    : { doubts: [], nextExpiryMs: Infinity };

  const unchanged =
    released === 0 &&
    covers(stored?.aggregation, counts) &&
    basisOf(stored?.aggregation, spec) === (observed ? 'current' : 'unstated') &&
    covers(protector.status?.summary, statusOf(cellsOf(protector)).summary);
  const lastEventTime = observed ? countStamp(spec, now) : formatMicros(rule.syncTime * 1000);
  return {
    status: unchanged
      ? undefined
      : statusOf(withCell(cellsOf(protector), cell, { ...counts, lastEventTime }, history.buckets)),
    outstanding: outstanding.length > 0,
    doubts: waits.doubts,
    againInMs: Math.min(nextAvailableAt - now, waits.nextExpiryMs),
  };
}

/**
 * The status of a protector whose pods cannot be found, or undefined if it has that status. The counts go to zero, so
 * that they do not pass for current ones. They bear no time, so the first count after a repair follows a consistent read.
 */
export function planInvalid(protector: PodProtector, cell: string): PodProtectorStatus | undefined {
  const { counts } = countPods([], 0, 0);
  const stored = cellOf(protector, cell);
  if (covers(stored?.aggregation, counts) && !stored?.aggregation?.lastEventTime) return undefined;
  return statusOf(withCell(cellsOf(protector), cell, counts, stored?.admissionHistory?.buckets ?? []));
}
