// Read your own writes: tells every cache of a resource what came of a write to it.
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
import { catchUp } from './catch-up.ts';
import type { Unconfirmed } from './read-check.ts';
import type { Source, SourceGroup } from './sources.ts';

const LOOKUP_BACKOFF = { baseMs: 100, maxMs: 4000 };
/** How many watches catch up at once. One that takes longer than `SLOW_MS` goes on, and gives up its place. */
const CATCHING_UP = 32;
const SLOW_MS = 500;

/** How a write makes its way into the caches. No promise here rejects. */
export interface TrackedWrite {
  /** Resolves once each cache that must ask the server about the write has tried to. Undefined if none must. */
  readonly asked?: Promise<unknown> | undefined;
  /** The caches that do not show the write yet. */
  readonly unconfirmed: readonly Unconfirmed[];
  /** Resolves once every watch that will bring the write's event has done so. */
  readonly watched: Promise<unknown>;
}

export class WriteTracker {
  readonly #kube: Kube;
  readonly #groups: () => Iterable<SourceGroup>;
  #sequence = 0;
  #open = 0;

  constructor(kube: Kube, groups: () => Iterable<SourceGroup>) {
    this.#kube = kube;
    this.#groups = groups;
  }

  /** The `sequence` of the newest unconfirmed part, or undefined if every cache is confirmed. */
  get newestUnconfirmed(): number | undefined {
    return this.#open > 0 ? this.#sequence : undefined;
  }

  covers(resource: Resource, namespace: string | undefined): boolean {
    return this.#sources(resource, { namespace }).length > 0;
  }

  /** The UIDs that the caches now hold under a name. */
  uidsOf(resource: Resource, name: ObjectName): string[] {
    const held = this.#sources(resource, name).flatMap(({ store }) => [store.get(name), store.table.get(name)]);
    return held.flatMap((object) => object?.metadata.uid ?? []);
  }

  /** The server has shown that it stores this whole object. */
  stored(resource: Resource, object: KubeObject): TrackedWrite {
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

  /** The server has shown that the objects with these UIDs are gone. */
  deleted(resource: Resource, name: ObjectName, uids: readonly string[]): TrackedWrite {
    const sources = uids.length > 0 ? this.#sources(resource, name) : [];
    return { unconfirmed: [], watched: Promise.all(sources.map((source) => source.deleted(name, uids))) };
  }

  /** The object may have changed, and only the server knows how. */
  unknown(resource: Resource, name: ObjectName): TrackedWrite {
    return combined(this.#sources(resource, name).map((source) => this.#lookUp(source, name)));
  }

  /** Marks every cache as unconfirmed until it is as new as this call, and resolves once all are. It never rejects. */
  catchUp(): Promise<unknown> {
    const sources = [...new Set(this.#groups())].flatMap((group) => group.sources);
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
        { namespace: source.selection.namespace },
        turn.then(() => catchUp(this.#kube, source)),
        () => `has not caught up with the change of leader${because(source.health.reason)}`,
      );
      return confirmed;
    });
    void inParallel(starts, CATCHING_UP, (start) => abortable(start(), AbortSignal.timeout(SLOW_MS)).catch(() => {}));
    return Promise.all(confirmations);
  }

  #sources(resource: Resource, { namespace }: Pick<ObjectName, 'namespace'>): Source[] {
    const groups = new Set([...this.#groups()].filter(({ query }) => sameResource(query.resource, resource)));
    return [...groups].flatMap((group) => group.sourcesOf(namespace));
  }

  /** Asks the server for one object until it answers. */
  #lookUp(source: Source, name: ObjectName): TrackedWrite {
    let failure: string | undefined;
    const first = source.lookUp(name);
    const found = (async () => {
      for (let failures = 0, attempt = first; ; attempt = source.lookUp(name)) {
        try {
          return await attempt;
        } catch (error) {
          failure = toError(error).message;
          await sleep(systemClock, jitter(backoffMs(failures++, LOOKUP_BACKOFF)), source.stopped);
        }
      }
    })();
    const part = this.#mark(source, name, found, () => `has not shown the write to ${keyOf(name)}${because(failure)}`);
    return {
      asked: first.then(() => part.confirmed).catch(() => {}),
      unconfirmed: [part],
      watched: found.then(({ watched }) => watched).catch(() => {}),
    };
  }

  /** `work` rejects only if the source stops. */
  #mark(
    source: Source,
    { namespace, name }: Partial<ObjectName>,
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
      sequence: ++this.#sequence,
      confirmed: work.then(unmark, unmark),
      describe: () => `the cache of ${qualifiedName(source.query.resource)} ${lack()}`,
    };
    source.unconfirmed.add(part);
    this.#open++;
    return part;
  }
}

function combined(writes: readonly TrackedWrite[]): TrackedWrite {
  if (writes.length === 1) return writes[0] as TrackedWrite;
  const asked = writes.flatMap((write) => write.asked ?? []);
  return {
    asked: asked.length > 0 ? Promise.all(asked) : undefined,
    unconfirmed: writes.flatMap(({ unconfirmed }) => unconfirmed),
    watched: Promise.all(writes.map(({ watched }) => watched)),
  };
}

function because(reason: string | undefined): string {
  return reason ? ` (${reason})` : '';
}
