import type { KubeObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import type { MetadataOnly, Selected, SelectPath } from '../api/select.ts';
import type { Kube } from '../client/client.ts';
import { onAbort, Scope } from '../core/abort.ts';
import { StoppedError } from '../core/errors.ts';
import { outsideRun } from '../core/tracing.ts';
import { SharedInformer } from './informer.ts';
import type { FactoryOptions, InformerOptions } from './options.ts';
import { type AnyOptions, checkFactoryOptions, isSameQuery, mergeOptions, queryOf, settingsOf } from './settings.ts';
import { SourceGroup } from './sources.ts';
import { syncedWhileProgressing } from './sync-progress.ts';
import type { Informer, WaitOptions } from './types.ts';
import { checkWaitOptions } from './waiters.ts';
import { WriteTracker } from './write-tracker.ts';

/** How long a wait that names no `timeoutMs` lets a first list make no progress. */
const STALLED_MS = 120_000;

/** `transform` must come before `indexes` in an options literal for the compiler to carry its type there. */
type Options<From, Held extends KubeObject, Index extends string> = {
  /** Makes what the cache holds from what the server sent. It must keep the name, namespace, UID and resourceVersion. */
  readonly transform?: ((object: From) => Held) | undefined;
} & InformerOptions<NoInfer<Held>, Index>;

/** Makes informers, and shares one watch and one store among those that ask for the same objects. */
export class InformerFactory {
  /** @internal Lays writes over this factory's caches. */
  readonly writes: WriteTracker;
  readonly #kube: Kube;
  readonly #informers = new Map<SharedInformer, SourceGroup>();
  #defaults: FactoryOptions;
  #unlisten: (() => void) | undefined;
  #stopping: Promise<unknown> | undefined;

  constructor(kube: Kube, options: FactoryOptions = {}) {
    this.#kube = kube;
    this.writes = new WriteTracker(kube, () => this.#informers.values());
    this.#defaults = checkFactoryOptions(options);
  }

  /** The informers that have not been stopped. */
  get informers(): Informer<KubeObject>[] {
    return [...this.#informers.keys()];
  }

  /** A new handle on the shared cache of `resource`. After `start` it begins at once: await its `synced()`. */
  informer<
    T extends KubeObject,
    const P extends SelectPath<T>,
    Index extends string = never,
    Held extends KubeObject = Selected<T, P>,
  >(
    resource: Resource<T>,
    options: { readonly select: readonly P[] } & Options<Selected<T, P>, Held, Index>,
  ): Informer<Held, Index>;
  informer<T extends KubeObject, Index extends string = never, Held extends KubeObject = MetadataOnly<T>>(
    resource: Resource<T>,
    options: { readonly metadataOnly: true } & Options<MetadataOnly<T>, Held, Index>,
  ): Informer<Held, Index>;
  informer<T extends KubeObject, Index extends string = never, Held extends KubeObject = T>(
    resource: Resource<T>,
    options?: Options<T, Held, Index>,
  ): Informer<Held, Index>;
  informer(resource: Resource, options: object = {}): unknown {
    this.#checkRunning();
    const merged = mergeOptions(this.#defaults, options);
    const query = queryOf(resource, merged);
    const settings = settingsOf(merged, this.#kube.logger);
    const group =
      [...this.#informers.values()].find((other) => isSameQuery(other.query, query)) ??
      new SourceGroup(this.#kube, query);
    const informer = new SharedInformer(this.#kube, group, settings);
    this.#informers.set(informer, group);
    onAbort(informer.stopped, () => this.#informers.delete(informer));
    informer.followsFactory = (options as AnyOptions).namespaces === undefined;
    if (this.#unlisten) outsideRun(() => informer.start());
    return informer;
  }

  /**
   * Starts every informer, and resolves once all are synced. It rejects at once with a cause that waiting will not
   * mend, such as a 403, or else after `timeoutMs`. Without one, it gives up after 2 minutes in which a first list has
   * got no further. The informers keep trying until `stop`.
   */
  start(options: WaitOptions = {}): Promise<void> {
    return this.startUnlessStalled(options, STALLED_MS);
  }

  /** @internal `start`, with another time for which a first list may make no progress. */
  async startUnlessStalled(options: WaitOptions, stalledMs: number): Promise<void> {
    checkWaitOptions(options);
    const { signal, timeoutMs } = options;
    this.#checkRunning();
    signal?.throwIfAborted();
    if (!this.#unlisten) {
      this.#unlisten = onAbort(this.#kube.closed, () => void this.stop());
      for (const informer of [...this.#informers.keys()]) informer.start();
    }
    await this.#synced([...this.#informers.keys()], { signal, timeoutMs }, stalledMs);
  }

  /**
   * Changes the namespaces of every informer that has none of its own; undefined means all. Objects that leave
   * are delivered as deletions. Once started, it waits for the new ones as `start` does.
   */
  async setNamespaces(namespaces: readonly string[] | undefined, options: WaitOptions = {}): Promise<void> {
    this.#checkRunning();
    this.#defaults = checkFactoryOptions({ ...this.#defaults, namespaces });
    const followers = [...this.#informers.keys()].filter((informer) => informer.followsFactory);
    for (const informer of followers) informer.rescope(this.#defaults.namespaces);
    if (this.#unlisten) await this.#synced(followers, options, STALLED_MS);
  }

  /** Ends every watch. No handler is called after this call. A stopped factory cannot start again. */
  async stop(): Promise<void> {
    this.#unlisten?.();
    this.#stopping ??= Promise.all([...this.#informers.keys()].map((informer) => informer.stop()));
    await this.#stopping;
  }

  async #synced(
    informers: readonly SharedInformer[],
    { signal, timeoutMs }: WaitOptions,
    stalledMs: number,
  ): Promise<void> {
    const scope = new Scope(signal);
    const synced = async (informer: SharedInformer): Promise<void> => {
      try {
        if (timeoutMs === undefined) await syncedWhileProgressing(informer, stalledMs, scope.signal);
        else await informer.synced({ signal: scope.signal, timeoutMs });
      } catch (error) {
        // One that was removed meanwhile is no longer waited for.
        if (!informer.stopped.aborted) throw error;
      }
    };
    try {
      await Promise.all(informers.map(synced));
      this.#checkRunning();
    } finally {
      scope.abort();
      scope.dispose();
    }
  }

  #checkRunning(): void {
    this.#kube.closed.throwIfAborted();
    if (this.#stopping) throw new StoppedError('the informer factory has stopped');
  }
}
