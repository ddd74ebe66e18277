import { type Pod, UsageError } from '../../index.ts';
import { UPDATE_TRIGGER_TIME_ANNOTATION } from '../model/names.ts';
import type { AggregatorOptions, SyncTimeAlgorithm } from './options.ts';

const STATUS_FIELDS = [
  'metadata.creationTimestamp',
  'metadata.deletionGracePeriodSeconds',
  'status.conditions.lastProbeTime',
] as const;

const msOf = (time: string | null | undefined): number => Date.parse(time ?? '') || 0;

/** The latest time written in a pod. */
export function statusTime({ metadata, status }: Pod): number {
  return Math.max(
    msOf(metadata.creationTimestamp),
    // A deletionTimestamp lies in the future by the grace period.
    msOf(metadata.deletionTimestamp) - (metadata.deletionGracePeriodSeconds ?? 0) * 1000,
    msOf(metadata.annotations?.[UPDATE_TRIGGER_TIME_ANNOTATION]),
    ...(status?.conditions ?? []).flatMap((condition) => [
      msOf(condition.lastTransitionTime),
      msOf(condition.lastProbeTime),
    ]),
  );
}

/** Undefined for `observed`. Annotations are large, so `status` holds them only to read the update trigger's. */
export function algorithmOf(
  choice: NonNullable<AggregatorOptions['syncTime']>,
  triggered: boolean,
): SyncTimeAlgorithm | undefined {
  if (choice === 'observed') return undefined;
  if (choice === 'clock') return { timeOf: (_, { now }) => now };
  if (choice === 'status') {
    return { select: triggered ? [...STATUS_FIELDS, 'metadata.annotations'] : STATUS_FIELDS, timeOf: statusTime };
  }
  if (typeof choice.timeOf === 'function') return choice;
  throw new UsageError(`syncTime is observed, clock, status or an object with timeOf, not ${JSON.stringify(choice)}`);
}
