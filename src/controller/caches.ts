import type { SharedInformer } from '../cache/informer.ts';

export type Cache = SharedInformer;

export function covers({ namespaces }: Cache, namespace: string | undefined): boolean {
  return namespaces === undefined || namespaces.includes(namespace ?? '');
}

/** Whether the cache holds objects as the server has them. */
export function isWhole({ query: { shape, transform } }: Cache): boolean {
  return !(shape.select || shape.metadataOnly || transform);
}
