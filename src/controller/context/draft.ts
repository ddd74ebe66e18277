import { keyOf } from '../../api/key.ts';
import { qualifiedName, type Resource, sameResource } from '../../api/resource.ts';
import { UsageError } from '../../core/errors.ts';
import { holdsChildrenIn, selects } from '../caches.ts';
import { declareOnFirstUse, isRemote } from '../definition.ts';
import { ObsoleteError } from '../errors.ts';
import { LABEL_FIELDS, labelledFor } from './owner-label.ts';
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
  if (owner.byLabel)
    return watchedByLabel(run, resource, { ...object, metadata: labelledFor(owner, resource, metadata) });
  const draft = { ...object, metadata: ownedBy(owner, metadata) };
  warnIfUnwatched(run, resource, draft);
  return draft;
}

/** The garbage collector knows nothing of such a child, so one that the controller cannot see would never be removed. */
function watchedByLabel({ definition, logger }: Run, resource: Resource, child: Required<Body>): Required<Body> {
  declareOnFirstUse(definition, resource);
  const caches = [...definition.labelCaches].filter((cache) => sameResource(cache.resource, resource));
  const { namespace } = child.metadata;
  const holding = caches.filter((cache) => holdsChildrenIn(namespace, cache, caches, definition.children));
  if (holding.some((cache) => selects(cache, child))) {
    for (const cache of holding) definition.usedByLabel.add(cache);
    definition.ownsByLabel = true;
    return child;
  }
  const { kind } = resource;
  const remedy =
    caches.length > 0
      ? leftOut(resource)
      : `declare .owns(${kind}) or .tracks(${kind}), with no transform and no select that drops ${LABEL_FIELDS.join(', ')}`;
  const key = keyOf({ name: '', ...child.metadata });
  if (!isRemote(definition))
    throw new UsageError(`cannot own ${kind} ${key} by label, since nothing would remove it with its owner: ${remedy}`);
  // In another cluster this is the default, and the marks still keep an apply from overwriting another's object.
  const name = qualifiedName(resource);
  if (!definition.unwatchedKinds.has(name)) {
    const fields = { resource: name, cluster: definition.cluster.name };
    logger.warn(fields, `a ${kind} is written as a child, but nothing will remove it with its owner; ${remedy}`);
  }
  definition.unwatchedKinds.add(name);
  return child;
}

function warnIfUnwatched({ definition, logger }: Run, resource: Resource, child: Required<Body>): void {
  const name = qualifiedName(resource);
  if (definition.unwatchedKinds.has(name)) return;
  const caches = [...definition.watched].filter((cache) => sameResource(cache.resource, resource));
  if (caches.some((cache) => selects(cache, child) !== false)) return;
  definition.unwatchedKinds.add(name);
  const remedy = caches.length > 0 ? leftOut(resource) : `add .owns(${resource.kind})`;
  logger.warn(
    { resource: name },
    `a ${resource.kind} is written as a child, but a change to it will not run its owner; ${remedy}`,
  );
}

function leftOut(resource: Resource): string {
  return `the namespaces or selectors of this controller's cache of ${qualifiedName(resource)} may leave it out`;
}
