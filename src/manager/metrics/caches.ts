import { qualifiedName } from '../../api/resource.ts';
import type { Cache } from '../../controller/caches.ts';
import { clusterLabel, type Sample, type Sampler, type SharedRegistry } from './shared-registry.ts';

const LABELS = ['resource', 'cluster'];

/**
 * Adds the metrics of each cached resource. Several informers of a resource may hold the same objects, in one manager
 * or in several, so a resource reports its largest value and not a sum.
 */
export function defineCacheMetrics(shared: SharedRegistry): void {
  const gauge = (name: string, help: string, read: (cache: Cache) => number): void =>
    shared.gauge(name, help, LABELS, Math.max, eachCache(read));
  gauge('kinform_cache_objects', 'Objects in the cache.', (cache) => cache.size);
  gauge('kinform_cache_stale', '1 while the cache is unsynced or stale.', (cache) =>
    Number(cache.freshness.state !== 'synced'),
  );
  gauge('kinform_cache_stale_seconds', 'How long the cache has been stale.', (cache) => cache.staleMs / 1000);
  for (const count of ['reconnects', 'relists'] as const) {
    const sampler = eachCache((cache) => cache.freshness[count]);
    shared.sampledCounter(`kinform_cache_${count}_total`, `The cache's ${count}.`, LABELS, Math.max, sampler);
  }
}

function eachCache(read: (cache: Cache) => number): Sampler {
  return ({ clusters }) =>
    clusters.all.flatMap((cluster) =>
      cluster.caches.map(
        (cache): Sample => [{ resource: qualifiedName(cache.resource), ...clusterLabel(cluster) }, read(cache)],
      ),
    );
}
