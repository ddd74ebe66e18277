// Which of a controller's functions a key is due for.
import { nameOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { checkMs } from '../queue/check.ts';
import { covers } from './caches.ts';
import { keyContext, type Run, reconcileContext } from './context/context.ts';
import { TerminalError } from './errors.ts';
import type { ReconcileResult } from './types.ts';

export interface Dispatch {
  /** By key, the last states that `onGone` has yet to hear, oldest first. */
  readonly departed: Map<string, KubeObject[]>;
  /** Waits until the caches show every write so far. */
  readonly caughtUp: () => Promise<void>;
}

export async function dispatch(run: Run, { departed, caughtUp }: Dispatch): Promise<ReconcileResult> {
  const { definition, key } = run;
  const current = async (): Promise<KubeObject | undefined> => {
    await caughtUp();
    run.guard();
    return definition.primary.get(key);
  };
  let object = await current();
  if (!object && !departed.has(key))
    return covers(definition.primary, nameOf(key).namespace) ? gone(run, undefined) : {};
  if (departed.has(key)) {
    const result = await seeOff(run, departed);
    if (result.requeueAfterMs !== undefined) return result;
    object = await current();
  }
  if (!object) return {};
  if (object.metadata.deletionTimestamp && definition.finalizers.size > 0) return finalize(run, object);
  const { uid, finalizers: held = [] } = object.metadata;
  const missing = [...definition.finalizers.keys()].filter((name) => !held.includes(name));
  if (missing.length > 0) {
    const { addFinalizer } = reconcileContext(run, object);
    for (const name of missing) await addFinalizer(name);
    object = await current();
    // Whatever else has happened to it has put the key in the queue again.
    if (object?.metadata.uid !== uid || object.metadata.deletionTimestamp) return {};
  }
  return checked(await definition.reconcile?.(object, reconcileContext(run, object)));
}

async function gone(run: Run, last: KubeObject | undefined): Promise<ReconcileResult> {
  return checked(await run.definition.onGone?.({ ...nameOf(run.key), last }, keyContext(run)));
}

/** A departure is heard until its hook is done with it, and before any successor of the same name is reconciled. */
async function seeOff(run: Run, departed: Dispatch['departed']): Promise<ReconcileResult> {
  const waiting = departed.get(run.key) ?? [];
  for (let [last] = waiting; last; [last] = waiting) {
    const result = await gone(run, last).catch((error): ReconcileResult => {
      if (!(error instanceof TerminalError)) throw error;
      run.report(error);
      return {};
    });
    if (result.requeueAfterMs !== undefined) return result;
    run.signal.throwIfAborted();
    waiting.shift();
  }
  departed.delete(run.key);
  return {};
}

async function finalize(run: Run, object: KubeObject): Promise<ReconcileResult> {
  const ctx = reconcileContext(run, object);
  for (const [name, cleanup] of run.definition.finalizers) {
    if (!object.metadata.finalizers?.includes(name)) continue;
    const result = checked(await cleanup(object, ctx));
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
  return requeueAfterMs === undefined ? {} : { requeueAfterMs: checkMs('requeueAfterMs', requeueAfterMs as number) };
}
