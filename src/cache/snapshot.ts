// The ways to read a full, consistent view. Each returns it staged, so half a list is never shown.
import type { KubeObject } from '../api/object.ts';
import type { ListOptions, Selection } from '../client/options.ts';
import { PAGE_SIZE, type Reader, type StreamEvent } from '../client/reader.ts';
import type { Scope } from '../core/abort.ts';
import { every, systemClock } from '../core/clock.ts';
import type { Stage, Store } from './store.ts';
import { UnfinishedStreamError } from './transitions.ts';

export interface Feed {
  readonly reader: Reader<KubeObject>;
  readonly selection: Selection;
  readonly store: Store<KubeObject>;
}

export interface Snapshot {
  readonly stage: Stage;
  readonly resourceVersion: string;
}

export type Batches = AsyncGenerator<StreamEvent<KubeObject>[], void>;

/** Some servers send the objects and no closing bookmark. A list brings more in this time than live changes do. */
const STALL = { ms: 5000, objects: 50 };

/** Reads a streaming list up to its closing bookmark. `rest` is what followed the bookmark in its batch. */
export async function streamed(
  store: Store<KubeObject>,
  batches: Batches,
  scope: Scope,
): Promise<Snapshot & { readonly rest: StreamEvent<KubeObject>[] }> {
  const unfinished = (): Error => new UnfinishedStreamError('the streaming list did not finish');
  const stage = store.stage();
  await batches.next();
  let added = 0;
  const stopChecks = every(systemClock, STALL.ms, () => {
    if (added < STALL.objects) scope.abort(unfinished());
    added = 0;
  });
  try {
    for (;;) {
      const { done, value: events } = await batches.next();
      if (done) throw unfinished();
      for (const [at, event] of events.entries()) {
        if (event.type === 'ADDED') added++;
        if (event.type !== 'BOOKMARK') stage.apply(event);
        else if (event.initialEventsEnd)
          return { stage, resourceVersion: event.resourceVersion, rest: events.slice(at + 1) };
      }
    }
  } finally {
    stopChecks();
  }
}

/**
 * Learns the newest version with a consistent read of one object, then takes the rest from the server's cache,
 * no older than that. It is as fresh as a consistent list, and spares etcd.
 */
export async function listed({ reader, selection, store }: Feed, signal: AbortSignal): Promise<Snapshot> {
  let stage = store.stage();
  const read = (options: ListOptions): ReturnType<typeof reader.page> =>
    reader.page(
      { ...selection, ...options, signal, retry: false },
      () => (object) => stage.apply({ type: 'ADDED', object }),
    );
  let meta = await read({ limit: 1 });
  if (meta.continue) {
    stage = store.stage();
    meta = await read({ resourceVersion: meta.resourceVersion, resourceVersionMatch: 'NotOlderThan' });
  }
  return { stage, resourceVersion: meta.resourceVersion };
}

/** An expired continue token fails the whole read: the replacement that the server offers would mix two views. */
export async function paginated({ reader, selection, store }: Feed, signal: AbortSignal): Promise<Snapshot> {
  const stage = store.stage();
  const take = (object: KubeObject): void => stage.apply({ type: 'ADDED', object });
  for (let next: string | undefined; ; ) {
    // A later page is the same snapshot on each attempt, so it can be retried without starting over.
    const options = { ...selection, limit: PAGE_SIZE, continue: next, signal, retry: next !== undefined };
    const meta = await reader.page(options, () => take);
    next = meta.continue;
    if (!next) return { stage, resourceVersion: meta.resourceVersion };
  }
}
