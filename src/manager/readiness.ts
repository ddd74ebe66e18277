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

/** One line for each of the user's checks that does not return true. A throw counts as false. */
export function failingChecks(checks: ReadonlyMap<string, () => boolean>): string[] {
  return [...checks].flatMap(([name, check]) => {
    try {
      if (check() === true) return [];
    } catch {}
    return `the check ${JSON.stringify(name)} fails`;
  });
}
