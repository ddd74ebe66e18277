// What a controller needs to know about an informer.
import type { ResourceDefinition } from '../api/resource.ts';
import type { SharedInformer } from '../cache/informer.ts';

export type Cache = SharedInformer;

/** Versions of one resource are views of the same stored objects. */
export function sameResource(a: ResourceDefinition, b: ResourceDefinition): boolean {
  return a.group === b.group && a.plural === b.plural;
}

export function covers({ namespaces }: Cache, namespace: string | undefined): boolean {
  return namespaces === undefined || namespaces.includes(namespace ?? '');
}

/** Whether the cache holds objects as the server has them. */
export function isWhole({ query: { shape, transform } }: Cache): boolean {
  return !(shape.select || shape.metadataOnly || transform);
}
