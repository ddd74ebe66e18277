// An object that left a controller's selector while no process led is in no cache, so each term looks for such objects.

import { keyOf } from '../api/key.ts';
import { qualifiedName } from '../api/resource.ts';
import { identityTerms } from '../client/field-selector.ts';
import { PAGE_SIZE } from '../client/reader.ts';
import { WorkQueue } from '../queue/work-queue.ts';
import type { Definition } from './definition.ts';
import { canLeave } from './departures.ts';
import type { TriggerSink, TriggerSource } from './source.ts';

/** The queue's key for a search of all namespaces. */
const EVERYWHERE = '';
const SHAPE = { metadataOnly: true, select: ['metadata.finalizers', 'metadata.deletionTimestamp'] };
const MAX_NAMED = 5;

/** Searches each watched namespace once, those added later too, and again when this process gains keys. */
export function strandedSource(definition: Definition): TriggerSource {
  return {
    start(sink: TriggerSink): () => void {
      const stop = new AbortController();
      if (canLeave(definition.primary)) void searchAll(definition, sink, stop.signal);
      return () => stop.abort();
    },
  };
}

async function searchAll(definition: Definition, sink: TriggerSink, signal: AbortSignal): Promise<void> {
  const { primary } = definition;
  const queue = new WorkQueue({ clock: sink.kube.clock, backoff: { baseMs: 1000, maxMs: 300_000 } });
  let searched: readonly string[] = [];
  const addNew = (): void => {
    const namespaces = primary.namespaces ?? [EVERYWHERE];
    if (namespaces === searched) return;
    const earlier = new Set(searched);
    for (const namespace of namespaces) if (!earlier.has(namespace)) queue.add(namespace);
    searched = namespaces;
  };
  const searchAgain = (): void => {
    searched = [];
    addNew();
  };
  const stops = [primary.onFreshness(addNew), sink.onGain(searchAgain)];
  addNew();
  await queue.process((namespace) => search(definition, sink, namespace || undefined, signal), {
    concurrency: 4,
    signal,
    onError: (err, namespace) => {
      if (!signal.aborted) sink.logger.warn({ err, namespace }, 'cannot look for objects that have left the selector');
    },
  });
  for (const stop of stops) stop();
  queue.shutdown();
}

async function search(
  { primary, finalizers }: Definition,
  { kube, logger, departures, note }: TriggerSink,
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
      if (primary.peek(metadata) || !metadata.finalizers?.some((name) => finalizers.has(name))) continue;
      const key = keyOf(object);
      if (!departures.seenOutside(object)) idle.push(key);
      else note(key, { priority: 'low', reason: { type: 'initial', kind: primary.resource.kind, key } });
    }
    next = page.continue;
  } while (next);
  if (idle.length === 0) return;
  logger.warn(
    { resource: qualifiedName(primary.resource), count: idle.length, examples: idle.slice(0, MAX_NAMED) },
    "objects outside the controller's selector have its finalizer, and their deletion will wait for whoever removes it",
  );
}
