// Finds the object that an apply is aimed at: in a cache if one can say, or else on the server.
import type { KubeObject } from '../../api/object.ts';
import { qualifiedName, sameResource } from '../../api/resource.ts';
import type { WriteTarget } from '../../cache/write-tracker.ts';
import { ForbiddenError, NotFoundError } from '../../client/errors.ts';
import type { RequestOptions } from '../../client/options.ts';
import { withName } from '../../client/paths.ts';
import { matchesSelector } from '../../labels/index.ts';
import { type Cache, isWhole } from '../caches.ts';
import type { Definition } from '../definition.ts';
import type { Owner } from './ownership.ts';
import type { Run } from './run.ts';

export interface Existing {
  /** Whole, or undefined if there seems to be none. */
  readonly object: KubeObject | undefined;
  /** A `triggering cache` is synced, and any change to the object that it has yet to show will run this key again. */
  readonly from: 'server' | 'cache' | 'triggering cache';
}

interface Query extends WriteTarget {
  readonly fieldManager: string;
  readonly options: RequestOptions;
  readonly owner: Owner | undefined;
  readonly selfUid: string | undefined;
}

/** Undefined if no cache can say. `labels` are those that the object is to have. */
export function findCached(run: Run, query: Query, labels: Record<string, string> | undefined): Existing | undefined {
  const { resource, target, fieldManager } = query;
  const { definition } = run;
  const views = cachesOf(run, query)
    .filter((cache) => cache.unconfirmed(target.namespace, target.name).length === 0)
    .map((cache) => ({ cache, object: cache.peek(target) }));
  if (!views.some(({ object }) => object)) {
    const wouldHold = views.some(
      ({ cache: { query } }) => !query.labelSelector || matchesSelector(query.labelSelector, labels),
    );
    return wouldHold ? { object: undefined, from: 'cache' } : undefined;
  }
  const usable = views.filter(
    ({ cache, object }) =>
      object &&
      isWhole(cache) &&
      cache.resource.version === resource.version &&
      cache.group.applied.managers.has(fieldManager),
  );
  const triggering = usable.find(
    ({ cache }) =>
      cache.sourceOf(target.namespace)?.health.state === 'synced' && triggersOnEveryChange(definition, cache, query),
  );
  if (triggering) return { object: triggering.object, from: 'triggering cache' };
  return usable[0] && { object: usable[0].object, from: 'cache' };
}

function triggersOnEveryChange(definition: Definition, cache: Cache, { owner, selfUid }: Query): boolean {
  if (owner?.byLabel) return definition.unfilteredByLabel.has(cache);
  const triggers = owner ? definition.children.has(cache) : Boolean(selfUid) && cache === definition.primary;
  return triggers && definition.unfiltered.has(cache);
}

/**
 * A consistent read, by the first way that works. A Role may allow `list` without `get`, or neither of them. Whoever
 * may apply may also patch, so if the read is `required`, the last way is an empty patch as a dry run.
 */
export async function readExisting(
  run: Run,
  query: WriteTarget & Pick<Query, 'options'>,
  required: boolean,
): Promise<Existing> {
  const { kube, definition, writer } = run;
  const { resource, target, options } = query;
  const name = `${qualifiedName(resource)} ${target.namespace}`;
  const read = async (signal: AbortSignal): Promise<KubeObject | undefined> => {
    const request = { signal, timeoutMs: options.timeoutMs, throttle: options.throttle };
    const once = { ...request, retry: false };
    if (cachesOf(run, query).length > 0) {
      const selection = { namespace: target.namespace, fieldSelector: withName(undefined, target.name) };
      const listed = await kube.list(resource, { ...selection, ...once }).catch(() => undefined);
      if (listed) return observed(listed.items[0]);
    }
    try {
      if (!definition.unreadableKinds.has(name)) return observed(await kube.get(resource, target, once));
    } catch (error) {
      if (error instanceof NotFoundError) return undefined;
      if (error instanceof ForbiddenError) definition.unreadableKinds.add(name);
    }
    if (!required) return undefined;
    return kube.patch(resource, target, {}, { ...request, dryRun: true }).catch((error) => {
      if (error instanceof NotFoundError) return undefined;
      throw error;
    });
  };
  // A skipped apply must leave the caches showing the object, as one that was sent would.
  const observed = async (object: KubeObject | undefined): Promise<KubeObject | undefined> => {
    if (object) await writer.observed(resource, object);
    return object;
  };
  return { object: await writer.scoped(options.signal, read), from: 'server' };
}

function cachesOf({ definition }: Run, { resource, target }: WriteTarget): Cache[] {
  return [...definition.caches].filter(
    (cache) => sameResource(cache.resource, resource) && cache.sourceOf(target.namespace),
  );
}
