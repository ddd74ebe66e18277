// Read your own writes: each write is followed until every cache of its resource has shown it.
import { keyOf, type ObjectName } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { qualifiedName, type Resource } from '../api/resource.ts';
import { compareVersions } from '../api/resource-version.ts';
import type { Kube } from '../client/client.ts';
import { withName } from '../client/paths.ts';
import { abortable, Scope } from '../core/abort.ts';
import { TimeoutError } from '../core/errors.ts';
import { matchesSelector } from '../labels/index.ts';
import { type Cache, covers, sameResource } from './caches.ts';
import { StaleCacheError } from './errors.ts';

/** A cache that calls itself synced and lacks a write for this long reads everything again. */
const RELIST_AFTER_MS = 10_000;

export type Write = { readonly resource: Resource; readonly target: ObjectName } & (
  | { readonly result: 'stored'; readonly object: KubeObject }
  | { readonly result: 'deleted'; readonly uid: string | undefined }
  /** No answer came. The name is empty if the server was to generate it. */
  | { readonly result: 'unknown' }
);

/** Whether a cache, holding this under the written name, has shown the write. */
type Shown = (cached: KubeObject | undefined) => boolean;

export class Ledger {
  readonly #kube: Kube;
  readonly #caches: () => readonly Cache[];
  /** By cache and key, the last write still to be shown. The promises never reject. */
  readonly #pending = new Map<Cache, Map<string, Promise<void>>>();

  constructor(kube: Kube, caches: () => readonly Cache[]) {
    this.#kube = kube;
    this.#caches = caches;
  }

  /** Resolves once every cache has shown the write. */
  record(write: Write): Promise<unknown> {
    const key = keyOf(write.target);
    const concerned = (cache: Cache): boolean =>
      sameResource(cache.resource, write.resource) && covers(cache, write.target.namespace);
    const follow = async (cache: Cache): Promise<void> => {
      const pending = this.#pending.get(cache) ?? new Map<string, Promise<void>>();
      // In order, or an object that was created and deleted would count as gone before it had come.
      const shown = this.#follow(cache, write, pending.get(key));
      this.#pending.set(cache, pending.set(key, shown));
      await shown;
      if (pending.get(key) === shown && pending.delete(key) && pending.size === 0) this.#pending.delete(cache);
    };
    return Promise.all(this.#caches().filter(concerned).map(follow));
  }

  /** Waits for the caches that `matters` picks to show every write so far, or rejects with a StaleCacheError. */
  async caughtUp(matters: (cache: Cache) => boolean, timeoutMs: number, signal: AbortSignal): Promise<void> {
    const behind = [...this.#pending].filter(([cache]) => matters(cache));
    if (behind.length === 0) return;
    const scope = new Scope(signal);
    scope.deadline(this.#kube.clock, timeoutMs, () => {
      const lags = behind.filter(([, pending]) => pending.size > 0).map(([cache, pending]) => lagOf(cache, pending));
      return new StaleCacheError(`not reconciled, after a wait of ${timeoutMs} ms: ${lags.join('; ')}`);
    });
    try {
      await abortable(Promise.all(behind.flatMap(([, pending]) => [...pending.values()])), scope.signal);
    } finally {
      scope.dispose();
    }
  }

  async #follow(cache: Cache, write: Write, earlier: Promise<void> | undefined): Promise<void> {
    if (earlier) await earlier;
    try {
      const shown = await this.#expectation(cache, write);
      if (shown) return await this.#await(cache, write.target, shown);
    } catch (err) {
      if (cache.stopped.aborted) return;
      this.#kube.logger.warn({ err, key: keyOf(write.target) }, 'cannot see a write in the cache; relisting');
    }
    // It rejects only when the cache stops.
    await cache.relist().catch(() => {});
  }

  async #await(cache: Cache, target: ObjectName, shown: Shown): Promise<void> {
    while (covers(cache, target.namespace) && !shown(cache.get(target))) {
      try {
        return void (await cache.waitFor(target, shown, { timeoutMs: RELIST_AFTER_MS }));
      } catch (error) {
        // A stale cache is already mending itself.
        const lost = cache.freshness.state === 'synced' && covers(cache, target.namespace) && !shown(cache.get(target));
        if (lost || !(error instanceof TimeoutError)) throw error;
      }
    }
  }

  /** A write outside a cache's selectors brings it no event, so its version alone cannot be waited for. */
  async #expectation(cache: Cache, write: Write): Promise<Shown | undefined> {
    const { labelSelector, fieldSelector } = cache.query;
    const { namespace, name } = write.target;
    const reached = (version: string): boolean => compareVersions(cache.resourceVersion(namespace) ?? '', version) >= 0;
    const present =
      ({ metadata: { resourceVersion } }: KubeObject): Shown =>
      (cached) =>
        cached?.metadata.resourceVersion === resourceVersion || reached(resourceVersion);
    const absent =
      (version: string): Shown =>
      (cached) =>
        !cached || reached(version);
    if (write.result === 'deleted') {
      const uid = write.uid ?? cache.get(write.target)?.metadata.uid;
      return (cached) => !cached || cached.metadata.uid !== uid;
    }
    if (write.result === 'stored') {
      const { labels, resourceVersion } = write.object.metadata;
      if (!matchesSelector(labelSelector, labels)) return absent(resourceVersion);
      if (!fieldSelector || reached(resourceVersion)) return present(write.object);
    }
    if (!name) return undefined;
    // Only the server knows what its field selectors mean, and what became of an unanswered write.
    const selection = { namespace, labelSelector, fieldSelector: withName(fieldSelector, name), limit: 1 };
    const now = await this.#kube.list(cache.resource, { ...selection, metadataOnly: true, signal: cache.stopped });
    return now.items[0] ? present(now.items[0]) : absent(now.resourceVersion);
  }
}

function lagOf(cache: Cache, pending: ReadonlyMap<string, unknown>): string {
  const [key] = pending.keys();
  const { reason } = cache.freshness;
  return `the cache of ${qualifiedName(cache.resource)} has not shown the write to ${key}${reason ? ` (${reason})` : ''}`;
}
