// When a key runs, as a pure function of its state and one event. The hard part is the echo: the watch event that a
// key's own write causes. An echo must not cut a backoff short, and a key that runs on nothing but echoes is in a hot loop.
import { backoffMs } from '../core/backoff.ts';
import type { Priority } from '../queue/lanes.ts';
import type { AddOptions } from '../queue/options.ts';
import type { ReconcileReason, ReconcileResult } from './types.ts';

const MAX_REASONS = 16;
/** This many runs in a row on echoes alone make a hot loop. */
export const HOT_STREAK = 20;
const HOT_BACKOFF = { baseMs: 100, maxMs: 30_000 };

export interface Cause extends AddOptions {
  readonly reason: ReconcileReason;
  /** The UID of the object that a watch event is about. */
  readonly uid?: string | undefined;
  /** The generation moved, which no write of a status does. */
  readonly specChanged?: boolean;
  /** The event is of the reconciled object itself. */
  readonly isPrimary?: boolean;
  /** The event changes the answer to a tracked read. */
  readonly isTracked?: boolean;
}

export type Outcome =
  | { readonly type: 'error' | 'terminal' }
  | ({ readonly type: 'success' } & ReconcileResult)
  /** The run read from a cache that was not confirmed. It is made again, for the same reasons, on `resume`. */
  | { readonly type: 'held'; readonly reasons: readonly ReconcileReason[] };

export type KeyEvent =
  | { readonly type: 'change' | 'echo'; readonly cause: Cause }
  | { readonly type: 'begin'; readonly expectsEchoes: boolean }
  | { readonly type: 'end'; readonly outcome: Outcome }
  | { readonly type: 'resume' };

/** What to tell the queue, or for `hot`, the user. */
export type Effect =
  { readonly type: 'add'; readonly options: AddOptions } | { readonly type: 'retry' | 'forget' | 'hot' };

export interface KeyState {
  /** The reasons for the next run. */
  readonly reasons: readonly ReconcileReason[];
  /** An echo asks for the next run. */
  readonly echoed: boolean;
  /** The priority at which others' changes ask for the next run, if any do. */
  readonly changed: Priority | undefined;
  /** The priority of the last run. Its echoes keep it, so that those of a first sync do not get ahead of fresh changes. */
  readonly priority: Priority;
  readonly running: boolean;
  readonly outcome: Outcome['type'];
  /**
   * An echo brought a new spec of the reconciled object, or a new answer to a tracked read. The answer to a write
   * includes what others wrote before it, so such an echo may stand for another writer's change.
   */
  readonly newInput: boolean;
  /** How many runs in a row had echoes as their only cause. */
  readonly streak: number;
  /** The children whose spec this streak has changed. The status that their own controllers then write counts as an echo. */
  readonly changedChildren: readonly string[];
}

export const IDLE: KeyState = {
  reasons: [],
  echoed: false,
  changed: undefined,
  priority: 'normal',
  running: false,
  outcome: 'success',
  newInput: false,
  streak: 0,
  changedChildren: [],
};

type Step = readonly [KeyState, readonly Effect[]];

export function transition(state: KeyState, event: KeyEvent): Step {
  switch (event.type) {
    case 'change':
      return onChange(state, event.cause);
    case 'echo':
      return onEcho(state, event.cause);
    case 'begin':
      return onBegin(state, event.expectsEchoes);
    case 'end':
      return onEnd(state, event.outcome);
    case 'resume':
      return [state, [{ type: 'add', options: { priority: state.changed ?? state.priority, delayMs: 0 } }]];
  }
}

function onChange(state: KeyState, { reason, uid = '', specChanged, priority, delayMs }: Cause): Step {
  const reasons = withReason(state.reasons, reason);
  if (reason.type === 'updated' && !specChanged && state.changedChildren.includes(uid)) {
    return [{ ...state, reasons }, [addForEcho(state)]];
  }
  const changed = priority === 'low' ? (state.changed ?? 'low') : 'normal';
  return [{ ...state, reasons, changed }, [{ type: 'add', options: { priority, delayMs } }]];
}

function onEcho(before: KeyState, { reason, uid, specChanged, isPrimary, isTracked }: Cause): Step {
  const state = isTracked || (isPrimary && specChanged) ? { ...before, newInput: true } : before;
  if (!heedsEchoes(state)) return [state, []];
  const isNew = specChanged && uid && !state.changedChildren.includes(uid);
  const changedChildren = isNew ? [...state.changedChildren, uid] : state.changedChildren;
  const reasons = withReason(state.reasons, { ...reason, own: true });
  return [{ ...state, reasons, changedChildren, echoed: true }, state.running ? [] : [addForEcho(state)]];
}

/** The streak stands still for a run with both kinds of cause, and for one whose echoes are still on their way. */
function onBegin(state: KeyState, expectsEchoes: boolean): Step {
  const grows = state.echoed && !state.changed;
  const { streak, changedChildren } = state.echoed || expectsEchoes ? state : IDLE;
  const priority = state.changed ?? state.priority;
  const next = { ...IDLE, running: true, priority, changedChildren, streak: streak + Number(grows) };
  return [next, grows && next.streak === HOT_STREAK ? [{ type: 'hot' }] : []];
}

function onEnd(before: KeyState, outcome: Outcome): Step {
  const reasons = outcome.type === 'held' ? outcome.reasons.reduce(withReason, before.reasons) : before.reasons;
  const state = { ...before, reasons, running: false, outcome: outcome.type };
  const effects: Effect[] = outcome.type === 'held' ? [] : [{ type: outcome.type === 'error' ? 'retry' : 'forget' }];
  if (outcome.type === 'success' && outcome.requeueAfterMs !== undefined) {
    effects.push({ type: 'add', options: { delayMs: outcome.requeueAfterMs } });
  }
  if (!heedsEchoes(state)) return [{ ...state, echoed: false, reasons: reasons.filter(({ own }) => !own) }, effects];
  return [state, state.echoed ? [...effects, addForEcho(state)] : effects];
}

/** A failure has its retry. A terminal one has none, so new input must not pass for a mere echo. */
function heedsEchoes({ outcome, newInput }: KeyState): boolean {
  return outcome === 'success' || (outcome === 'terminal' && newInput);
}

function addForEcho({ streak, priority }: KeyState): Effect {
  const delayMs = streak < HOT_STREAK ? undefined : backoffMs(streak - HOT_STREAK, HOT_BACKOFF);
  return { type: 'add', options: { priority, delayMs } };
}

function withReason(reasons: readonly ReconcileReason[], reason: ReconcileReason): readonly ReconcileReason[] {
  const same = ({ type, kind, key, own, cluster }: ReconcileReason): boolean =>
    type === reason.type &&
    kind === reason.kind &&
    key === reason.key &&
    own === reason.own &&
    cluster === reason.cluster;
  return reasons.length === MAX_REASONS || reasons.some(same) ? reasons : [...reasons, reason];
}
