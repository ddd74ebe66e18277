// Keeps what each key's last run read, and runs the key again when one of the answers changes.
import { CustomResourceDefinition } from '../../api/builtins.ts';
import type { KubeObject } from '../../api/object.ts';
import { qualifiedName } from '../../api/resource.ts';
import { Multimap } from '../../labels/multimap.ts';
import type { Cache } from '../caches.ts';
import type { Definition } from '../definition.ts';
import type { TriggerSink, TriggerSource } from '../source.ts';
import type { Cause } from '../transition.ts';
import type { TrackedRead } from '../types.ts';
import { idOfQuestion, partsOf, type Question } from './read-id.ts';
import { TrackedCache } from './tracked-cache.ts';

/** Takes note of the reads of one run. */
export interface ReadRecorder {
  /** Call it just before the read. It ignores a cache that is not tracked, and any read after the run's end. */
  record(cache: Cache, question: Question): void;
  /** `gone` means that the key has no object. */
  end(outcome: 'succeeded' | 'failed' | 'gone'): void;
}

interface Running {
  readonly reads: Set<string>;
  /** By ID, a change to what only earlier runs have read. It counts if this run fails without reading that again. */
  readonly setAside: Map<string, readonly [Cause, KubeObject | undefined]>;
}

export class TrackedReads implements TriggerSource {
  readonly #definition: Definition;
  /** A cache's place here stands for it in the IDs of its reads. */
  readonly #caches: Cache[] = [];
  readonly #tracked = new Map<Cache, TrackedCache>();
  /** By ID, the keys that have the read in any of the three maps below. */
  readonly #readers = new Multimap<string>();
  /** By key, the reads of its last run that succeeded. */
  readonly #succeeded = new Map<string, readonly string[]>();
  /** By key, the further reads of its last run, if that failed. */
  readonly #failed = new Map<string, readonly string[]>();
  readonly #running = new Map<string, Running>();
  readonly #stops: (() => void)[] = [];
  #sink: TriggerSink | undefined;

  constructor(definition: Definition) {
    this.#definition = definition;
  }

  start(sink: TriggerSink): () => void {
    this.#sink = sink;
    this.refresh();
    return () => {
      this.#sink = undefined;
      for (const stop of this.#stops) stop();
      for (const [cache, { changes }] of this.#tracked) cache.readObservers.delete(changes);
    };
  }

  /** Follows the caches that have been declared since the last call. */
  refresh(): void {
    const sink = this.#sink;
    if (!sink) return;
    for (const cache of [...this.#definition.caches].slice(this.#caches.length)) {
      const number = this.#caches.push(cache) - 1;
      this.#stops.push(cache.onServed(() => this.#servedChanged(cache, number)));
    }
    for (const [cache, when] of this.#definition.tracked) {
      if (this.#tracked.has(cache)) continue;
      const tracked = new TrackedCache({
        cache,
        when,
        sink,
        number: this.#caches.indexOf(cache),
        isTracked: (id) => this.#readers.count(id) > 0,
        changed: (ids, cause, object) => this.#changed(ids, cause, object),
      });
      this.#tracked.set(cache, tracked);
      cache.readObservers.add(tracked.changes);
    }
  }

  keys(): string[] {
    return [...this.#succeeded.keys(), ...this.#failed.keys()];
  }

  /** Drops the reads of a key that is not running. */
  forget(key: string): void {
    this.begin(key).end('gone');
  }

  /** Call it as a run begins. */
  begin(key: string): ReadRecorder {
    const run: Running = { reads: new Set(), setAside: new Map() };
    this.#running.set(key, run);
    return {
      record: (cache, question) => {
        if (this.#running.get(key) === run) this.#record(key, run, cache, question);
      },
      end: (outcome) => this.#end(key, run, outcome),
    };
  }

  describe(key: string): TrackedRead[] {
    const ids = new Set([...this.#earlierReads(key), ...(this.#running.get(key)?.reads ?? [])]);
    return [...ids].map(partsOf).map(([number, type, namespace, subject, value]) => ({
      type,
      kind: (this.#caches[number] as Cache).resource.kind,
      ...(namespace && { namespace }),
      ...(type === 'get' && { name: subject }),
      ...(type === 'list' && subject && { selector: subject }),
      ...(type === 'index' && { index: subject, value }),
    }));
  }

  #record(key: string, run: Running, cache: Cache, question: Question): void {
    const tracked = this.#tracked.get(cache);
    if (!tracked && question.type !== 'served') return;
    // The read is about to see these changes, so they must not count as later ones.
    tracked?.changes.finish();
    const id = idOfQuestion(this.#caches.indexOf(cache), question);
    // This goes first, since it may refuse a selector, and the run must then keep no trace of the read.
    if (this.#readers.count(id) === 0) tracked?.add(id);
    run.reads.add(id);
    run.setAside.delete(id);
    if (!this.#readers.has(id, key)) this.#readers.add(id, key);
  }

  #end(key: string, { reads, setAside }: Running, outcome: Parameters<ReadRecorder['end']>[0]): void {
    this.#running.delete(key);
    const earlier = this.#earlierReads(key);
    if (earlier.length + reads.size === 0) return;
    // The strings that `#readers` already holds are used again, so that each is in memory once.
    const all = [...new Set([...earlier, ...reads])];
    const succeeded = new Set(outcome === 'gone' ? [] : outcome === 'succeeded' ? reads : this.#succeeded.get(key));
    const failed = new Set(outcome === 'failed' ? all.filter((id) => reads.has(id) && !succeeded.has(id)) : []);
    const keep = (kept: Map<string, readonly string[]>, ids: Set<string>): void => {
      // A filtered array has room to grow, and its copy has none.
      if (ids.size > 0) kept.set(key, all.filter((id) => ids.has(id)).slice());
      else kept.delete(key);
    };
    keep(this.#succeeded, succeeded);
    keep(this.#failed, failed);
    for (const id of all) {
      const change = setAside.get(id);
      if (!succeeded.has(id) && !failed.has(id)) this.#drop(key, id);
      else if (change) this.#sink?.note(key, ...change);
    }
  }

  #drop(key: string, id: string): void {
    this.#readers.delete(id, key);
    if (this.#readers.count(id) === 0) this.#tracked.get(this.#caches[partsOf(id)[0]] as Cache)?.delete(id);
  }

  #earlierReads(key: string): readonly string[] {
    return [...(this.#succeeded.get(key) ?? []), ...(this.#failed.get(key) ?? [])];
  }

  #servedChanged({ resource, served }: Cache, number: number): void {
    const type = served ? 'created' : 'deleted';
    const reason = { type, kind: CustomResourceDefinition.kind, key: qualifiedName(resource) } as const;
    this.#changed([idOfQuestion(number, { type: 'served' })], { reason });
  }

  #changed(ids: readonly string[], cause: Cause, object?: KubeObject): void {
    const keys = new Set<string>();
    for (const id of ids) {
      this.#readers.each(id, (key) => {
        const run = this.#running.get(key);
        if (run && !run.reads.has(id)) run.setAside.set(id, [cause, object]);
        else keys.add(key);
      });
    }
    for (const key of keys) this.#sink?.note(key, cause, object);
  }
}
