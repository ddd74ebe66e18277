import type { ObjectMeta } from '../api/generated/meta.ts';
import type { SharedInformer } from '../cache/informer.ts';
import { matchesFields } from '../client/field-selector.ts';
import { UsageError } from '../core/errors.ts';
import { matchesSelector } from '../labels/index.ts';

export type Cache = SharedInformer;

export function covers({ namespaces }: Cache, namespace: string | undefined): boolean {
  return namespaces === undefined || namespaces.includes(namespace ?? '');
}

/** Whether the cache holds objects as the server has them. */
export function isWhole({ query: { shape, transform } }: Cache): boolean {
  return !(shape.select || shape.metadataOnly || transform);
}

/** Whether the cache's namespaces and selectors take in this state of an object. Undefined if only the server can say. */
export function selects(cache: Cache, object: { readonly metadata: ObjectMeta }): boolean | undefined {
  const { labelSelector, fieldSelector } = cache.query;
  const { namespace, labels } = object.metadata;
  const labelled = !labelSelector || matchesSelector(labelSelector, labels);
  return covers(cache, namespace) && labelled && matchesFields(fieldSelector, object);
}

/**
 * Whether children are looked for in one of a resource's `caches`. A tracked cache counts only in a namespace that no
 * cache given to `owns` watches, since the selector of such a cache may set this controller's children apart.
 */
export function holdsChildrenIn(
  namespace: string | undefined,
  cache: Cache,
  caches: readonly Cache[],
  givenToOwns: ReadonlySet<Cache>,
): boolean {
  return givenToOwns.has(cache) || !caches.some((other) => givenToOwns.has(other) && covers(other, namespace));
}

/** `select` is known now, and is refused. What a transform will drop is not, so the cache puts these fields back. */
export function requireMetadata(cache: Cache, user: string, fields: readonly string[]): void {
  const lacking = fields.find((field) => !cache.keepsMetadata(field));
  if (lacking) throw new UsageError(`${user} needs metadata.${lacking}; add it to the informer's select`);
  for (const field of fields) cache.group.keptMetadata.add(field);
}
