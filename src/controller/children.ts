// Sets a cache up to find an object's children, and to run their owner when they change.
import type { KubeObject } from '../api/object.ts';
import { type Cache, requireMetadata } from './caches.ts';
import {
  BY_LABEL_OWNER,
  isMarkedFor,
  keyOfLabelOwner,
  LABEL_FIELDS,
  labelOwnerOf,
  ownerUidOf,
} from './context/owner-label.ts';
import { BY_CONTROLLER, controllerUidOf, ownerKeys } from './context/ownership.ts';
import { type Definition, isRemote } from './definition.ts';
import { informerSource } from './informer-source.ts';
import { cachedUidOf, orphanSource } from './label-collector.ts';
import type { Predicate } from './predicates.ts';

type KeysOf = (child: KubeObject) => string[];

/** Several controllers may share an informer. */
const indexedByLabel = new WeakSet<Cache>();

/** For `owns`: the children by reference and by label. */
export function watchChildren(definition: Definition, cache: Cache, when: Predicate | undefined): void {
  requireMetadata(cache, 'owns', ['ownerReferences']);
  definition.children.add(cache.addIndex(BY_CONTROLLER, controllerUidOf));
  definition.watched.add(cache);
  if (!when) definition.unfiltered.add(cache);
  const byLabel = labelOwnerKeys(definition, cache, when);
  if (byLabel) definition.usedByLabel.add(cache);
  // An owner reference in another cluster names an object of that cluster.
  const byReference: KeysOf = isRemote(definition)
    ? () => []
    : (child) => ownerKeys(definition.primary.resource, child);
  const keysOf: KeysOf = (child) => [...byReference(child), ...(byLabel?.(child) ?? [])];
  definition.sources.push(informerSource({ cache, when, keysOf }));
}

/** For `tracks`: the children by label alone. Until the controller shows that it has any, only orphans run a key. */
export function watchLabelChildren(definition: Definition, cache: Cache, when: Predicate | undefined): void {
  const ownerKeysOf = labelOwnerKeys(definition, cache, when);
  if (!ownerKeysOf) return;
  const keysOf: KeysOf = (child) =>
    ownerKeysOf(child).filter(
      (key) => definition.usedByLabel.has(cache) || ownerUidOf(cache.resource, child) !== cachedUidOf(definition, key),
    );
  // Most objects of a tracked cache are no children, and the user's predicate is not to be asked about those.
  const isChild = (object: KubeObject): boolean => keysOf(object).length > 0;
  const wanted: Predicate | undefined =
    when && ((before, after) => [before, after].some(isChild) && when(before, after));
  definition.sources.push(informerSource({ cache, when: wanted, keysOf }));
}

/** Undefined for a cache that may drop the marks of such a child. */
function labelOwnerKeys(definition: Definition, cache: Cache, when: Predicate | undefined): KeysOf | undefined {
  const { resource, query } = cache;
  if (query.transform || !LABEL_FIELDS.every((field) => cache.keepsMetadata(field))) return undefined;
  if (!indexedByLabel.has(cache)) {
    indexedByLabel.add(cache.addIndex(BY_LABEL_OWNER, (child) => labelOwnerOf(resource, child)?.identity));
  }
  if (definition.labelCaches.size === 0) definition.sources.push(orphanSource(definition));
  definition.labelCaches.add(cache);
  if (!when) definition.unfilteredByLabel.add(cache);
  return (child) => {
    const key = keyOfLabelOwner(definition.primary.resource, labelOwnerOf(resource, child)?.identity);
    if (!key || !isMarkedFor(definition, child)) return [];
    definition.ownsByLabel = true;
    return [key];
  };
}
