import { qualifiedName } from '../api/resource.ts';
import type { Cache } from '../controller/caches.ts';

/** How long the cache has been stale; 0 if it is not. */
export function staleMs({ freshness: { state, since } }: Cache, wallMs: number): number {
  return state === 'stale' ? Math.max(0, wallMs - since.getTime()) : 0;
}

/** One line for each cache that is unsynced or too stale. Probes need no credentials, so it leaves the cause out. */
export function cacheProblems(caches: readonly Cache[], maxStaleMs: number, wallMs: number): string[] {
  return caches.flatMap((cache) => {
    const { state } = cache.freshness;
    const fine = state === 'synced' || (state === 'stale' && staleMs(cache, wallMs) < maxStaleMs);
    return fine ? [] : `the cache of ${qualifiedName(cache.resource)} is ${state}`;
  });
}
