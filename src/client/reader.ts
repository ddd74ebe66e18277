import type { KubeObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import { abortable, onAbort, Scope } from '../core/abort.ts';
import { jitter } from '../core/backoff.ts';
import { every, systemClock } from '../core/clock.ts';
import { deepFreeze } from '../core/freeze.ts';
import { asLostConnection, contentTypeOf, cutShort } from './body.ts';
import { type AppliedFields, rememberUnshared } from './codec/applied-fields.ts';
import {
  type Codec,
  type Encoding,
  type Held,
  type ListMeta,
  type Shape,
  UnknownFieldError,
  type WireEvent,
} from './codec/codec.ts';
import { createCodec } from './codec/create.ts';
import { keepsManagedFields, project, selectionOf } from './codec/selection.ts';
import { apiError, ConnectionError } from './errors.ts';
import type { ListOptions, ObjectList, Selection, WatchOptions } from './options.ts';
import { collectionTarget, type Query, selectorQuery } from './paths.ts';
import type { Call, Requester } from './requester.ts';

export const PAGE_SIZE = 500;
/** How many of a connection's paced reads may wait in its rate limit at once, ahead of its other requests. */
const PACED_LANES = 16;
/** Silence is counted in timer ticks, so a blocked event loop adds one tick however long it lasts. */
const SILENT_TICKS = 10;

/** For each connection, the end of each queue of paced reads. No promise here rejects. */
const lanes = new WeakMap<Requester, Promise<unknown>[]>();

export type StreamEvent<T> = Exclude<WireEvent<T>, { type: 'ERROR' }>;

export interface StreamOptions extends WatchOptions {
  /**
   * Ask for a streaming list: the current state, then a bookmark that marks its end. Bytes that complete no event then
   * come as an empty batch, to show that the list is moving.
   */
  readonly initialEvents?: boolean;
  /** When the server is to end the watch. Default: `watchSeconds()`. */
  readonly timeoutSeconds?: number;
}

/** What a cache lends to the reader that fills it. */
export interface CacheHooks {
  readonly held?: Held | undefined;
  readonly applied?: AppliedFields | undefined;
}

/** Lists and watches one resource in one shape. */
export class Reader<T extends KubeObject> {
  readonly #requester: Requester;
  readonly #resource: Resource;
  readonly #shape: Shape;
  readonly #createCodec: (encoding: Encoding | undefined) => Codec<T>;
  #codec: Codec<T>;

  constructor(
    requester: Requester,
    resource: Resource,
    shape: Shape,
    encoding: Encoding | undefined,
    { held, applied }: CacheHooks,
  ) {
    this.#requester = requester;
    this.#resource = resource;
    this.#shape = shape;
    this.#createCodec = (chosen) => createCodec<T>(resource, shape, chosen, held, applied);
    this.#codec = this.#createCodec(encoding);
  }

  get encoding(): Encoding {
    return this.#codec.encoding;
  }

  useJson(): void {
    if (this.encoding !== 'json') this.#codec = this.#createCodec('json');
  }

  /** A whole object, such as the answer to a write, as a list or a watch would give it. */
  shaped(whole: KubeObject): T {
    const { managedFields, ...metadata } = whole.metadata;
    const kept = keepsManagedFields(this.#shape) ? whole : { ...whole, metadata };
    const object = deepFreeze(project(kept, selectionOf(this.#shape))) as T;
    rememberUnshared(object, managedFields);
    return object;
  }

  /**
   * Waits for the rate limit, for a request that is then sent with `throttle: false`, so that the wait does not count
   * against its deadline. A thousand of these waits delay the client's other requests no more than a few do.
   */
  async pace(signal: AbortSignal): Promise<void> {
    const requester = this.#requester;
    const queues = lanes.get(requester) ?? Array.from({ length: PACED_LANES }, () => Promise.resolve());
    lanes.set(requester, queues);
    const turn = (queues.shift() as Promise<unknown>).then(() => (signal.aborted ? 0 : requester.throttle(signal)));
    queues.push(turn.catch(() => {}));
    await abortable(turn, signal);
  }

  /** How long a watch should last. It varies, so that watches which began together are not renewed together. */
  watchSeconds(): number {
    return Math.ceil(jitter(this.#requester.watchTimeoutMs) / 1000);
  }

  /** One list request. `begin` is called for each attempt, and returns where that attempt's items go as they arrive. */
  page(options: ListOptions, begin: () => (item: T) => void): Promise<ListMeta> {
    const codec = this.#codec;
    const { limit, resourceVersion, resourceVersionMatch } = options;
    const from = options.continue ? { continue: options.continue } : { resourceVersion, resourceVersionMatch };
    return this.#requester.call(this.#call('list', options, { limit, ...from }), options, async (response) => {
      const decoder = codec.list(contentTypeOf(response));
      const take = begin();
      let isEmpty = true;
      try {
        for await (const chunk of response.body) {
          isEmpty &&= chunk.length === 0;
          for (const item of decoder.push(chunk)) take(item);
        }
        if (isEmpty) throw cutShort();
        return decoder.end();
      } catch (error) {
        throw asLostConnection(error);
      }
    });
  }

  /** One page if `limit` is given, else all of them. */
  async list(options: ListOptions): Promise<ObjectList<T>> {
    const items: T[] = [];
    let next = options.continue;
    // Beside a limit, the server takes a bare version to mean exactly that one. Our page size must not change the meaning.
    const isLowerBound = options.limit === undefined && options.resourceVersion && options.resourceVersion !== '0';
    const resourceVersionMatch = options.resourceVersionMatch ?? (isLowerBound ? 'NotOlderThan' : undefined);
    const paged = { ...options, resourceVersionMatch, limit: options.limit ?? PAGE_SIZE };
    for (;;) {
      const kept = items.length;
      const begin = (): ((item: T) => void) => {
        items.length = kept;
        return (item) => items.push(item);
      };
      try {
        const meta = await this.page({ ...paged, continue: next }, begin);
        next = meta.continue;
        if (!next) return { items, resourceVersion: meta.resourceVersion };
        if (options.limit !== undefined) return { items, resourceVersion: meta.resourceVersion, continue: next };
      } catch (error) {
        if (!(error instanceof UnknownFieldError)) throw error;
        items.length = kept;
        this.useJson();
      }
    }
  }

  /**
   * One watch request, as batches of events; the first is empty, and says that the server has accepted the watch.
   * It ends when the server ends it, and throws an ERROR event as the ApiError that it carries.
   */
  async *watch(options: StreamOptions): AsyncGenerator<StreamEvent<T>[], void> {
    const codec = this.#codec;
    const { healthTimeoutMs, closed } = this.#requester;
    const { initialEvents, timeoutSeconds = this.watchSeconds() } = options;
    const call = this.#call('watch', options, {
      watch: true,
      allowWatchBookmarks: initialEvents || !codec.avoidsBookmarks,
      timeoutSeconds,
      resourceVersion: options.resourceVersion,
      ...(initialEvents && { sendInitialEvents: true, resourceVersionMatch: 'NotOlderThan' }),
    });
    const scope = new Scope(options.signal, closed);
    let silentTicks = 0;
    // HTTP/1.1 has no PING, so only this shows that a connection has died. A backlog that still arrives is let through.
    let stopChecks = systemClock.after(timeoutSeconds * 1000, () => {
      stopChecks = every(systemClock, healthTimeoutMs / SILENT_TICKS, () => {
        if (++silentTicks < SILENT_TICKS) return;
        scope.abort(new ConnectionError(`the watch outlived its deadline of ${timeoutSeconds} s`, true));
      });
    });
    onAbort(scope.signal, () => stopChecks());
    try {
      const response = await this.#requester.open(call, scope.signal);
      const decoder = codec.watch(contentTypeOf(response));
      yield [];
      for await (const chunk of response.body) {
        silentTicks = 0;
        const events = decoder.push(chunk);
        const failure = events.find((event) => event.type === 'ERROR');
        if (failure) events.length = events.indexOf(failure);
        if (events.length > 0 || initialEvents) yield events as StreamEvent<T>[];
        if (failure) throw apiError(call.action, failure.status);
      }
      scope.signal.throwIfAborted();
      decoder.end();
    } catch (error) {
      throw asLostConnection(error);
    } finally {
      scope.abort();
      scope.dispose();
    }
  }

  #call(verb: 'list' | 'watch', selection: Selection, query: Query): Call {
    const codec = this.#codec;
    return {
      ...collectionTarget(verb, this.#resource, selection.namespace),
      method: 'GET',
      query: { ...selectorQuery(selection), ...codec.query, ...query },
      accept: codec.accept(verb),
      status: (body, contentType) => codec.status(body, contentType),
    };
  }
}
