import { qualifiedName } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { PAGE_SIZE } from '../client/reader.ts';
import { sleep } from '../core/abort.ts';
import { systemClock } from '../core/clock.ts';
import type { Source } from './sources.ts';

const TIMEOUT_MS = 15_000;
/** A busy resource changes while it is being compared, but its watch soon passes the list's version. */
const WATCH_GRACE_MS = 250;

/**
 * Resolves once a source is at least as new as this call, and rejects only if it stops first. The watch of a quiet
 * resource cannot prove that, so its objects' versions are compared with the server's, and it relists only if they differ.
 */
export async function catchUp(kube: Kube, source: Source): Promise<void> {
  try {
    await source.reader.pace(source.stopped);
    const { state, absent } = source.health;
    if (state === 'synced' && !absent && (await isCurrent(kube, source))) return;
  } catch (err) {
    source.stopped.throwIfAborted();
    kube.logger.debug({ err, resource: qualifiedName(source.query.resource) }, 'cannot compare a cache; relisting');
  }
  await source.relist();
}

async function isCurrent(kube: Kube, { query, selection, store, watcher, stopped }: Source): Promise<boolean> {
  const request = { ...selection, signal: stopped, timeoutMs: TIMEOUT_MS, throttle: false, retry: false };
  const reader = kube.reader(query.resource, { metadataOnly: true, select: [] });
  const before = store.resourceVersion;
  let count = 0;
  for (let next: string | undefined; ; ) {
    const page = await reader.list({ ...request, limit: PAGE_SIZE, continue: next });
    if (store.hasReached(page.resourceVersion)) return true;
    const isHeld = ({ metadata }: (typeof page.items)[number]): boolean =>
      store.table.get(metadata)?.metadata.resourceVersion === metadata.resourceVersion;
    // Earlier pages were compared with the store as it was, so it must not have moved since.
    const agrees = page.items.every(isHeld) && (!next || store.resourceVersion === before);
    count += page.items.length;
    next = page.continue;
    if (agrees && next) continue;
    // The watch goes on from the list's version, or it could still bring an object that came and went before it.
    if (agrees && count === store.table.size && watcher.resumeFrom(page.resourceVersion)) return true;
    await sleep(systemClock, WATCH_GRACE_MS, stopped);
    return store.hasReached(page.resourceVersion);
  }
}
