// The ways to read a full, consistent view. Each returns it staged, so half a list is never shown.
import type { KubeObject } from '../api/object.ts';
import { ConnectionError } from '../client/errors.ts';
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

/** Time is counted in timer ticks, so a blocked event loop adds one tick however long it lasts. */
const TICK_MS = 250;
/** For 5 s, nothing of the list has come. */
const STALL_TICKS = 20;
/** For a minute, only a few objects have come, each in one piece. Those are new objects, and not a slow link. */
const TRICKLE = { ticks: 240, objects: 600 };

/**
 * Reads a streaming list up to its closing bookmark. `rest` is what followed the bookmark in its batch.
 * Some servers send the objects and then their changes, with no closing bookmark between; it gives up on those.
 */
export async function streamed(
  store: Store<KubeObject>,
  batches: Batches,
  scope: Scope,
): Promise<Snapshot & { readonly rest: StreamEvent<KubeObject>[] }> {
  const stage = store.stage();
  await batches.next();
  /** The list is all additions, so any other event shows that it is over. */
  let isOver = false;
  let stalledTicks = 0;
  let trickle = { ticks: 0, objects: 0 };
  const stopChecks = every(systemClock, TICK_MS, () => {
    if (++stalledTicks < STALL_TICKS && ++trickle.ticks < TRICKLE.ticks) return;
    scope.abort(new UnfinishedStreamError('the streaming list did not finish'));
  });
  try {
    for (;;) {
      const { done, value: events } = await batches.next();
      if (done) throw new ConnectionError('the streaming list ended before its last object', true);
      if (!isOver) stalledTicks = 0;
      trickle.objects += events.length;
      if (events.length === 0 || trickle.objects >= TRICKLE.objects) trickle = { ticks: 0, objects: 0 };
      for (const [at, event] of events.entries()) {
        if (event.type !== 'ADDED') isOver = true;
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
  const read = async (options: ListOptions): ReturnType<typeof reader.page> => {
    await reader.pace(signal);
    return reader.page(
      { ...selection, ...options, signal, retry: false, throttle: false },
      () => (object) => stage.apply({ type: 'ADDED', object }),
    );
  };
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
  await reader.pace(signal);
  for (let next: string | undefined; ; ) {
    // A later page is the same snapshot on each attempt, so it can be retried without starting over.
    const isLater = next !== undefined;
    const options = { ...selection, limit: PAGE_SIZE, continue: next, signal, retry: isLater, throttle: isLater };
    const meta = await reader.page(options, () => take);
    next = meta.continue;
    if (!next) return { stage, resourceVersion: meta.resourceVersion };
  }
}
