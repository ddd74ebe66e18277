// The manager neither waits for an added cluster's caches at its start nor counts them in its readiness, so the keys wait.
import { qualifiedName } from '../../api/resource.ts';
import { type Blocker, openBlocker } from '../../cache/author.ts';
import type { Cache } from '../caches.ts';

/** All the keys that wait for a cache share one blocker. */
const blockers = new WeakMap<Cache, Blocker>();

/** Resolves once a cache that is syncing or stale has synced or stopped. */
export function untilSynced(cache: Cache, cluster: string): Blocker {
  const known = blockers.get(cache);
  if (known) return known;
  const blocker = openBlocker(() => {
    const { state, reason } = cache.freshness;
    const subject = `the cache of ${qualifiedName(cache.resource)} in the cluster ${JSON.stringify(cluster)}`;
    return `${subject} is ${state}${reason ? ` (${reason})` : ''}`;
  });
  const unlisten = cache.onFreshness(({ state }) => {
    if (state !== 'synced' && state !== 'stopped') return;
    blockers.delete(cache);
    unlisten();
    blocker.end();
  });
  blockers.set(cache, blocker);
  return blocker;
}

/** `starting` is a first list that is under way and has not failed, of which it is too early to say either. */
export type Health = 'ready' | 'starting' | 'down';

export function healthOf(caches: Iterable<Cache>): Health {
  let health: Health = 'ready';
  for (const { freshness } of caches) {
    if (freshness.state === 'stale' || (freshness.state === 'syncing' && freshness.error)) return 'down';
    if (freshness.state === 'syncing') health = 'starting';
  }
  return health;
}
