// The garbage collector follows only owner references, so the controller itself removes the children that are owned by
// label. Each such child triggers its owner's key, at the first sync too, so no replica need have seen the owner go.
import { nameOf } from '../api/key.ts';
import { removalOf } from '../cache/removal.ts';
import { NotFoundError } from '../client/errors.ts';
import { withName } from '../client/paths.ts';
import { BY_LABEL_OWNER, identityOf, ownerUidOf } from './context/owner-label.ts';
import { type Child, deleteChildren } from './context/prune.ts';
import type { Run } from './context/run.ts';

/** Deletes the children of this key's earlier objects. It returns a promise only if there seem to be some. */
export function collectOrphans(run: Run): Promise<void> | undefined {
  const { primary, labelCaches, ownsByLabel } = run.definition;
  const name = nameOf(run.key);
  const source = ownsByLabel ? primary.sourceOf(name.namespace) : undefined;
  if (!source) return undefined;
  const identity = identityOf(primary.resource, run.key);
  const cachedUid = source.store.get(name)?.metadata.uid;
  const suspects = new Map<string, Child>();
  for (const { resource, indexes } of labelCaches) {
    for (const object of indexes.get(BY_LABEL_OWNER, identity)) {
      const { uid, deletionTimestamp } = object.metadata;
      if (!deletionTimestamp && ownerUidOf(resource, object) !== cachedUid) suspects.set(uid, { resource, object });
    }
  }
  return suspects.size > 0 ? collect(run, [...suspects.values()]) : undefined;
}

/** The cache may be behind, or the owner may have left its selector, so only the server can say that it is gone. */
async function collect(run: Run, suspects: readonly Child[]): Promise<void> {
  const liveUid = await liveUidOf(run);
  await deleteChildren(
    run,
    suspects.filter(({ resource, object }) => ownerUidOf(resource, object) !== liveUid),
  );
}

/** It is read by a list, which a controller is always allowed. A 404 then means that the resource is not served. */
async function liveUidOf({ kube, key, signal, definition }: Run): Promise<string | undefined> {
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
