// Which of a controller's functions a key is due for.
import { nameOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { undefinedIfMissing } from '../client/errors.ts';
import { abortable } from '../core/abort.ts';
import { KinformError, toError } from '../core/errors.ts';
import { checkFiniteDuration } from '../core/numbers.ts';
import { covers } from './caches.ts';
import { keyContext, reconcileContext } from './context/context.ts';
import type { Run } from './context/run.ts';
import type { Departures } from './departures.ts';
import { ObsoleteError, TerminalError } from './errors.ts';
import { cachedUidOf, collectOrphans, collectRemoteOrphans } from './label-collector.ts';
import type { ReconcileResult } from './types.ts';

export async function dispatch(run: Run, departures: Departures): Promise<ReconcileResult> {
  const own = collectOrphans(run);
  const collecting = [own ?? [], collectRemoteOrphans(run)].flat();
  if (collecting.length === 0) return callFunctions(run, departures);
  const collected = Promise.allSettled(collecting);
  // A predecessor's children go first, since the object may want their names. One that stays must not stop it.
  await (cachedUidOf(run.definition, run.key) ? collected : Promise.allSettled([own]));
  const called = callFunctions(run, departures);
  await Promise.allSettled([called]);
  const failure = (await collected).find((result) => result.status === 'rejected');
  if (!failure) return called;
  await called.catch((error) => {
    if (!(run.signal.aborted || error instanceof ObsoleteError)) run.report(toError(error));
  });
  // This error ends the run, so that the key is retried even after a terminal one.
  throw failure.reason;
}

async function callFunctions(run: Run, departures: Departures): Promise<ReconcileResult> {
  const { definition, key } = run;
  let object = current(run);
  if (departures.stranded.delete(key) && !object) {
    const result = await releaseStranded(run).catch((error) => {
      departures.stranded.add(key);
      throw error;
    });
    if (result.requeueAfterMs !== undefined) {
      departures.stranded.add(key);
      return result;
    }
    object = current(run);
  }
  if (definition.onGone && !departures.pendingGone.has(key)) {
    // A pending write can show a departure, or a successor, before the watch has brought its event.
    const name = nameOf(key);
    const watched = ifOurs(run, definition.primary.sourceOf(name.namespace)?.store.table.get(name));
    if (watched && watched.metadata.uid !== object?.metadata.uid) departures.pendingGone.set(key, [watched]);
    else if (!object && covers(definition.primary, name.namespace)) return callOnGone(run, undefined);
  }
  if (departures.pendingGone.has(key)) {
    const result = await announceDepartures(run, departures);
    if (result.requeueAfterMs !== undefined) return result;
    object = current(run);
  }
  if (!object) return {};
  if (object.metadata.deletionTimestamp && definition.finalizers.size > 0) {
    return finalize(run, object, [...definition.finalizers.keys()]);
  }
  const { uid, finalizers: held = [] } = object.metadata;
  const missing = [...definition.finalizers.keys()].filter((name) => !held.includes(name));
  if (missing.length > 0) {
    const { addFinalizer } = reconcileContext(run, object);
    for (const name of missing) await addFinalizer(name);
    object = current(run);
    // Whatever else has happened to it will put the key in the queue again.
    if (object?.metadata.uid !== uid || object.metadata.deletionTimestamp) return {};
  }
  return checked(await definition.reconcile?.(object, reconcileContext(run, object)));
}

function current(run: Run): KubeObject | undefined {
  run.guard();
  const object = ifOurs(run, run.definition.primary.get(run.key));
  run.hasObject = object !== undefined;
  return object;
}

function ifOurs({ definition: { filter } }: Run, object: KubeObject | undefined): KubeObject | undefined {
  return object && (!filter || filter(object)) ? object : undefined;
}

async function callOnGone(run: Run, last: KubeObject | undefined): Promise<ReconcileResult> {
  return checked(await run.definition.onGone?.({ ...nameOf(run.key), last }, keyContext(run)));
}

/** Calls `onGone` for each departed object, and keeps it queued until the hook succeeds. */
async function announceDepartures(run: Run, { pendingGone }: Departures): Promise<ReconcileResult> {
  const waiting = pendingGone.get(run.key) ?? [];
  for (let [last] = waiting; last; [last] = waiting) {
    const result = await callOnGone(run, last).catch((error): ReconcileResult => {
      if (!(error instanceof TerminalError)) throw error;
      run.report(error);
      return {};
    });
    if (result.requeueAfterMs !== undefined) return result;
    run.signal.throwIfAborted();
    waiting.shift();
  }
  pendingGone.delete(run.key);
  return {};
}

/** Cleans up or reports an object that lives on outside the controller's scope, if it has one of our finalizers. */
async function releaseStranded(run: Run): Promise<ReconcileResult> {
  const { kube, definition, key, signal } = run;
  const { primary, finalizers } = definition;
  const name = nameOf(key);
  const source = primary.sourceOf(name.namespace);
  // The objects of an optional resource leave the cache when it is no longer served, and nothing can be read then.
  if (!source || !primary.served) return {};
  const live = await kube.get(primary.resource, name, { signal }).catch(undefinedIfMissing);
  const held = [...finalizers].filter(([finalizer]) => live?.metadata.finalizers?.includes(finalizer));
  if (!live || held.length === 0) return {};
  // It may have come back, and a cleanup must not rest on a cache that has yet to show that.
  await abortable(source.lookUp(name), signal);
  if (current(run)) return {};
  const cleaned = held.filter(([, { onLeave }]) => onLeave === 'cleanup').map(([finalizer]) => finalizer);
  const kept = held.map(([finalizer]) => finalizer).filter((finalizer) => !cleaned.includes(finalizer));
  if (kept.length > 0) {
    const message =
      `${primary.resource.kind} ${key} is outside the scope of the controller "${definition.name}" but has its ` +
      `finalizer ${kept.join(', ')}, so its deletion cannot finish; bring it back or remove the finalizer`;
    run.event({ type: 'Warning', reason: 'FinalizerStranded', message }, live);
    run.report(new KinformError(`${message}, or declare it with { onLeave: 'cleanup' }`));
  }
  if (cleaned.length === 0) return {};
  const object = source.store.transformed(source.reader.shaped(live));
  if (!object)
    throw new KinformError(`cannot clean up ${primary.resource.kind} ${key}: the informer's transform failed`);
  return finalize(run, object, cleaned);
}

async function finalize(run: Run, object: KubeObject, names: readonly string[]): Promise<ReconcileResult> {
  const ctx = reconcileContext(run, object);
  for (const name of names) {
    if (!object.metadata.finalizers?.includes(name)) continue;
    const result = checked(await run.definition.finalizers.get(name)?.cleanup(object, ctx));
    if (result.requeueAfterMs !== undefined) return result;
    await ctx.removeFinalizer(name);
  }
  return {};
}

/** An arrow function may return whatever its last call did, so only the names of a result count. */
function checked(returned: unknown): ReconcileResult {
  const { requeueAfterMs, requeueAfter, requeue } = (returned ?? {}) as Record<string, unknown>;
  if (requeueAfter !== undefined || requeue !== undefined) {
    throw new TerminalError('to run again, return { requeueAfterMs }; there is no requeue or requeueAfter');
  }
  return requeueAfterMs === undefined
    ? {}
    : { requeueAfterMs: checkFiniteDuration('requeueAfterMs', requeueAfterMs as number) };
}
