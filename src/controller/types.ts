// The contract between a reconciler and the loop that runs it.

import type { ObjectName, ObjectRef } from '../api/key.ts';
import type { DraftInput, KubeObject, Patch } from '../api/object.ts';
import type { CreatedFrom, Resource } from '../api/resource.ts';
import type { Informer, ListFilter } from '../cache/types.ts';
import type { ApplyOptions, DeleteOptions, JsonPatchOperation, PatchOptions, WriteOptions } from '../client/options.ts';
import type { Logger } from '../core/logger.ts';
import type { EventInput } from '../events/recorder.ts';
import type { Cluster } from './clusters/types.ts';

export type { EventInput };

/** A resource, or an informer from `manager.cache` when you want `select`, a transform or indexes, or from an added cluster. */
export type Watchable<T extends KubeObject> = Resource<T> | Informer<T>;

export interface ReconcileResult {
  /** Run again after this long, or sooner if something changes. */
  readonly requeueAfterMs?: number | undefined;
}

/** Returning ends the work on a key, and a throw retries it with backoff. */
export type Reconciler<In, Ctx> = (
  input: In,
  ctx: Ctx,
  // biome-ignore lint/suspicious/noConfusingVoidType: a function that returns nothing must fit
) => Promise<ReconcileResult | void> | ReconcileResult | void;

/** A key whose object is not in the cache. */
export interface Gone<T> extends ObjectName {
  /** Its last state, if this process saw it leave. */
  readonly last: T | undefined;
}

/** One cause of a reconcile. */
export interface ReconcileReason {
  readonly type: 'initial' | 'created' | 'updated' | 'deleted' | 'resync' | 'triggered' | 'requeue' | 'retry';
  /** The kind and key of the object that changed. */
  readonly kind?: string;
  readonly key?: string;
  /**
   * The other cluster in which the change happened. Without a `kind`, the cluster itself was added (`created`), was
   * removed (`deleted`), or changed its `ready` (`updated`).
   */
  readonly cluster?: string;
  /** The change is one that this key's own reconcile wrote. */
  readonly own?: boolean;
}

/** A read that runs a key again when its answer changes. Without a `namespace`, it is about all of them. */
export interface TrackedRead {
  readonly type: 'get' | 'list' | 'index' | 'served';
  readonly kind: string;
  /** Absent for the controller's own cluster. */
  readonly cluster?: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly selector?: string;
  readonly index?: string;
  readonly value?: string;
}

export interface ConditionInput {
  readonly type: string;
  readonly status: boolean | 'True' | 'False' | 'Unknown';
  /** One CamelCase word. */
  readonly reason: string;
  readonly message?: string | undefined;
}

/** Fields to merge into a status. `null` or `undefined` removes one. Conditions are merged by their type. */
export type StatusChange<T> = ('status' extends keyof T
  ? Patch<Omit<NonNullable<T['status' & keyof T]>, 'conditions'>>
  : object) & { readonly conditions?: readonly ConditionInput[] | undefined };

/** The options of `ctx.setStatus`. */
export interface StatusOptions {
  /** Each field that is given takes the place of the stored one whole, so the keys that a map leaves out are removed. */
  readonly replace?: boolean | undefined;
}

export interface OwnerOptions {
  /**
   * By default the reconciled object owns the child by reference. `'label'` is for a child in another namespace, or a
   * cluster-scoped one. `false` sets no owner, and then nothing keeps an apply from overwriting another's object.
   */
  readonly owner?: boolean | 'label' | undefined;
}

export interface ContextApplyOptions extends ApplyOptions, OwnerOptions {
  /** Take over an object that exists without a controller, rather than fail with a NotOwnedError. */
  readonly adopt?: boolean | undefined;
}

/**
 * Reads and writes for one run. A write is refused once `signal` has aborted or the leadership has lapsed, and the
 * caches show it as soon as it returns. Where a namespace is left out, the key's own is meant.
 */
export interface KeyContext {
  readonly key: string;
  /** Why this run happens: up to 16 distinct causes since the last one. */
  readonly reasons: readonly ReconcileReason[];
  /** How many runs of this key have failed in a row. */
  readonly failures: number;
  /** Aborts at the timeout, when the leadership is lost, or when a shutdown will wait no longer. */
  readonly signal: AbortSignal;
  /** Throws once this run may no longer write. Call it just before a write elsewhere, or pass it as a request's `guard`. */
  readonly guard: () => void;
  /** Adds the controller's name and the key to each line. */
  readonly logger: Logger;
  /** Reads from the cache of a resource that the controller declared. With `tracks`, the read becomes a trigger. */
  get<R extends KubeObject>(source: Watchable<R>, ref: ObjectRef): R | undefined;
  /** Lists from the cache, in every watched namespace unless `filter` names one. */
  list<R extends KubeObject>(source: Watchable<R>, filter?: ListFilter): R[];
  /**
   * Whether the server has a resource that was declared with `{ optional: true }`. The key runs again when the answer
   * changes.
   */
  served<R extends KubeObject>(source: Watchable<R>): boolean;
  /** `apply`, for an object that carries its `apiVersion` and `kind`. */
  apply<O extends { readonly apiVersion?: string; readonly kind?: string; readonly metadata?: object }>(
    object: O & { readonly plural?: undefined },
    options?: ContextApplyOptions,
  ): Promise<O & KubeObject>;
  // The compiler explains a mistake by the last overload, so the usual one goes last.
  /**
   * Server-side apply, forced by default, with the reconciled object as the owner. It throws a NotOwnedError rather than
   * take over another's object, and sends nothing if nothing would change.
   */
  apply<R extends KubeObject>(
    resource: Resource<R>,
    object: NoInfer<Patch<R>>,
    options?: ContextApplyOptions,
  ): Promise<R>;
  /** Creates an object, with the reconciled object as the owner. */
  create<R extends KubeObject, Input extends KubeObject = R>(
    resource: Resource<R> & CreatedFrom<Input>,
    object: NoInfer<DraftInput<Input>>,
    options?: WriteOptions & OwnerOptions,
  ): Promise<R>;
  update<R extends KubeObject>(resource: Resource<R>, object: NoInfer<R>, options?: WriteOptions): Promise<R>;
  patch<R extends KubeObject>(
    resource: Resource<R>,
    ref: ObjectRef,
    patch: NoInfer<Patch<R>> | readonly JsonPatchOperation[],
    options?: PatchOptions,
  ): Promise<R>;
  /**
   * An object that is already gone is no error. Given an object, it deletes that one and no successor of its name.
   * Its dependents are deleted in the background, unless `propagationPolicy` says otherwise.
   */
  delete(resource: Resource, ref: ObjectRef, options?: DeleteOptions): Promise<void>;
  /** Reads and writes in another cluster. The context itself works in that of the controller's primary resource. */
  in(cluster: Cluster | string): ClusterContext;
  /** The clusters from `manager.addCluster`. The key runs again when one is added or removed. */
  clusters(): Cluster[];
  /** Records a Kubernetes Event on the object in `about`, in the background. */
  event(event: EventInput & { readonly about: KubeObject }): void;
}

/**
 * A run's reads and writes in one cluster; `ctx.in` gives it. In another cluster than the controller's own, a child is
 * owned by label, and a read of a cache that is not synced puts the run off until it is.
 */
export interface ClusterContext
  extends Pick<KeyContext, 'get' | 'list' | 'served' | 'apply' | 'create' | 'update' | 'patch' | 'delete'> {
  /**
   * False while one of the controller's caches of this cluster is failing. The key runs again when the answer changes.
   * While a first list is under way and has not failed, asking puts the run off.
   */
  readonly ready: boolean;
}

/** The context of a run whose object exists. */
export interface ReconcileContext<T extends KubeObject = KubeObject> extends KeyContext {
  in(cluster: Cluster | string): ClusterContext & Pick<ReconcileContext<T>, 'owned' | 'prune'>;
  /** The cached objects that the reconciled object controls, by reference or by label. It needs `owns` or `tracks`. */
  owned<R extends KubeObject>(source: Watchable<R>): R[];
  /**
   * Deletes the children of this kind that this run has not applied or created, so call it last. If an apply or a
   * create of this run has failed, it deletes nothing and throws.
   */
  prune<R extends KubeObject>(source: Watchable<R>): Promise<void>;
  /** Merges `change` deeply into the status and sets `observedGeneration`. Nothing is sent if nothing would change. */
  setStatus(change: StatusChange<T>, options?: StatusOptions): Promise<void>;
  /** Sets one condition and leaves the rest of the status alone. Nothing is sent if nothing would change. */
  setCondition(condition: ConditionInput): Promise<void>;
  /** Removes the condition of this type, if there is one, and leaves the rest of the status alone. */
  removeCondition(type: string): Promise<void>;
  addFinalizer(name: string): Promise<void>;
  removeFinalizer(name: string): Promise<void>;
  /** Records a Kubernetes Event on the object, in the background. Repeats are counted, and floods are limited. */
  event(event: EventInput): void;
}
