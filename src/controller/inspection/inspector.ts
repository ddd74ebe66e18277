// Reads a controller's state for `inspect` and the debug page. Nothing here changes that state.
import { nameOf } from '../../api/key.ts';
import type { Clock } from '../../core/clock.ts';
import type { WorkQueue } from '../../queue/work-queue.ts';
import { covers } from '../caches.ts';
import type { Definition } from '../definition.ts';
import type { HeldKeys } from '../held-keys.ts';
import type { Scheduler } from '../scheduler.ts';
import type { TrackedRead } from '../types.ts';
import type { RunLog } from './run-log.ts';
import type { Inspection } from './types.ts';

/** The parts of a loop that know something of a key. */
export interface LoopParts {
  readonly clock: Clock;
  readonly queue: WorkQueue;
  readonly scheduler: Scheduler;
  readonly held: HeldKeys;
  readonly tracksOf: (key: string) => TrackedRead[];
  readonly log: RunLog;
  readonly isPaused: () => boolean;
}

export type BusyKeys = Record<'running' | 'held' | 'queued' | 'delayed' | 'failing', string[]>;

type Standing = Pick<Inspection, 'object' | 'resourceVersion'>;

const PAUSE = 'this process is catching up with a change of leader, or is late in renewing its Lease';
/** The latest time that a Date can hold. A delay may be longer. */
const MAX_TIME_MS = 8.64e15;

/** `loop` is undefined while this process does not lead. */
export function inspect(definition: Definition, loop: LoopParts | undefined, key: string): Inspection {
  const dueInMs = loop?.queue.dueInMs(key);
  const state = loop ? stateOf(loop, key) : 'standby';
  const hasNextRun = dueInMs !== undefined || state === 'queued' || loop?.scheduler.hasReasons(key);
  const inspection: Inspection = {
    controller: definition.name,
    key,
    state,
    waitingFor: loop && obstacleOf(loop, key, state),
    nextRunAt: loop && dueInMs ? isoTime(loop.clock.now() + dueInMs) : undefined,
    reasons: loop && hasNextRun ? loop.scheduler.reasonsOf(key) : [],
    failures: loop?.queue.failures(key) ?? 0,
    ...standingOf(definition, key),
    cache: definition.primary.freshness.state,
    tracks: loop?.tracksOf(key) ?? [],
    runs: loop?.log.runsOf(key).map((run) => ({ ...run, startedAt: isoTime(run.startedAt) })) ?? [],
  };
  // The copy shares nothing with the loop, and has no field that is undefined.
  return JSON.parse(JSON.stringify(inspection));
}

/** The keys in each state but `idle`, and those whose last run failed. */
export function busyKeys(loop: LoopParts | undefined): BusyKeys {
  const failing = [...(loop?.log.history.failing.keys() ?? [])];
  const busy: BusyKeys = { running: [], held: [], queued: [], delayed: [], failing };
  if (!loop) return busy;
  for (const key of new Set([...loop.queue.keys(), ...loop.held.keys()])) {
    const state = stateOf(loop, key);
    if (state !== 'idle') busy[state].push(key);
  }
  return busy;
}

function stateOf({ queue, held, log }: LoopParts, key: string): Exclude<Inspection['state'], 'standby'> {
  if (log.isRunning(key)) return 'running';
  if (held.blockerOf(key)) return 'held';
  const dueInMs = queue.dueInMs(key);
  // A worker takes a key some time before it begins the run.
  if (dueInMs === 0 || queue.isTaken(key)) return 'queued';
  return dueInMs === undefined ? 'idle' : 'delayed';
}

function obstacleOf({ held, isPaused }: LoopParts, key: string, state: Inspection['state']): string | undefined {
  if (state === 'held') return held.blockerOf(key)?.describe();
  return state === 'queued' && isPaused() ? PAUSE : undefined;
}

function standingOf({ primary, filter }: Definition, key: string): Standing {
  const name = nameOf(key);
  if (!covers(primary, name.namespace)) return { object: 'unwatched' };
  const object = primary.peek(name);
  if (!object) return { object: 'absent' };
  const { resourceVersion } = object.metadata;
  try {
    return { object: !filter || filter(object) ? 'cached' : 'filtered', resourceVersion };
  } catch {
    // The loop has reported this failure.
    return { object: 'filterFailed', resourceVersion };
  }
}

function isoTime(ms: number): string {
  return new Date(Math.min(ms, MAX_TIME_MS)).toISOString();
}
