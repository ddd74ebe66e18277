import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { InformerFactory } from '../cache/factory.ts';
import { settingsOf } from '../cache/settings.ts';
import type { Informer } from '../cache/types.ts';
import type { ListOptions } from '../client/options.ts';
import { KinformError, toError, UsageError } from '../core/errors.ts';
import { formatSelector, matchesSelector, parseSelector, type Requirement } from '../labels/index.ts';
import { FreeList } from './free-list.ts';
import type { Target } from './guarded-patch.ts';
import type { PoolOptions } from './options.ts';
import { digestOf } from './record.ts';

/** Decides which objects belong to a pool and may be claimed, using both the cache and reads from the server. */
export class Members<T extends KubeObject> {
  readonly factory: InformerFactory;
  readonly informer: Informer<T>;
  readonly freeList: FreeList<T>;
  readonly report: (error: Error) => void;
  /** The same for every pool with these selectors, in whatever order or form they were written. It is stored. */
  readonly digest: string;
  readonly #target: Target<T>;
  readonly #options: PoolOptions<T>;
  readonly #selector: readonly Requirement[];

  constructor(target: Target<T>, options: PoolOptions<T>, onFree: () => void) {
    const { kube, resource, label } = target;
    const { namespace, selector = '', fieldSelector, onError } = options;
    this.#target = target;
    this.#options = options;
    this.#selector = parseSelector(selector);
    const terms = this.#selector.map((term) => [term.key, term.operator, ...term.values].join(' '));
    this.digest = digestOf(JSON.stringify([terms.sort(), (fieldSelector ?? '').split(',').sort()]));
    this.report = settingsOf({ onError }, kube.logger).report;
    const namespaces = typeof namespace === 'string' ? [namespace] : namespace;
    this.factory = new InformerFactory(kube, { namespaces, labelSelector: selector, fieldSelector, onError });
    this.informer = this.factory.informer(resource);
    const usable = (object: T): boolean => this.#usable(object);
    this.freeList = new FreeList({ label, clock: kube.clock, usable, serverSelects: Boolean(fieldSelector), onFree });
  }

  /** Whether an object leaves the cache as it is claimed. */
  get hidesClaims(): boolean {
    return this.#selector.some(({ key }) => key === this.#target.label);
  }

  /** Whether the object, once free, is known to be one of the pool's. Only the server can apply a field selector. */
  includes(object: T): boolean {
    const { [this.#target.label]: _owner, ...labels } = object.metadata.labels ?? {};
    return !this.#options.fieldSelector && matchesSelector(this.#selector, labels);
  }

  /** A consistent read in each of the pool's namespaces. */
  async list(query: Pick<ListOptions, 'labelSelector' | 'fieldSelector'>, signal: AbortSignal): Promise<T[]> {
    const { kube, resource } = this.#target;
    const lists = await Promise.all(
      (this.informer.namespaces ?? [undefined]).map((namespace) =>
        kube.list(resource, { ...query, namespace, signal }),
      ),
    );
    signal.throwIfAborted();
    return lists.flatMap(({ items }) => items);
  }

  /** Whether `current`, read during an attempt on `seen`, may be claimed. Only the server can apply a field selector. */
  stillClaimable(seen: T, current: T): boolean {
    if (this.#options.fieldSelector && current.metadata.resourceVersion !== seen.metadata.resourceVersion) return false;
    return this.freeList.claimable(current);
  }

  /** Updates the free list with the state of `seen` that a response returned. Undefined means that it was deleted. */
  learn(seen: T, current: T | undefined): void {
    // Drop an object that is not in the cache, because no watch event would ever remove it from the free list.
    if (current && this.informer.get(seen)) this.freeList.fromResponse(seen, current);
    else this.freeList.remove(seen);
  }

  /** Corrects the free list with a consistent read, and resolves with whether any object could be claimed. */
  async read(signal: AbortSignal): Promise<boolean> {
    const { label } = this.#target;
    const { selector = '', fieldSelector } = this.#options;
    const labelSelector = [formatSelector(selector), !this.freeList.hasExpired && `!${label}`]
      .filter(Boolean)
      .join(',');
    const take = this.freeList.beginRead();
    const objects = await this.list({ labelSelector, fieldSelector }, signal);
    take(objects);
    return objects.some((object) => this.freeList.claimable(object));
  }

  #usable(object: T): boolean {
    const { eligible } = this.#options;
    if (object.metadata.deletionTimestamp || !matchesSelector(this.#selector, object.metadata.labels)) return false;
    try {
      const verdict = eligible ? eligible(object) : true;
      if (!(verdict instanceof Promise)) return Boolean(verdict);
      verdict.catch(() => {});
      throw new UsageError('it must not be async');
    } catch (cause) {
      const message = `eligible failed on ${keyOf(object)}, which is passed over: ${toError(cause).message}`;
      this.report(new KinformError(message, { cause }));
      return false;
    }
  }
}
