// A write's way back: from its answer into every cache of its resource, and on until the watches have brought its event.

import { keyOf, type ObjectName } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { qualifiedName, type Resource, sameResource } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { matchesFields } from '../client/field-selector.ts';
import { abortable, sleep } from '../core/abort.ts';
import { backoffMs, jitter } from '../core/backoff.ts';
import { systemClock } from '../core/clock.ts';
import { toError } from '../core/errors.ts';
import { inParallel } from '../core/parallel.ts';
import { matchesSelector } from '../labels/index.ts';
import type { Author } from './author.ts';
import { catchUp } from './catch-up.ts';
import type { Unconfirmed } from './read-check.ts';
import type { Source, SourceGroup } from './sources.ts';

const LOOKUP_BACKOFF = { baseMs: 100, maxMs: 4000 };
/** How many watches catch up at once. One that takes longer than `SLOW_MS` goes on, and gives up its place. */
const CATCHING_UP = 32;
const SLOW_MS = 500;

export interface WriteTarget {
  readonly resource: Resource;
  readonly target: ObjectName;
}

export type WriteOutcome =
  | { readonly type: 'stored'; readonly object: KubeObject }
  /** No object had the name at some moment of the request. `uid` is that of the one that the write removed, if any. */
  | { readonly type: 'gone'; readonly uid: string | undefined }
  /** Only a read can tell what the server holds now. A subresource's answer still gives the version that it made. */
  | { readonly type: 'unknown'; readonly metadata?: KubeObject['metadata'] }
  | { readonly type: 'unchanged' };

export interface WriteTraits {
  readonly deletes: boolean;
  readonly statusOnly: boolean;
  /** Whether the author does nothing more until the caches know what came of the write. Default: true. */
  readonly blocksAuthor?: boolean;
}

/** A write that has yet to be answered. */
export interface OpenWrite extends WriteTarget, WriteTraits {
  readonly author: Author;
  /** For a deletion, the UIDs that the caches held before it. They are surely gone if it finds the name vacant. */
  readonly earlierUids: readonly string[];
}

/** How a write makes its way into the caches. No promise here rejects. */
interface TrackedWrite {
  /** Resolves once each cache that must ask the server about the write has tried to. Undefined if none must. */
  readonly lookups?: Promise<unknown> | undefined;
  /** The caches that do not show the write yet. */
  readonly unconfirmed: readonly Unconfirmed[];
  /** Resolves once every watch that will bring the write's event has done so. */
  readonly watched: Promise<unknown>;
}

/** One count for all trackers, so that the parts of several clusters' caches can be put in order. */
let sequence = 0;

export class WriteTracker {
  readonly #kube: Kube;
  readonly #groups: () => Iterable<SourceGroup>;
  /** By source and namespace, the last lookup in the line of those that are trying again. */
  readonly #retrying = new WeakMap<Source, Map<string, Promise<unknown>>>();
  /** By source, its last catch-up, and whether that has yet to begin. */
  readonly #catchUps = new WeakMap<Source, { readonly done: Promise<void>; isWaiting: boolean }>();
  #open = 0;

  constructor(kube: Kube, groups: () => Iterable<SourceGroup>) {
    this.#kube = kube;
    this.#groups = groups;
  }

  /** A `sequence` that no unconfirmed part is above, or undefined if every cache is confirmed. */
  get newestUnconfirmed(): number | undefined {
    return this.#open > 0 ? sequence : undefined;
  }

  covers(resource: Resource, namespace: string | undefined): boolean {
    return this.#sources(resource, { namespace }).length > 0;
  }

  /** Call it before a write is sent, and call `end` with the result. */
  begin(author: Author, { resource, target }: WriteTarget, how: WriteTraits): OpenWrite {
    const sources = how.deletes ? this.#sources(resource, target) : [];
    const held = sources.flatMap(({ store }) => [store.get(target), store.table.get(target)]);
    author.sending();
    const earlierUids = held.flatMap((object) => object?.metadata.uid ?? []);
    return { ...how, author, resource, target, earlierUids };
  }

  /** Shows the caches what came of a write. If some must ask the server, the result resolves once they have tried. */
  end(write: OpenWrite, outcome: WriteOutcome): Promise<unknown> | undefined {
    const { author, statusOnly, blocksAuthor = true } = write;
    const tracked = this.#track(write, outcome);
    if (blocksAuthor) for (const part of tracked?.unconfirmed ?? []) author.block(part);
    const { uid, resourceVersion } = identityOf(outcome);
    author.answered(uid ? { uid, resourceVersion, statusOnly } : undefined, tracked?.watched);
    return tracked?.lookups;
  }

  /** Shows the caches a whole object that was just read from the server. It returns as `end` does. */
  observed(resource: Resource, object: KubeObject): Promise<unknown> | undefined {
    return this.#stored(resource, object).lookups;
  }

  #track({ resource, target, earlierUids }: OpenWrite, outcome: WriteOutcome): TrackedWrite | undefined {
    if (outcome.type === 'stored') return this.#stored(resource, outcome.object);
    if (outcome.type === 'unchanged' || !target.name) return undefined;
    const sources = this.#sources(resource, target);
    if (outcome.type === 'unknown') return combined(sources.map((source) => this.#lookUp(source, target)));
    const uids = outcome.uid ? [...earlierUids, outcome.uid] : earlierUids;
    if (uids.length === 0) return undefined;
    return { unconfirmed: [], watched: Promise.all(sources.map((source) => source.deleted(target, uids))) };
  }

  #stored(resource: Resource, object: KubeObject): TrackedWrite {
    const { metadata } = object;
    return combined(
      this.#sources(resource, metadata).map((source) => {
        const { labelSelector, fieldSelector } = source.query;
        const labelled = !labelSelector || matchesSelector(labelSelector, metadata.labels);
        // Only the server can convert an object to another version.
        const sameVersion = source.query.resource.version === resource.version;
        const selected = labelled && (sameVersion ? matchesFields(fieldSelector, object) : undefined);
        if (selected === undefined) return this.#lookUp(source, metadata);
        const shaped = selected ? source.reader.shaped(object) : undefined;
        return { unconfirmed: [], watched: source.written(metadata, metadata.resourceVersion, shaped) };
      }),
    );
  }

  /**
   * Marks every cache as unconfirmed until it is as new as this call, and resolves once all are. It never rejects. After
   * a handover of some keys, `concerns` says which.
   */
  catchUp(concerns?: Unconfirmed['concerns']): Promise<unknown> {
    const change = concerns ? "the handover of this key's shard" : 'the change of leader';
    const sources = [...new Set(this.#groups())].flatMap((group) => group.sources);
    // A key needs every watch of its namespace, so those go together.
    sources.sort((a, b) => (a.selection.namespace ?? '').localeCompare(b.selection.namespace ?? ''));
    const starts: (() => Promise<void>)[] = [];
    const confirmations = sources.map((source) => {
      const turn = new Promise<void>((resolve) => {
        starts.push(() => {
          resolve();
          return confirmed;
        });
      });
      const { confirmed } = this.#mark(
        source,
        { namespace: source.selection.namespace, concerns },
        turn.then(() => this.#catchUpWith(source)),
        () => `has not caught up with ${change}${because(source.health.reason)}`,
      );
      return confirmed;
    });
    void inParallel(starts, CATCHING_UP, (start) => abortable(start(), AbortSignal.timeout(SLOW_MS)).catch(() => {}));
    return Promise.all(confirmations);
  }

  /** One catch-up of a source runs at a time, and those that are asked for meanwhile share the next. */
  #catchUpWith(source: Source): Promise<void> {
    const last = this.#catchUps.get(source);
    if (last?.isWaiting) return last.done;
    const begin = (): Promise<void> => {
      next.isWaiting = false;
      return catchUp(this.#kube, source);
    };
    const next = { done: Promise.resolve(last?.done).then(begin), isWaiting: true };
    this.#catchUps.set(source, next);
    return next.done;
  }

  #sources(resource: Resource, { namespace }: Pick<ObjectName, 'namespace'>): Source[] {
    const groups = new Set([...this.#groups()].filter(({ query }) => sameResource(query.resource, resource)));
    return [...groups].flatMap((group) => group.sourcesOf(namespace));
  }

  /**
   * Asks the server for one object until it answers. The lookups of a namespace that have failed once try again one at a
   * time, so that a namespace in trouble does not use up the client's rate limit.
   */
  #lookUp(source: Source, name: ObjectName): TrackedWrite {
    const { namespace = '' } = name;
    const retrying = this.#retrying.get(source) ?? new Map<string, Promise<unknown>>();
    this.#retrying.set(source, retrying);
    let failure: string | undefined;
    const attempt = (): ReturnType<Source['lookUp']> =>
      source.lookUp(name).catch((error) => {
        failure = toError(error).message;
        throw error;
      });
    const persist = async (): ReturnType<Source['lookUp']> => {
      for (let failures = 0; ; failures++) {
        const found = await attempt().catch(() => undefined);
        if (found) return found;
        await sleep(systemClock, jitter(backoffMs(failures, LOOKUP_BACKOFF)), source.stopped);
      }
    };
    const first = attempt();
    const found = first.catch(() => {
      const turn = Promise.resolve(retrying.get(namespace)).then(persist);
      retrying.set(namespace, turn);
      return turn.finally(() => retrying.get(namespace) === turn && retrying.delete(namespace));
    });
    const part = this.#mark(source, name, found, () => `has not shown the write to ${keyOf(name)}${because(failure)}`);
    return {
      lookups: first.then(() => part.confirmed).catch(() => {}),
      unconfirmed: [part],
      watched: found.then(({ watched }) => watched).catch(() => {}),
    };
  }

  /** `work` rejects only if the source stops. */
  #mark(
    source: Source,
    { namespace, name, concerns }: Partial<Pick<Unconfirmed, 'namespace' | 'name' | 'concerns'>>,
    work: Promise<unknown>,
    lack: () => string,
  ): Unconfirmed {
    const unmark = (): void => {
      source.unconfirmed.delete(part);
      this.#open--;
    };
    const part: Unconfirmed = {
      namespace,
      name,
      concerns,
      sequence: ++sequence,
      confirmed: work.then(unmark, unmark),
      describe: () => `the cache of ${qualifiedName(source.query.resource)} ${lack()}`,
    };
    source.unconfirmed.add(part);
    this.#open++;
    return part;
  }
}

/** What tells the write's watch event from others, as far as the answer says. */
function identityOf(outcome: WriteOutcome): { readonly uid?: string | undefined; readonly resourceVersion?: string } {
  if (outcome.type === 'stored') return outcome.object.metadata;
  if (outcome.type === 'unknown') return outcome.metadata ?? {};
  return outcome.type === 'gone' ? outcome : {};
}

function combined(writes: readonly TrackedWrite[]): TrackedWrite {
  if (writes.length === 1) return writes[0] as TrackedWrite;
  const lookups = writes.flatMap((write) => write.lookups ?? []);
  return {
    lookups: lookups.length > 0 ? Promise.all(lookups) : undefined,
    unconfirmed: writes.flatMap(({ unconfirmed }) => unconfirmed),
    watched: Promise.all(writes.map(({ watched }) => watched)),
  };
}

function because(reason: string | undefined): string {
  return reason ? ` (${reason})` : '';
}
