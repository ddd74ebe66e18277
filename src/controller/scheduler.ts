// Decides when each key runs. The hard part is the echo: the watch event that a key's own write causes. An echo must
// not cut a backoff short, and a key that runs on nothing but echoes is in a hot loop.

import type { KubeObject } from '../api/object.ts';
import { backoffMs } from '../core/backoff.ts';
import type { Priority } from '../queue/lanes.ts';
import type { AddOptions } from '../queue/options.ts';
import type { WorkQueue } from '../queue/work-queue.ts';
import type { ReconcileReason, ReconcileResult } from './types.ts';

const MAX_REASONS = 16;
/** This many runs in a row on echoes alone make a hot loop. */
export const HOT_STREAK = 20;
const HOT_BACKOFF = { baseMs: 100, maxMs: 30_000 };

export interface Cause extends AddOptions {
  readonly reason: ReconcileReason;
  /** The state that a watch event shows. */
  readonly object?: KubeObject;
  /** The generation moved, which no write of a status does. */
  readonly specChanged?: boolean;
  /** The event is of the reconciled object itself. */
  readonly isPrimary?: boolean;
}

/** A write that was made, and a promise that resolves once the watches have brought its event. */
export interface Written {
  readonly uid: string;
  /** Undefined for a deletion. */
  readonly resourceVersion: string | undefined;
  readonly statusOnly: boolean;
  readonly shown: Promise<unknown>;
}

export type Outcome =
  | { readonly type: 'error' | 'terminal' }
  | ({ readonly type: 'success' } & ReconcileResult)
  /** The run read from a cache that was not confirmed. It is made again, for the same reasons, on `resume`. */
  | { readonly type: 'held'; readonly reasons: readonly ReconcileReason[] };

/** Kept only while a key has causes, runs, or awaits echoes. */
class KeyState {
  reasons: ReconcileReason[] = [];
  echoed = false;
  disturbed = false;
  /** Something other than a first sync or a resync has asked for the next run. */
  urgent = false;
  /** The priority of the last run, which its echoes keep, so that those of a first sync do not get ahead of it. */
  priority: Priority = 'normal';
  running = false;
  outcome: Outcome['type'] = 'success';
  /**
   * An echo brought a new spec of the reconciled object. A no-op write returns the current resourceVersion, which may
   * come from another writer's change.
   */
  respecified = false;
  streak = 0;
  writing = 0;
  /** An echo can outrun the answer to its write, so what comes during a write is judged after it. */
  readonly unjudged: Cause[] = [];
  /** The writes whose echo may still come, by `echoId`. */
  readonly written = new Map<string, Written>();
  /** Those of them that are to be dropped once `unjudged`, which may hold their echoes, has been judged. */
  readonly shown: string[] = [];
  /** The UIDs whose spec this streak has changed. Their own controllers answer with a status, which is no news. */
  readonly respecifiedChildren = new Set<string>();
}

export class Scheduler {
  readonly #queue: WorkQueue;
  readonly #onHot: (key: string) => void;
  readonly #states = new Map<string, KeyState>();

  constructor(queue: WorkQueue, onHot: (key: string) => void) {
    this.#queue = queue;
    this.#onHot = onHot;
  }

  /** How many keys have state here. */
  get size(): number {
    return this.#states.size;
  }

  note(key: string, cause: Cause): void {
    const state = this.#stateOf(key);
    if (state.writing > 0 && cause.object) state.unjudged.push(cause);
    else if (isEcho(cause, state)) {
      if (cause.isPrimary && cause.specChanged) state.respecified = true;
      if (!heedsEchoes(state)) return;
      state.echoed = true;
      if (cause.specChanged && cause.object) state.respecifiedChildren.add(cause.object.metadata.uid);
      remember(state, { ...cause.reason, own: true });
      if (!state.running) this.#echo(key, state);
    } else if (
      cause.reason.type === 'updated' &&
      !cause.specChanged &&
      state.respecifiedChildren.has(cause.object?.metadata.uid ?? '')
    ) {
      remember(state, cause.reason);
      this.#echo(key, state);
    } else {
      this.#queue.add(key, { priority: cause.priority, delayMs: cause.delayMs });
      state.disturbed = true;
      state.urgent ||= cause.priority !== 'low';
      remember(state, cause.reason);
    }
  }

  /** Starts the run of a taken key, and returns its reasons. */
  begin(key: string): ReconcileReason[] {
    const state = this.#stateOf(key);
    const { reasons, echoed, disturbed } = state;
    // A run with both restMapper of cause proves nothing, and neither does one whose echoes are still on their way.
    if (echoed && !disturbed && ++state.streak === HOT_STREAK) this.#onHot(key);
    if (!echoed && state.written.size === 0) {
      state.streak = 0;
      state.respecifiedChildren.clear();
    }
    if (disturbed) state.priority = state.urgent ? 'normal' : 'low';
    state.reasons = [];
    state.echoed = state.disturbed = state.urgent = state.respecified = false;
    state.running = true;
    state.outcome = 'success';
    return reasons.length > 0 ? reasons : [{ type: this.#queue.failures(key) > 0 ? 'retry' : 'requeue' }];
  }

  /** Call it before a write is sent, and call the result when it has ended, with the write if one was made. */
  writing(key: string): (written: Written | undefined) => void {
    const state = this.#stateOf(key);
    state.writing++;
    return (written) => {
      const id = written && echoId(written.uid, written.resourceVersion);
      if (written && id && !state.written.has(id)) {
        state.written.set(id, written);
        void written.shown.then(() => {
          state.shown.push(id);
          this.#judge(key, state);
        });
      }
      state.writing--;
      this.#judge(key, state);
    };
  }

  /** Runs a key that was held up, at the priority of its reasons. */
  resume(key: string): void {
    const { reasons = [] } = this.#states.get(key) ?? {};
    const isReplay = reasons.length > 0 && reasons.every(({ type }) => type === 'initial' || type === 'resync');
    this.#queue.add(key, { priority: isReplay ? 'low' : 'normal', delayMs: 0 });
  }

  end(key: string, outcome: Outcome): void {
    const state = this.#stateOf(key);
    state.running = false;
    state.outcome = outcome.type;
    if (outcome.type === 'error') this.#queue.retry(key);
    else if (outcome.type === 'held') for (const reason of outcome.reasons) remember(state, reason);
    else this.#queue.forget(key);
    if (outcome.type === 'success' && outcome.requeueAfterMs !== undefined) {
      this.#queue.add(key, { delayMs: outcome.requeueAfterMs });
    }
    if (heedsEchoes(state)) {
      if (state.echoed) this.#echo(key, state);
    } else {
      state.echoed = false;
      state.reasons = state.reasons.filter(({ own }) => !own);
    }
    this.#tidy(key, state);
    this.#queue.done(key);
  }

  #judge(key: string, state: KeyState): void {
    if (state.writing > 0) return;
    for (const cause of state.unjudged.splice(0)) this.note(key, cause);
    for (const id of state.shown.splice(0)) state.written.delete(id);
    this.#tidy(key, state);
  }

  #echo(key: string, { streak, priority }: KeyState): void {
    const delayMs = streak < HOT_STREAK ? undefined : backoffMs(streak - HOT_STREAK, HOT_BACKOFF);
    this.#queue.add(key, { priority, delayMs });
  }

  #stateOf(key: string): KeyState {
    const state = this.#states.get(key) ?? new KeyState();
    this.#states.set(key, state);
    return state;
  }

  #tidy(key: string, state: KeyState): void {
    const busy = state.running || state.reasons.length + state.writing + state.written.size > 0;
    if (!busy && this.#states.get(key) === state) this.#states.delete(key);
  }
}

/** A failure has its retry. A terminal one has none, so a new spec must not pass for a mere echo. */
function heedsEchoes({ outcome, respecified }: KeyState): boolean {
  return outcome === 'success' || (outcome === 'terminal' && respecified);
}

function isEcho({ object, reason, specChanged }: Cause, { written }: KeyState): boolean {
  if (!object || written.size === 0) return false;
  const { uid, resourceVersion } = object.metadata;
  const deletion = reason.type === 'deleted' ? written.get(echoId(uid, undefined)) : undefined;
  const write = written.get(echoId(uid, resourceVersion)) ?? deletion;
  return write !== undefined && !(specChanged && write.statusOnly);
}

function echoId(uid: string, resourceVersion: string | undefined): string {
  return `${uid} ${resourceVersion ?? 'deleted'}`;
}

function remember({ reasons }: KeyState, reason: ReconcileReason): void {
  const same = ({ type, kind, key, own }: ReconcileReason): boolean =>
    type === reason.type && kind === reason.kind && key === reason.key && own === reason.own;
  if (reasons.length < MAX_REASONS && !reasons.some(same)) reasons.push(reason);
}
