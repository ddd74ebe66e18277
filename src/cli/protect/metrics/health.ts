// Gauges that every component may report about its own view, under the label `component`.
import { qualifiedName } from '../../../api/resource.ts';
import type { CacheState } from '../../../protect/index.ts';
import { MAX_CELLS, type Metrics, type Sample } from './registry.ts';

export function sampleCaches(
  metrics: Metrics,
  component: string,
  owner: { readonly caches: readonly CacheState[] },
): void {
  const gauge = (name: string, help: string, read: (stale: CacheState['freshness']) => number): void =>
    metrics.sampled(name, help, ['component', 'resource'], () =>
      owner.caches.map(({ resource, freshness }) => [
        { component, resource: qualifiedName(resource) },
        freshness.state === 'synced' ? 0 : read(freshness),
      ]),
    );
  gauge('kinform_cache_stale', '1 while the cache is unsynced or stale.', () => 1);
  gauge('kinform_cache_stale_seconds', 'How long the cache has been unsynced or stale.', ({ since }) =>
    Math.max(0, (Date.now() - since.getTime()) / 1000),
  );
}

/** `count` returns undefined where the component has no view, as on a standby. */
export function sampleInvalid(metrics: Metrics, component: string, count: () => number | undefined): void {
  metrics.sampled('kinform_protect_invalid_protectors', 'Protectors with an invalid selector.', ['component'], () => {
    const value = count();
    return value === undefined ? [] : [[{ component }, value]];
  });
}

/** Past the cap, silent cells come first. */
export function sampleCells(metrics: Metrics, component: string, isSilent: () => ReadonlyMap<string, boolean>): void {
  metrics.sampled(
    'kinform_protect_cell_alive',
    "1 while the cell's aggregator shows that it is alive.",
    ['component', 'cell'],
    () =>
      [...isSilent()]
        .map(([cell, silent]): Sample => [{ component, cell }, Number(!silent)])
        .sort(([, a], [, b]) => a - b)
        .slice(0, MAX_CELLS),
  );
}
