import { keyOf, nameOf, type ObjectRef } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { qualifiedName, type Resource } from '../api/resource.ts';
import type { InformerFactory } from '../cache/factory.ts';
import { UsageError } from '../core/errors.ts';
import { checkCount, checkDuration } from '../core/numbers.ts';
import { checkFunction, checkKnown } from '../core/options.ts';
import { type AddOptions, PACING_OPTIONS } from '../queue/options.ts';
import { WorkQueue } from '../queue/work-queue.ts';
import { type Cache, requireMetadata } from './caches.ts';
import { watchChildren, watchLabelChildren } from './children.ts';
import { type Definition, declaredNeed } from './definition.ts';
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
  readonly factory: InformerFactory;
  readonly fieldManager: string;
  /** Throws once the manager has been run. */
  checkOpen(): void;
  trigger(definition: Definition, key: string, options: AddOptions): void;
  inspect(definition: Definition, key: string): Inspection;
}

const SCOPE = ['namespaces', 'labelSelector', 'fieldSelector', 'resyncMs', 'optional'];
const OWN = ['when', 'filter', 'name', 'concurrency', 'timeoutMs', 'catchUpTimeoutMs', 'fieldManager'];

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
    const fieldManager = options.fieldManager ?? host.fieldManager;
    this.#host = host;
    const primary = this.#cacheOf(source, options);
    primary.group.applied.managers.add(fieldManager);
    const { resource } = primary;
    this.definition = {
      ...limits,
      name: options.name ?? resource.kind.toLowerCase(),
      fieldManager,
      primary,
      filter,
      pacing,
      caches: new Set([primary]),
      children: new Set(),
      labelCaches: new Set(),
      unfilteredByLabel: new Set(),
      usedByLabel: new Set(),
      ownsByLabel: false,
      tracked: new Map(),
      tracksInformer: false,
      sources: [informerSource({ cache: primary, isPrimary: true, when, filter, keysOf: (object) => [keyOf(object)] })],
      watched: new Set([primary]),
      unfiltered: new Set(when ? [] : [primary]),
      finalizers: new Map(),
      unwatchedKinds: new Set(),
      unreadableKinds: new Set(),
      needs: primaryNeeds(primary),
    };
  }

  get name(): string {
    return this.definition.name;
  }

  /** Reconciles an object when a child that it controls changes. */
  owns<C extends KubeObject>(source: Watchable<C>, options: OwnsOptions<C> = {}): this {
    checkKnown('owns', options, [...SCOPE, 'when', 'verbs']);
    const { primary, needs } = this.definition;
    const cache = this.#declare(source, options);
    watchChildren(this.definition, cache, anyOf(options.when));
    needs.push(...childNeeds(primary, cache, options.verbs));
    return this;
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
    const cache = this.#declare(source, options);
    this.definition.sources.push(informerSource({ cache, when: anyOf(options.when), keysOf }));
    this.definition.watched.add(cache);
    return this;
  }

  /**
   * Caches a resource, and makes what a run reads of it that key's triggers: an object by name, a list, or a lookup in
   * an informer's index. The key runs again when the answer would differ.
   */
  tracks<R extends KubeObject>(source: Watchable<R>, options: TriggerOptions<R> = {}): this {
    checkKnown('tracks', options, [...SCOPE, 'when']);
    const { tracked } = this.definition;
    const when = anyOf(options.when);
    const cache = this.#declare(source, options);
    if (tracked.has(cache))
      throw new UsageError(`this informer of ${qualifiedName(cache.resource)} is already tracked`);
    tracked.set(cache, when);
    watchLabelChildren(this.definition, cache, when);
    if (cache === (source as unknown)) this.definition.tracksInformer = true;
    return this;
  }

  /** Caches a resource for `ctx.get` and `ctx.list`. Its changes trigger nothing. */
  reads<R extends KubeObject>(source: Watchable<R>, options: ScopeOptions = {}): this {
    checkKnown('reads', options, SCOPE);
    this.#declare(source, options);
    return this;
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
   * Runs for a key whose object has left the cache or is not in it, perhaps more than once. A deletion while no
   * process leads goes unheard: for cleanup that must happen, use a finalizer.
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

  /** Asks for a reconcile, for a cause outside the cluster. It does nothing while this process does not lead. */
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

  #declare<R extends KubeObject>(source: Watchable<R>, options: ScopeOptions): Cache {
    const cache = this.#cacheOf(source, options);
    cache.group.applied.managers.add(this.definition.fieldManager);
    this.definition.caches.add(cache);
    return cache;
  }

  #cacheOf<R extends KubeObject>(source: Watchable<R>, options: ScopeOptions): Cache {
    this.#host.checkOpen();
    const { factory } = this.#host;
    const { namespaces, labelSelector, fieldSelector, resyncMs, optional } = options;
    const scope = { namespaces, labelSelector, fieldSelector, resyncMs, optional };
    if (!(source instanceof Object && 'subscribe' in source))
      return factory.informer<KubeObject>(source, scope) as Cache;
    const cache = factory.informers.find((informer) => informer === (source as unknown));
    if (!cache) throw new UsageError('the informer must come from manager.cache; for another, call trigger from it');
    const [misplaced] = Object.entries(scope).find(([, value]) => value !== undefined) ?? [];
    if (misplaced) throw new UsageError(`give ${misplaced} to the informer when you make it`);
    return cache as Cache;
  }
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
