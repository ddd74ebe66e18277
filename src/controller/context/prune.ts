import type { KubeObject } from '../../api/object.ts';
import { qualifiedName, type Resource } from '../../api/resource.ts';
import { retryOnConflict } from '../../client/retry-on-conflict.ts';
import { KinformError, toError } from '../../core/errors.ts';
import { inParallel } from '../../core/parallel.ts';
import { ObsoleteError } from '../errors.ts';
import type { Watchable } from '../types.ts';
import { VERSIONED_ATTEMPTS } from './apply.ts';
import { readExisting } from './existing.ts';
import { ownerUidOf } from './owner-label.ts';
import { owned, resourceOf } from './reads.ts';
import type { Run } from './run.ts';
import { remove } from './writes.ts';

const DELETING_AT_ONCE = 8;

export interface Child {
  readonly resource: Resource;
  readonly object: KubeObject;
}

export async function prune(run: Run, owner: KubeObject, source: Watchable<KubeObject>): Promise<void> {
  const { wanted } = run;
  const resource = resourceOf(source);
  await wanted.settled();
  // A failure may have kept the reconciler from applying children that it wants.
  if (wanted.failure) {
    const cause = wanted.failure.error;
    if (cause instanceof ObsoleteError) throw cause;
    const message = `cannot prune ${qualifiedName(resource)} in a run where a write of a child failed`;
    throw new KinformError(`${message}: ${toError(cause).message}`, { cause });
  }
  const unwanted = owned(run, owner, source).filter((object) => !wanted.has(resource, object));
  const [failure] = await deleteChildren(
    run,
    unwanted.map((object) => ({ resource, object })),
  );
  if (failure) throw failure[1];
}

/** Tries every child, and returns the errors of those that stay. */
export async function deleteChildren(run: Run, children: readonly Child[]): Promise<Map<Child, unknown>> {
  const errors = new Map<Child, unknown>();
  await inParallel(children, DELETING_AT_ONCE, (child) =>
    deleteChild(run, child).catch((error) => errors.set(child, error)),
  );
  return errors;
}

/**
 * The deletion names the version in which the child was seen with its owner. If that has changed, the child is read
 * again, and is left alone if it is a successor, or has been released or given to another.
 */
async function deleteChild(run: Run, { resource, object: cached }: Child): Promise<void> {
  const { uid, namespace, name } = cached.metadata;
  const target = { namespace, name };
  await retryOnConflict(async (attempt) => {
    const child = attempt === 0 ? cached : (await readExisting(run, { resource, target, options: {} }, true)).object;
    if (child?.metadata.uid !== uid || child.metadata.deletionTimestamp) return;
    if (ownerUidOf(resource, child) !== ownerUidOf(resource, cached)) return;
    const resourceVersion = attempt < VERSIONED_ATTEMPTS ? child.metadata.resourceVersion : undefined;
    await remove(run, resource, target, { preconditions: { uid, resourceVersion } });
  }, run);
}
