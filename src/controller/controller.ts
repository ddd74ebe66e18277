import { keyOf, nameOf, type ObjectRef } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { qualifiedName, type Resource } from '../api/resource.ts';
import { UsageError } from '../core/errors.ts';
import { Listeners } from '../core/listeners.ts';
import { checkCount, checkDuration } from '../core/numbers.ts';
import { checkFunction, checkKnown } from '../core/options.ts';
import { type AddOptions, PACING_OPTIONS } from '../queue/options.ts';
import { WorkQueue } from '../queue/work-queue.ts';
import { type Cache, requireMetadata } from './caches.ts';
import { watchChildren, watchLabelChildren } from './children.ts';
import type { ClusterSet, ManagedCluster } from './clusters/cluster.ts';
import { type Definition, declaredNeed, definitionIn, watchingNothing } from './definition.ts';
import { informerSource } from './informer-source.ts';
import type { Inspection } from './inspection/types.ts';
import { childNeeds, primaryNeeds } from './needs.ts';
import type {
  ControllerOptions,
  FinalizerOptions,
  NeedsOptions,
  OwnsOptions,
  ScopeOptions,
  TriggerOptions,
} from './options.ts';
import type { Predicate } from './predicates.ts';
import { strandedSource } from './stranded-search.ts';
import type { Gone, KeyContext, ReconcileContext, Reconciler, Watchable } from './types.ts';

/** @internal The manager, as a controller's declaration sees it. */
export interface Host {
  readonly clusters: ClusterSet;
  /** Throws once the manager has been run. */
  checkOpen(): void;
  trigger(definition: Definition, key: string, options: AddOptions): void;
  inspect(definition: Definition, key: string): Inspection;
}

const SCOPE = ['namespaces', 'labelSelector', 'fieldSelector', 'resyncMs', 'optional'];
const OWN = ['when', 'filter', 'name', 'concurrency', 'timeoutMs', 'catchUpTimeoutMs', 'fieldManager', 'clock'];

/** Declares what triggers a reconcile and what it does; `manager.controller` makes one. The calls chain in any order. */
export class Controller<T extends KubeObject = KubeObject> {
  /** @internal */
  readonly definition: Definition;
  readonly #host: Host;

  /** @internal */
  constructor(host: Host, source: Watchable<T>, options: ControllerOptions<T>) {
    checkKnown('a controller', options, [...OWN, ...SCOPE, ...PACING_OPTIONS]);
    const { backoff, rateLimit, debounceMs, maxDebounceMs } = options;
    const pacing = { backoff, rateLimit, debounceMs, maxDebounceMs };
    // A bad option is refused here, not when this process first leads.
    new WorkQueue(pacing).shutdown();
    const limits = {
      concurrency: checkCount('concurrency', options.concurrency ?? 1),
      timeoutMs: checkDuration('timeoutMs', options.timeoutMs ?? 300_000, 1),
      catchUpTimeoutMs: checkDuration('catchUpTimeoutMs', options.catchUpTimeoutMs ?? 30_000, 1),
    };
    const wanted = anyOf(options.when);
    const when: Predicate | undefined =
      wanted &&
      ((before, after) =>
        before.metadata.deletionTimestamp !== after.metadata.deletionTimestamp || wanted(before, after));
    const filter = options.filter === undefined ? undefined : checkedFilter(options.filter);
    this.#host = host;
    host.checkOpen();
    const cluster = this.#clusterOf(source) ?? host.clusters.home;
    const fieldManager = options.fieldManager ?? host.clusters.home.kube.fieldManager;
    const primary = cacheOf(cluster, source, options);
    primary.group.applied.managers.add(fieldManager);
    const { resource } = primary;
    this.definition = {
      ...limits,
      ...watchingNothing(),
      name: options.name ?? resource.kind.toLowerCase(),
      cluster,
      primaryCluster: cluster,
      others: new Map(),
      declared: new Listeners((err) => cluster.kube.logger.error({ err }, 'cannot start a declaration')),
      repeatable: [],
      clock: options.clock ?? host.clusters.home.kube.clock,
      fieldManager,
      primary,
      filter,
      pacing,
      caches: new Set([primary]),
      sources: [informerSource({ cache: primary, isPrimary: true, when, filter, keysOf: (object) => [keyOf(object)] })],
      watched: new Set([primary]),
      unfiltered: new Set(when ? [] : [primary]),
      finalizers: new Map(),
      needs: primaryNeeds(primary),
    };
  }

  get name(): string {
    return this.definition.name;
  }

  /** Reconciles an object when a child that it controls changes. */
  owns<C extends KubeObject>(source: Watchable<C>, options: OwnsOptions<C> = {}): this {
    checkKnown('owns', options, [...SCOPE, 'when', 'verbs']);
    const when = anyOf(options.when);
    return this.#declare(source, options, (definition, cache) => {
      watchChildren(definition, cache, when);
      definition.needs.push(...childNeeds(definition.primary, cache, options.verbs));
    });
  }

  /** Reconciles the objects that `map` names when another changes. On an update, it maps the old and the new state. */
  watches<W extends KubeObject>(
    source: Watchable<W>,
    map: (object: W) => ObjectRef | readonly ObjectRef[] | undefined | null,
    options: TriggerOptions<W> = {},
  ): this {
    checkKnown('watches', options, [...SCOPE, 'when']);
    checkFunction('watches', map);
    const keysOf = (object: KubeObject): string[] => {
      const refs = map(object as W) ?? [];
      if (refs instanceof Promise) {
        refs.catch(() => {});
        throw new UsageError('a mapping function must not be async; read from a cache');
      }
      return [refs].flat().map((ref) => this.#keyOf(ref, object.metadata.namespace));
    };
    const when = anyOf(options.when);
    return this.#declare(source, options, ({ sources, watched }, cache) => {
      sources.push(informerSource({ cache, when, keysOf }));
      watched.add(cache);
    });
  }

  /**
   * Caches a resource, and makes what a run reads of it that key's triggers: an object by name, a list, or a lookup in
   * an informer's index. The key runs again when the answer would differ.
   */
  tracks<R extends KubeObject>(source: Watchable<R>, options: TriggerOptions<R> = {}): this {
    checkKnown('tracks', options, [...SCOPE, 'when']);
    const when = anyOf(options.when);
    return this.#declare(source, options, (definition, cache) => {
      if (definition.tracked.has(cache))
        throw new UsageError(`this informer of ${qualifiedName(cache.resource)} is already tracked`);
      definition.tracked.set(cache, when);
      watchLabelChildren(definition, cache, when);
      if (isInformer(source)) definition.tracksInformer = true;
    });
  }

  /** Caches a resource for `ctx.get` and `ctx.list`. Its changes trigger nothing. */
  reads<R extends KubeObject>(source: Watchable<R>, options: ScopeOptions = {}): this {
    checkKnown('reads', options, SCOPE);
    return this.#declare(source, options);
  }

  /** Adds verbs to the preflight and the manifests, by default in the primary resource's namespaces. */
  needs(resource: Resource, verbs: readonly string[], options: NeedsOptions = {}): this {
    this.#host.checkOpen();
    this.definition.needs.push(declaredNeed(resource, verbs, options, () => this.definition.primary.namespaces));
    return this;
  }

  /**
   * Adds the finalizer before an object's first reconcile. Once the object is being deleted, `cleanup` runs in place
   * of the reconciler, and the finalizer is removed when it returns without `requeueAfterMs`.
   */
  finalizer(name: string, cleanup: Reconciler<T, ReconcileContext<T>>, options: FinalizerOptions = {}): this {
    this.#host.checkOpen();
    checkKnown('a finalizer', options, ['onLeave']);
    const { onLeave = 'report' } = options;
    if (onLeave !== 'report' && onLeave !== 'cleanup') {
      throw new UsageError(`onLeave is "report" or "cleanup", not ${JSON.stringify(onLeave)}`);
    }
    const { primary, finalizers, needs } = this.definition;
    if (typeof name !== 'string' || !/^[a-z0-9][-a-z0-9.]*\/\w[-\w.]{0,62}$/.test(name)) {
      throw new UsageError(`name a finalizer like "example.com/cleanup", not ${JSON.stringify(name)}`);
    }
    if (finalizers.has(name)) throw new UsageError(`the finalizer "${name}" is already declared`);
    requireMetadata(primary, 'a finalizer', ['finalizers', 'deletionTimestamp']);
    checkFunction('finalizer', cleanup);
    if (finalizers.size === 0) this.definition.sources.push(strandedSource(this.definition));
    finalizers.set(name, { cleanup: cleanup as Reconciler<KubeObject, unknown>, onLeave });
    needs.push({ resource: primary.resource, verbs: ['get', 'patch'], namespaces: () => primary.namespaces });
    return this;
  }

  /**
   * Runs for a key whose object has left the cache or is not in it, perhaps more than once. A deletion can go
   * unheard when the key changes hands between processes: for cleanup that must happen, use a finalizer.
   */
  onGone(hook: Reconciler<Gone<T>, KeyContext>): this {
    this.#checkUnset('onGone');
    this.definition.onGone = checkFunction('onGone', hook) as Definition['onGone'];
    return this;
  }

  /** Sets the function that brings the world in line with one object. */
  reconcile(reconciler: Reconciler<T, ReconcileContext<T>>): this {
    this.#checkUnset('reconcile');
    this.definition.reconcile = checkFunction('reconcile', reconciler) as Reconciler<KubeObject, unknown>;
    return this;
  }

  /** Asks for a reconcile, for a cause outside the cluster. It does nothing unless this process leads, or holds the key's shard. */
  trigger(ref: ObjectRef, options: AddOptions = {}): void {
    this.#host.trigger(this.definition, this.#keyOf(ref, undefined), options);
  }

  /** Says why a key ran, or why not: its state in this process, its last runs, and what it tracks. It changes nothing. */
  inspect(ref: ObjectRef): Inspection {
    return this.#host.inspect(this.definition, this.#keyOf(ref, undefined));
  }

  #keyOf(ref: ObjectRef, fallback: string | undefined): string {
    const { resource } = this.definition.primary;
    const { name, namespace = fallback } = nameOf(ref);
    if (!name || (resource.namespaced && !namespace)) {
      const form = resource.namespaced ? 'namespace/name' : 'name';
      throw new UsageError(`${JSON.stringify(keyOf(ref))} is not the ${form} of one of the ${qualifiedName(resource)}`);
    }
    return keyOf({ namespace: resource.namespaced ? namespace : undefined, name });
  }

  #checkUnset(part: 'reconcile' | 'onGone'): void {
    this.#host.checkOpen();
    if (this.definition[part]) throw new UsageError(`the controller "${this.name}" already has its ${part} function`);
  }

  /** Adds a cache to the definition for its cluster. For another cluster than its own, the controller may be running. */
  #declare<R extends KubeObject>(
    source: Watchable<R>,
    options: ScopeOptions,
    use: (definition: Definition, cache: Cache) => void = () => {},
  ): this {
    const own = this.definition;
    const cluster = this.#clusterOf(source);
    if (!cluster || cluster === own.cluster) this.#host.checkOpen();
    const declareIn = (definition: Definition): void => {
      const cache = cacheOf(definition.cluster, source, options);
      cache.group.applied.managers.add(own.fieldManager);
      use(definition, cache);
      definition.caches.add(cache);
      if (definition !== own) own.declared.emit(definition.cluster);
    };
    declareIn(definitionIn(own, cluster ?? own.cluster));
    if (!cluster) own.repeatable.push({ resource: source as Resource, declareIn });
    return this;
  }

  /** Undefined for a resource, which is in no particular cluster. */
  #clusterOf<R extends KubeObject>(source: Watchable<R>): ManagedCluster | undefined {
    if (!isInformer(source)) return undefined;
    const cluster = this.#host.clusters.all.find(({ caches }) => caches.includes(source as unknown as Cache));
    if (cluster) return cluster;
    throw new UsageError(
      "the informer must come from manager.cache or an added cluster's cache; for another, call trigger from it",
    );
  }
}

function isInformer(source: unknown): boolean {
  return source instanceof Object && 'subscribe' in source;
}

function cacheOf<R extends KubeObject>(cluster: ManagedCluster, source: Watchable<R>, options: ScopeOptions): Cache {
  const { namespaces, labelSelector, fieldSelector, resyncMs, optional } = options;
  const scope = { namespaces, labelSelector, fieldSelector, resyncMs, optional };
  if (!isInformer(source)) return cluster.cache.informer<KubeObject>(source as Resource, scope) as Cache;
  const [misplaced] = Object.entries(scope).find(([, value]) => value !== undefined) ?? [];
  if (misplaced) throw new UsageError(`give ${misplaced} to the informer when you make it`);
  return source as unknown as Cache;
}

function anyOf<T extends KubeObject>(when: TriggerOptions<T>['when']): Predicate | undefined {
  if (when === undefined) return undefined;
  const predicates = [when].flat().map((predicate) => checkFunction('when', predicate) as Predicate);
  return (before, after) => predicates.some((predicate) => predicate(before, after));
}

/** A promise would pass for true, and make every object the controller's. */
function checkedFilter<T>(filter: (object: T) => unknown): (object: KubeObject) => boolean {
  checkFunction('filter', filter);
  return (object) => {
    const verdict = filter(object as T);
    if (!(verdict instanceof Promise)) return Boolean(verdict);
    verdict.catch(() => {});
    throw new UsageError('a filter must not be async');
  };
}
