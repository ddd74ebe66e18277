import type { KubeObject } from '../api/object.ts';
import { type Resource, sameResource } from '../api/resource.ts';
import type { Access } from '../client/options.ts';
import type { Clock } from '../core/clock.ts';
import type { Listeners } from '../core/listeners.ts';
import { checkKnown } from '../core/options.ts';
import type { PacingOptions } from '../queue/options.ts';
import type { Cache } from './caches.ts';
import type { ManagedCluster } from './clusters/cluster.ts';
import type { FinalizerOptions, NeedsOptions } from './options.ts';
import type { Predicate } from './predicates.ts';
import type { TriggerSource } from './source.ts';
import type { Gone, KeyContext, ReconcileContext, Reconciler } from './types.ts';

/** Verbs on a resource. `namespaces` is asked at start, and undefined means all. */
export interface Need extends Pick<Access, 'resource' | 'subresource' | 'name'> {
  readonly verbs: readonly string[];
  readonly namespaces: () => readonly string[] | undefined;
  /** Its requests carry no name, so a rule with `resourceNames` cannot allow them. */
  readonly nameless?: boolean;
  /** Only some reconcilers use it, so its lack does not stop the start. */
  readonly optional?: boolean;
  /** The manifests grant it, and the preflight does not ask about it. */
  readonly unchecked?: boolean;
}

/** The need that a user declares with `needs`. */
export function declaredNeed(
  resource: Resource,
  verbs: readonly string[],
  options: NeedsOptions,
  usualNamespaces: Need['namespaces'],
): Need {
  checkKnown('needs', options, ['subresource', 'name', 'namespaces']);
  const { subresource, name, namespaces } = options;
  return { resource, subresource, name, verbs, namespaces: () => namespaces ?? usualNamespaces() };
}

export interface Finalizer {
  readonly cleanup: Reconciler<KubeObject, ReconcileContext>;
  readonly onLeave: NonNullable<FinalizerOptions['onLeave']>;
}

/** A declaration that named a resource and not an informer, and so can be repeated in any cluster. */
export interface Repeatable {
  readonly resource: Resource;
  readonly declareIn: (definition: Definition) => void;
}

/**
 * All that was declared about one controller. Its caches are those of one cluster, at first the primary resource's. For
 * each other cluster that it uses, the controller has a further definition, which shares all but the `Watching`.
 */
export interface Definition extends Watching {
  readonly name: string;
  readonly cluster: ManagedCluster;
  /** The cluster of the primary resource, which is the controller's own. */
  readonly primaryCluster: ManagedCluster;
  /** The definitions for the other clusters. */
  readonly others: Map<ManagedCluster, Definition>;
  /** Each hears of a declaration in another cluster, which may come while the controller runs. */
  readonly declared: Listeners<ManagedCluster>;
  readonly repeatable: Repeatable[];
  /** The caches that it had in clusters that have been removed, each with the error that a read of it gets. */
  removedCaches?: WeakMap<Cache, unknown>;
  readonly clock: Clock;
  readonly primary: Cache;
  readonly filter: ((object: KubeObject) => boolean) | undefined;
  readonly concurrency: number;
  readonly timeoutMs: number;
  readonly catchUpTimeoutMs: number;
  readonly fieldManager: string;
  readonly pacing: PacingOptions;
  readonly finalizers: Map<string, Finalizer>;
  reconcile?: Reconciler<KubeObject, ReconcileContext>;
  onGone?: Reconciler<Gone<KubeObject>, KeyContext>;
}

/** What a controller watches, and needs, in one cluster. */
export interface Watching {
  /** Every cache that its context may read. */
  readonly caches: Set<Cache>;
  /** The caches given to `owns`, which are indexed by their objects' controllers. */
  readonly children: Set<Cache>;
  /** The caches given to `owns` or `tracks` that show who owns an object by label, and are indexed by that. */
  readonly labelCaches: Set<Cache>;
  /** Those of them that have no `when`. */
  readonly unfilteredByLabel: Set<Cache>;
  /**
   * Those of them that are given to `owns`, or in which a run has written or listed children. The children in the
   * others may be those of another controller of the same objects.
   */
  readonly usedByLabel: Set<Cache>;
  /** Whether a child that is owned by label has been seen or written. */
  ownsByLabel: boolean;
  /** The caches given to `tracks`, each with its `when`. */
  readonly tracked: Map<Cache, Predicate | undefined>;
  /** Whether one of those is an informer of the user's, which a run may read without its context. */
  tracksInformer: boolean;
  readonly sources: TriggerSource[];
  /** The caches whose events can run a key. */
  readonly watched: Set<Cache>;
  /** The primary and owned caches that have no `when`, so that every change to an object runs its key. */
  readonly unfiltered: Set<Cache>;
  readonly needs: Need[];
  /** The resources that were written as children without being watched, each of which has had its warning. */
  readonly unwatchedKinds: Set<string>;
  /** The resources, each with a namespace, whose `get` has been refused, so that it is not tried for each apply. */
  readonly unreadableKinds: Set<string>;
}

export function watchingNothing(): Watching {
  return {
    caches: new Set(),
    children: new Set(),
    labelCaches: new Set(),
    unfilteredByLabel: new Set(),
    usedByLabel: new Set(),
    ownsByLabel: false,
    tracked: new Map(),
    tracksInformer: false,
    sources: [],
    watched: new Set(),
    unfiltered: new Set(),
    needs: [],
    unwatchedKinds: new Set(),
    unreadableKinds: new Set(),
  };
}

/** Whether the definition is for a cluster other than the controller's own. */
export function isRemote({ cluster, primaryCluster }: Definition): boolean {
  return cluster !== primaryCluster;
}

/** The controller's definition for a cluster. `own` is the one for its own. */
export function definitionIn(own: Definition, cluster: ManagedCluster): Definition {
  if (cluster === own.cluster) return own;
  const definition = own.others.get(cluster) ?? { ...own, ...watchingNothing(), cluster };
  own.others.set(cluster, definition);
  return definition;
}

/** Drops the definition for a cluster that has been removed. */
export function undeclare(own: Definition, cluster: ManagedCluster): void {
  for (const cache of own.others.get(cluster)?.caches ?? []) {
    own.removedCaches ??= new WeakMap();
    own.removedCaches.set(cache, cluster.removed.reason);
  }
  own.others.delete(cluster);
}

/** In another cluster where nothing is declared for a resource, repeats what was declared for it by its name. */
export function declareOnFirstUse(definition: Definition, resource: Resource): void {
  const fits = (other: { readonly resource: Resource }): boolean =>
    sameResource(other.resource, resource) && other.resource.version === resource.version;
  if (!isRemote(definition) || [...definition.caches].some(fits)) return;
  for (const { declareIn } of definition.repeatable.filter(fits)) declareIn(definition);
}
