import type { Informer, KubeObject } from '../index.ts';

/** One of a component's caches, and whether it is current. */
export type CacheState = Pick<Informer<KubeObject>, 'resource' | 'freshness'>;

export function statesOf(caches: readonly (CacheState | undefined)[]): CacheState[] {
  return caches.flatMap((cache) => (cache ? [{ resource: cache.resource, freshness: cache.freshness }] : []));
}
