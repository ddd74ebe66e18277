// Watches over one run: it keeps the deadline, and hears the run's reads of informers.
import { keyOf } from '../api/key.ts';
import type { Blocker } from '../cache/author.ts';
import { type ReadCheck, withReadCheck } from '../cache/read-check.ts';
import type { WriteTracker } from '../cache/write-tracker.ts';
import { abortable, type Fence, Scope } from '../core/abort.ts';
import { TimeoutError, toError } from '../core/errors.ts';
import type { Cache } from './caches.ts';
import type { Run } from './context/run.ts';
import { StaleCacheError } from './errors.ts';
import type { ReconcileResult } from './types.ts';

/** The longest that a key is held for a run that has timed out and has not returned. */
const ABANDON_AFTER_MS = 5000;

export interface Supervision {
  /** The scope of the run's signal. It is disposed at the end. */
  readonly scope: Scope;
  readonly fence: Fence;
  readonly tracker: WriteTracker;
  readonly onTimeout: () => void;
}

export interface Ending {
  readonly result?: ReconcileResult;
  readonly error?: Error;
  /** What the key must wait for, if a read has put the run off. */
  readonly blockers?: readonly Blocker[] | undefined;
}

/** It never rejects. */
export async function supervise(
  run: Run,
  { scope, fence, tracker, onTimeout }: Supervision,
  work: () => Promise<ReconcileResult>,
): Promise<Ending> {
  const { clock } = run.kube;
  const { timeoutMs, primary, tracksInformer } = run.definition;
  // This one aborts when the loop stops waiting for a run that ignores its own signal.
  const abandon = new Scope(fence.signal);
  scope.deadline(clock, timeoutMs, () => {
    const error = new TimeoutError(`the reconcile took more than ${timeoutMs} ms`);
    onTimeout();
    abandon.deadline(clock, Math.min(timeoutMs, ABANDON_AFTER_MS), () => error);
    return error;
  });
  // Only the parts that were unconfirmed before the run began can put it off.
  let lastEarlier = tracker.newestUnconfirmed;
  let blockers: readonly Blocker[] | undefined;
  const check: ReadCheck = (touched, cache, read) => {
    // The primary resource's own `when` says which changes to the reconciled object count.
    const isSelf = cache === primary && read.type === 'get' && keyOf(read) === run.key;
    if (!isSelf) run.reads.record(cache as Cache, read);
    // A read that may miss an earlier write ends the run, even if the reconciler catches the error.
    const earlier = touched.filter(({ sequence }) => sequence <= (lastEarlier ?? 0));
    if (!earlier[0]) return;
    if (!scope.signal.aborted) blockers = earlier;
    scope.abort(new StaleCacheError(`the run is put off: ${earlier[0].describe()}`));
    throw scope.signal.reason;
  };
  try {
    const checksReads = tracksInformer || lastEarlier !== undefined;
    const result = await abortable(checksReads ? withReadCheck(check, work) : work(), abandon.signal);
    scope.signal.throwIfAborted();
    return { result };
  } catch (thrown) {
    return { error: toError(scope.signal.aborted ? scope.signal.reason : thrown), blockers };
  } finally {
    lastEarlier = undefined;
    scope.dispose();
    abandon.dispose();
  }
}
