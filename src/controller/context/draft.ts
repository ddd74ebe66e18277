import { qualifiedName, type Resource, sameResource } from '../../api/resource.ts';
import { UsageError } from '../../core/errors.ts';
import { ObsoleteError } from '../errors.ts';
import { isShedding, type Owner, ownedBy } from './ownership.ts';
import { type Body, type Run, targetOf } from './run.ts';

/** `object` with its namespace and its owner filled in. */
export function draftOf(run: Run, owner: Owner | undefined, resource: Resource, object: Body): Required<Body> {
  if (!object?.metadata) throw new UsageError('the object has no metadata');
  const { namespace } = targetOf(run, resource, { name: '', ...object.metadata });
  const metadata = { ...object.metadata, namespace };
  if (!owner) return { ...object, metadata };
  // A cleanup may still need a child of its own, such as a Job.
  if (isShedding(owner.object) && run.definition.finalizers.size === 0) {
    throw new ObsoleteError(`${owner.resource.kind} ${run.key} is being deleted`);
  }
  const draft = { ...object, metadata: ownedBy(owner, metadata) };
  warnIfUnwatched(run, resource);
  return draft;
}

function warnIfUnwatched({ definition: { watched, unwatchedKinds }, logger }: Run, resource: Resource): void {
  const name = qualifiedName(resource);
  if (unwatchedKinds.has(name) || [...watched].some((cache) => sameResource(cache.resource, resource))) return;
  unwatchedKinds.add(name);
  logger.warn(
    { resource: name },
    `a ${resource.kind} is written as a child, but a change to it will not run its owner; add .owns(${resource.kind})`,
  );
}
