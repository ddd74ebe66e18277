import { qualifiedName } from '../api/resource.ts';
import type { Cache } from '../controller/caches.ts';

/** One line for each cache that is unsynced or too stale. Probes need no credentials, so it leaves the cause out. */
export function cacheProblems(caches: readonly Cache[], maxStaleMs: number): string[] {
  return caches.flatMap((cache) => {
    const { state } = cache.freshness;
    const fine = state === 'synced' || (state === 'stale' && cache.staleMs < maxStaleMs);
    return fine ? [] : `the cache of ${qualifiedName(cache.resource)} is ${state}`;
  });
}
