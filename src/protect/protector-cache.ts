import {
  type Informer,
  type InformerFactory,
  KinformError,
  type Kube,
  keyOf,
  type Labels,
  type RequestOptions,
  type Selector,
  SelectorIndex,
} from '../index.ts';
import { isNewer, PodProtector, type PodProtectorSpec, type PodProtectorStatus } from './model/protector.ts';
import { selectorError, validSelector } from './model/selectors.ts';
import { readObject } from './read-object.ts';

export interface ProtectorEvents {
  /** The selector by which pods find the protector. */
  selectorOf(spec: PodProtectorSpec): Selector;
  /** Once for each spec that has an invalid selector. If it is the one of `selectorOf`, no pod finds the protector. */
  onInvalid(protector: PodProtector, error: Error): void;
  /** `gone` also precedes the `spec` of another object of the same name. */
  onChange?(key: string, what: 'spec' | 'status' | 'gone'): void;
}

/** Protectors by key and by the pods that they select. It reads its own writes, however far the watch lags. */
export class ProtectorCache {
  readonly informer: Informer<PodProtector>;
  readonly #core: Kube;
  readonly #events: ProtectorEvents;
  readonly #index = new SelectorIndex<string>();
  readonly #invalid = new Set<string>();
  /** Versions that came in an answer, until the watch has brought them too. */
  readonly #newer = new Map<string, PodProtector>();

  constructor(core: Kube, factory: InformerFactory, events: ProtectorEvents) {
    this.#core = core;
    this.#events = events;
    this.informer = factory.informer(PodProtector);
    this.informer.subscribe({
      onAdd: (protector) => this.#changed(protector, 'spec'),
      onUpdate: (before, after) =>
        this.#changed(after, before.metadata.generation === after.metadata.generation ? 'status' : 'spec'),
      onDelete: (protector) => this.#deleted(keyOf(protector)),
    });
    // Versions may start again from an earlier one, as after an etcd restore.
    this.informer.onFreshness(() => this.#newer.clear());
  }

  /** The keys of the protectors that select a pod, in no set order. */
  match(namespace: string, labels: Labels | undefined): string[] {
    return this.#index.match(namespace, labels);
  }

  /** The newest known version of a protector. */
  get(key: string): PodProtector | undefined {
    return this.#newer.get(key) ?? this.informer.get(key);
  }

  /** The keys of the protectors that have an invalid selector. */
  get invalid(): ReadonlySet<string> {
    return this.#invalid;
  }

  /** Rejects if the server says that statuses may not be written. With no answer, the first write will tell. */
  async checkWritable(signal: AbortSignal | undefined): Promise<void> {
    const access = { verb: 'update', resource: PodProtector, subresource: 'status' };
    const accesses = (this.informer.namespaces ?? [undefined]).map((namespace) => ({ ...access, namespace }));
    const [lack] = await this.#core.denied(accesses, { signal, timeoutMs: 10_000, retry: false }).catch(() => []);
    if (!lack) return;
    const role = lack.namespace ? `a Role in "${lack.namespace}"` : 'a ClusterRole';
    throw new KinformError(`this user may not update podprotectors/status; add the verb "update" to ${role}`);
  }

  /** A consistent read. */
  async read(key: string, options: RequestOptions): Promise<PodProtector | undefined> {
    const protector = await readObject(this.#core, PodProtector, key, options);
    return protector && this.#remember(protector);
  }

  /** Rejects with a ConflictError unless `protector` is still the current version. */
  async writeStatus(protector: PodProtector, status: PodProtectorStatus, options: RequestOptions): Promise<void> {
    const changed = { ...protector, status };
    this.#remember(await this.#core.update(PodProtector, changed, { ...options, subresource: 'status' }));
  }

  #remember(protector: PodProtector): PodProtector {
    const cached = this.informer.get(protector);
    if (cached && isNewer(protector, cached)) this.#newer.set(keyOf(protector), protector);
    return protector;
  }

  #changed(protector: PodProtector, what: 'spec' | 'status'): void {
    const key = keyOf(protector);
    const newer = this.#newer.get(key);
    if (newer && !isNewer(newer, protector)) this.#newer.delete(key);
    if (what === 'spec') this.#reindex(key, protector);
    this.#events.onChange?.(key, what);
  }

  #reindex(key: string, protector: PodProtector): void {
    const selector = this.#events.selectorOf(protector.spec);
    const error = selectorError(protector.spec);
    if (error && !validSelector(selector)) this.#index.delete(key);
    else this.#index.set(key, protector.metadata.namespace ?? '', selector);
    if (!error) return void this.#invalid.delete(key);
    this.#invalid.add(key);
    this.#events.onInvalid(protector, error);
  }

  #deleted(key: string): void {
    this.#index.delete(key);
    this.#invalid.delete(key);
    this.#newer.delete(key);
    this.#events.onChange?.(key, 'gone');
  }
}
