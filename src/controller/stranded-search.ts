// An object that left a controller's selector while no process led is in no cache, so each term looks for such objects.
import { keyOf } from '../api/key.ts';
import { qualifiedName } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { identityTerms } from '../client/field-selector.ts';
import { PAGE_SIZE } from '../client/reader.ts';
import type { Logger } from '../core/logger.ts';
import { WorkQueue } from '../queue/work-queue.ts';
import type { Definition } from './definition.ts';
import { canLeave, type Departures } from './departures.ts';

/** The queue's key for a search of all namespaces. */
const EVERYWHERE = '';
const SHAPE = { metadataOnly: true, select: ['metadata.finalizers', 'metadata.deletionTimestamp'] };
const MAX_NAMED = 5;

export interface SearchSetup {
  readonly kube: Kube;
  readonly logger: Logger;
  readonly departures: Departures;
  readonly found: (key: string) => void;
}

/** Searches each watched namespace once, those added later too, and resolves once `signal` has aborted. */
export async function searchStranded(definition: Definition, setup: SearchSetup, signal: AbortSignal): Promise<void> {
  const { primary, finalizers } = definition;
  if (finalizers.size === 0 || !canLeave(primary)) return;
  const queue = new WorkQueue({ clock: setup.kube.clock, backoff: { baseMs: 1000, maxMs: 300_000 } });
  let searched: readonly string[] = [];
  const addNew = (): void => {
    const namespaces = primary.namespaces ?? [EVERYWHERE];
    if (namespaces === searched) return;
    const earlier = new Set(searched);
    for (const namespace of namespaces) if (!earlier.has(namespace)) queue.add(namespace);
    searched = namespaces;
  };
  const unlisten = primary.onFreshness(addNew);
  addNew();
  await queue.process((namespace) => search(definition, setup, namespace || undefined, signal), {
    concurrency: 4,
    signal,
    onError: (err, namespace) => {
      if (!signal.aborted) setup.logger.warn({ err, namespace }, 'cannot look for objects that have left the selector');
    },
  });
  unlisten();
  queue.shutdown();
}

async function search(
  { primary, finalizers }: Definition,
  { kube, logger, departures, found }: SearchSetup,
  namespace: string | undefined,
  signal: AbortSignal,
): Promise<void> {
  if (namespace && !primary.sourceOf(namespace)) return;
  const reader = kube.reader(primary.resource, SHAPE);
  const request = { namespace, fieldSelector: identityTerms(primary.query.fieldSelector), limit: PAGE_SIZE, signal };
  const idle: string[] = [];
  let next: string | undefined;
  do {
    const page = await reader.list({ ...request, continue: next });
    for (const object of page.items) {
      const { metadata } = object;
      const cached = primary.sourceOf(metadata.namespace)?.store.get(metadata);
      if (cached || !metadata.finalizers?.some((name) => finalizers.has(name))) continue;
      if (departures.seenOutside(object)) found(keyOf(object));
      else idle.push(keyOf(object));
    }
    next = page.continue;
  } while (next);
  if (idle.length === 0) return;
  logger.warn(
    { resource: qualifiedName(primary.resource), count: idle.length, examples: idle.slice(0, MAX_NAMED) },
    "objects outside the controller's selector have its finalizer, and their deletion will wait for whoever removes it",
  );
}
