// The garbage collector follows only owner references, so the controller itself removes the children that are owned by
// label. Each such child triggers its owner's key, at the first sync too, so no replica need have seen the owner go.

import { keyOf, nameOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { sameResource } from '../api/resource.ts';
import { removalOf } from '../cache/removal.ts';
import { ForbiddenError, NotFoundError } from '../client/errors.ts';
import { withName } from '../client/paths.ts';
import {
  BY_LABEL_OWNER,
  identityOf,
  isMarkedFor,
  keyOfLabelOwner,
  ownerClusterOf,
  ownerUidOf,
  UNKNOWN_CLUSTER,
} from './context/owner-label.ts';
import { type Child, deleteChildren } from './context/prune.ts';
import type { Run } from './context/run.ts';
import { type Definition, isRemote } from './definition.ts';
import type { TriggerSink, TriggerSource } from './source.ts';

/** Triggers the keys whose owner went without an event for the controller: outside its filter or its namespaces. */
export function orphanSource(definition: Definition): TriggerSource {
  const { primary, filter, labelCaches } = definition;
  return {
    start(sink: TriggerSink): () => void {
      const check = (key: string | undefined): void => {
        if (!key || suspectsOf(definition, key).length === 0) return;
        sink.note(key, { reason: { type: 'deleted', kind: primary.resource.kind, key } });
      };
      let checked = primary.namespaces;
      const checkNewNamespaces = (): void => {
        if (primary.freshness.state !== 'synced' || primary.namespaces === checked) return;
        checked = primary.namespaces;
        for (const { indexes } of labelCaches) {
          for (const identity of indexes.values(BY_LABEL_OWNER)) check(keyOfLabelOwner(primary.resource, identity));
        }
      };
      const stops = [primary.onFreshness(checkNewNamespaces), primary.rescopeListeners.add(checkNewNamespaces)];
      if (filter) stops.push(primary.subscribe({ onDelete: (object) => check(keyOf(object)) }));
      return () => {
        for (const stop of stops) stop();
      };
    },
  };
}

/** Deletes the children of this key's earlier objects. It returns a promise only if there seem to be some. */
export function collectOrphans(run: Run): Promise<void> | undefined {
  const suspects = suspectsOf(run.definition, run.key);
  return suspects.length > 0 ? collect(run, suspects) : undefined;
}

/** `collectOrphans`, for each other cluster that is in working order. The key runs again when another recovers. */
export function collectRemoteOrphans(run: Run): Promise<void>[] {
  return [...run.visits.links].flatMap((link) => {
    if (suspectsOf(link.definition, run.key).length === 0) return [];
    const visit = run.visits.visit(run, link.definition.cluster);
    if (!run.visits.isReady(link)) return [];
    return run.definition.cluster.identify(run.signal).then(() => visit.call(async () => collectOrphans(visit.run)));
  });
}

export function cachedUidOf({ primary }: Definition, key: string): string | undefined {
  return primary.peek(nameOf(key))?.metadata.uid;
}

/** The children that name this key as their owner, but not the object that the cache has for it. */
function suspectsOf(definition: Definition, key: string): Child[] {
  const { primary, labelCaches, ownsByLabel } = definition;
  if (!(ownsByLabel && primary.sourceOf(nameOf(key).namespace))) return [];
  const cachedUid = cachedUidOf(definition, key);
  const suspects = new Map<string, Child>();
  for (const { resource, indexes } of labelCaches) {
    for (const object of indexes.get(BY_LABEL_OWNER, identityOf(primary.resource, key))) {
      const { uid, deletionTimestamp } = object.metadata;
      if (deletionTimestamp || ownerUidOf(resource, object) === cachedUid) continue;
      if (isRemovable(definition, object)) suspects.set(uid, { resource, object });
    }
  }
  return [...suspects.values()];
}

/** A child in another cluster is removed only if both it and this process know which cluster its owner was in. */
function isRemovable(definition: Definition, child: KubeObject): boolean {
  const isUnknown =
    isRemote(definition) && [ownerClusterOf(child), definition.primaryCluster.id].includes(UNKNOWN_CLUSTER);
  return !isUnknown && isMarkedFor(definition, child);
}

/** The cache may be behind, or the owner may have left its selector, so only the server can say that it is gone. */
async function collect(run: Run, suspects: readonly Child[]): Promise<void> {
  const liveUid = await liveUidOf(run);
  const orphans = suspects.filter(({ resource, object }) => ownerUidOf(resource, object) !== liveUid);
  const errors = await deleteChildren(run, orphans);
  const used = [...run.definition.usedByLabel];
  for (const [{ resource, object }, error] of errors) {
    // A controller that only reads a kind may have no right to delete it, and then whoever made the child will.
    if (!(error instanceof ForbiddenError) || used.some((cache) => sameResource(cache.resource, resource))) throw error;
    run.logger.warn(
      { err: error },
      `${resource.kind} ${keyOf(object)} has lost its owner, and is left for another to delete`,
    );
  }
}

/** It is read by a list, which a controller is always allowed. A 404 then means that the resource is not served. */
async function liveUidOf({ key, signal, definition }: Run): Promise<string | undefined> {
  const { kube } = definition.primaryCluster;
  const { resource } = definition.primary;
  const { namespace, name } = nameOf(key);
  try {
    const { items } = await kube.list(resource, { namespace, fieldSelector: withName(undefined, name), signal });
    return items[0]?.metadata.uid;
  } catch (error) {
    if (error instanceof NotFoundError && (await removalOf(kube, resource, signal)) === 'deleted') return undefined;
    throw error;
  }
}
