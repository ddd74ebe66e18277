// Puts together what a run can do. The members are closures, so a reconciler may destructure them.
import type { ObjectRef } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import type { ListFilter } from '../../cache/types.ts';
import { AlreadyExistsError } from '../../client/errors.ts';
import type { DeleteOptions, PatchOptions, WriteOptions } from '../../client/options.ts';
import type { Cluster } from '../clusters/types.ts';
import type * as T from '../types.ts';
import { apply, applyByKind } from './apply.ts';
import { accessTo, type ClusterAccess, ownAccess } from './cluster-access.ts';
import type { Owner } from './ownership.ts';
import { prune } from './prune.ts';
import { get, list, owned, served } from './reads.ts';
import type { Body, Run } from './run.ts';
import { conditionChange, conditionRemoval, statusChange } from './status-change.ts';
import { StatusWriter } from './status-writer.ts';
import { create, patch, remove, update } from './writes.ts';

type Source = T.Watchable<KubeObject>;
type ApplyOptions = T.ContextApplyOptions | undefined;

export function keyContext(run: Run, owner?: Owner): T.KeyContext {
  const { key, reasons, failures, signal, guard, logger, visits } = run;
  const context = Object.assign(clusterMembers(ownAccess(run, owner)), {
    key,
    reasons,
    failures,
    signal,
    guard,
    logger,
    event: (event: T.EventInput) => run.event(event, owner?.object),
    clusters: () => visits.list(),
    in: (cluster: Cluster | string) => {
      const access = accessTo(run, owner, visits.find(cluster));
      return Object.defineProperty(clusterMembers(access), 'ready', { get: access.isReady });
    },
  });
  return context as unknown as T.KeyContext;
}

export function reconcileContext(run: Run, object: KubeObject): T.ReconcileContext {
  const { calls, definition } = run;
  const writer = new StatusWriter(run, object);
  return Object.assign(keyContext(run, { resource: definition.primary.resource, object }), {
    setStatus: calls.wrap((change: object, options?: T.StatusOptions) =>
      writer.setStatus(statusChange(change, options)),
    ),
    setCondition: calls.wrap((condition: T.ConditionInput) => writer.setStatus(conditionChange(condition))),
    removeCondition: calls.wrap((type: string) => writer.setStatus(conditionRemoval(type))),
    addFinalizer: calls.wrap((name: string) => writer.setFinalizer(name, true)),
    removeFinalizer: calls.wrap((name: string) => writer.setFinalizer(name, false)),
  }) as T.ReconcileContext;
}

/** The reads and writes in one cluster. */
function clusterMembers({ run, reconciled, readable, call, withOwner }: ClusterAccess): object {
  const { calls, wanted } = run;
  return {
    get: (source: Source, ref: ObjectRef) => get(run, readable(source), ref),
    list: (source: Source, filter?: ListFilter) => list(run, readable(source), filter),
    served: (source: Source) => served(run, readable(source)),
    apply: calls.wrap((first: Resource | Body, second?: object, third?: ApplyOptions) =>
      wanted.follow(
        first instanceof Object && 'plural' in first
          ? withOwner(third, (owner) => apply(run, owner, first, second as Body, third))
          : withOwner(second as ApplyOptions, (owner) => applyByKind(run, owner, first, second)),
      ),
    ),
    create: calls.wrap((resource: Resource, object: Body, options?: WriteOptions & T.OwnerOptions) =>
      wanted.follow(
        withOwner(options, (owner) => create(run, owner, resource, object, options)),
        (error) => error instanceof AlreadyExistsError,
      ),
    ),
    update: calls.wrap((resource: Resource, object: KubeObject, options?: WriteOptions) =>
      call(() => update(run, resource, object, options)),
    ),
    patch: calls.wrap((resource: Resource, ref: ObjectRef, changes: object, options?: PatchOptions) =>
      call(() => patch(run, resource, ref, changes, options)),
    ),
    delete: calls.wrap((resource: Resource, ref: ObjectRef, options?: DeleteOptions) =>
      call(() => remove(run, resource, ref, options)),
    ),
    ...(reconciled && {
      owned: (source: Source) => owned(run, reconciled, readable(source)),
      prune: calls.wrap((source: Source) => call(() => prune(run, reconciled, readable(source)))),
    }),
  };
}
