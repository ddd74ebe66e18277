// Watches over one run: it keeps the deadline, and hears the run's reads of informers.
import { keyOf } from '../api/key.ts';
import { type ReadCheck, withReadCheck } from '../cache/read-check.ts';
import { abortable, onAbort, Scope } from '../core/abort.ts';
import { TimeoutError, toError } from '../core/errors.ts';
import type { Cache } from './caches.ts';
import type { ClusterSet } from './clusters/cluster.ts';
import type { Run } from './context/run.ts';
import type { RunRight } from './key-ownership.ts';
import type { ReconcileResult } from './types.ts';

/** The longest that a key is held for a run that has been aborted and has not returned. */
export const ABANDON_AFTER_MS = 5000;

export interface Supervision {
  /** The scope of the run's signal. It is disposed at the end. */
  readonly scope: Scope;
  readonly right: RunRight;
  readonly clusters: ClusterSet;
  readonly onTimeout: () => void;
}

export interface Ending {
  readonly result?: ReconcileResult;
  readonly error?: Error;
}

/** It never rejects. */
export async function supervise(
  run: Run,
  { scope, right, clusters, onTimeout }: Supervision,
  work: () => Promise<ReconcileResult>,
): Promise<Ending> {
  const { clock, timeoutMs, tracksInformer, others, removedCaches } = run.definition;
  // This one aborts when the loop stops waiting for a run that ignores its own signal.
  const abandon = new Scope(right.signal);
  const cutOff = (error: Error): Error => {
    abandon.deadline(clock, Math.min(timeoutMs, ABANDON_AFTER_MS), () => error);
    return error;
  };
  scope.deadline(clock, timeoutMs, () => {
    onTimeout();
    return cutOff(new TimeoutError(`the reconcile took more than ${timeoutMs} ms`));
  });
  const unlisten = onAbort(right.overdue, () => scope.abort(cutOff(right.overdue?.reason)));
  // Only the parts that were unconfirmed before the run began can put it off.
  const lastEarlier = newestUnconfirmed(clusters);
  let hasEnded = false;
  const check: ReadCheck = (touched, cache, read) => {
    if (hasEnded) return;
    record(run, cache as Cache, read);
    const earlier = touched.filter(
      ({ sequence, concerns }) => sequence <= (lastEarlier ?? 0) && (concerns?.(run.key) ?? true),
    );
    if (earlier.length > 0) run.putOff(earlier);
  };
  try {
    const checksReads = tracksInformer || others.size > 0 || removedCaches || lastEarlier !== undefined;
    const working = checksReads ? withReadCheck(check, work) : work();
    // A handover waits for the reconciler itself, even when the loop has stopped waiting for it.
    right.holdUntil?.(working);
    const result = await abortable(working, abandon.signal);
    scope.signal.throwIfAborted();
    return { result };
  } catch (thrown) {
    return { error: toError(scope.signal.aborted ? scope.signal.reason : thrown) };
  } finally {
    hasEnded = true;
    unlisten();
    scope.dispose();
    abandon.dispose();
  }
}

function newestUnconfirmed({ home, added }: ClusterSet): number | undefined {
  const other = added.find(({ cache }) => cache.writes.newestUnconfirmed !== undefined);
  return (other ?? home).cache.writes.newestUnconfirmed;
}

/** Tracks a read in the cluster that the cache belongs to. */
function record(run: Run, cache: Cache, read: Parameters<ReadCheck>[2]): void {
  const { primary, caches, others, removedCaches } = run.definition;
  if (removedCaches?.has(cache)) throw removedCaches.get(cache);
  // The primary resource's own `when` says which changes to the reconciled object count.
  if (cache === primary && read.type === 'get' && keyOf(read) === run.key) return;
  const other = caches.has(cache) ? undefined : [...others.values()].find((other) => other.caches.has(cache));
  const visit = other && run.visits.visit(run, other.cluster);
  visit?.checkSynced(cache);
  (visit?.run ?? run).reads.record(cache, read);
}
