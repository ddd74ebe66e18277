// Puts together what a run can do. The members are closures, so a reconciler may destructure them.
import type { ObjectRef } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import type { ListFilter } from '../../cache/types.ts';
import { AlreadyExistsError } from '../../client/errors.ts';
import type { DeleteOptions, PatchOptions, WriteOptions } from '../../client/options.ts';
import type * as T from '../types.ts';
import { apply, applyByKind } from './apply.ts';
import type { Owner } from './ownership.ts';
import { prune } from './prune.ts';
import { get, list, owned, served } from './reads.ts';
import type { Body, Run } from './run.ts';
import { conditionChange, conditionRemoval, statusChange } from './status-change.ts';
import { StatusWriter } from './status-writer.ts';
import { create, patch, remove, update } from './writes.ts';

type Source = T.Watchable<KubeObject>;

export function keyContext(run: Run, owner?: Owner): T.KeyContext {
  const { key, reasons, failures, signal, guard, logger, calls, wanted } = run;
  const context = {
    key,
    reasons,
    failures,
    signal,
    guard,
    logger,
    get: (source: Source, ref: ObjectRef) => get(run, source, ref),
    event: (event: T.EventInput) => run.event(event, owner?.object),
    list: (source: Source, filter?: ListFilter) => list(run, source, filter),
    served: (source: Source) => served(run, source),
    apply: calls.wrap((first: Resource | Body, second?: object, third?: T.ContextApplyOptions) =>
      wanted.follow(
        first instanceof Object && 'plural' in first
          ? apply(run, owner, first, second as Body, third)
          : applyByKind(run, owner, first, second),
      ),
    ),
    create: calls.wrap((resource: Resource, object: Body, options?: WriteOptions & T.OwnerOptions) =>
      wanted.follow(create(run, owner, resource, object, options), (error) => error instanceof AlreadyExistsError),
    ),
    update: calls.wrap((resource: Resource, object: KubeObject, options?: WriteOptions) =>
      update(run, resource, object, options),
    ),
    patch: calls.wrap((resource: Resource, ref: ObjectRef, changes: object, options?: PatchOptions) =>
      patch(run, resource, ref, changes, options),
    ),
    delete: calls.wrap((resource: Resource, ref: ObjectRef, options?: DeleteOptions) =>
      remove(run, resource, ref, options),
    ),
  };
  return context as T.KeyContext;
}

export function reconcileContext(run: Run, object: KubeObject): T.ReconcileContext {
  const { calls, definition } = run;
  const writer = new StatusWriter(run, object);
  return Object.assign(keyContext(run, { resource: definition.primary.resource, object }), {
    owned: <R extends KubeObject>(source: T.Watchable<R>) => owned(run, object, source as Source) as R[],
    prune: calls.wrap(<R extends KubeObject>(source: T.Watchable<R>) => prune(run, object, source as Source)),
    setStatus: calls.wrap((change: object, options?: T.StatusOptions) =>
      writer.setStatus(statusChange(change, options)),
    ),
    setCondition: calls.wrap((condition: T.ConditionInput) => writer.setStatus(conditionChange(condition))),
    removeCondition: calls.wrap((type: string) => writer.setStatus(conditionRemoval(type))),
    addFinalizer: calls.wrap((name: string) => writer.setFinalizer(name, true)),
    removeFinalizer: calls.wrap((name: string) => writer.setFinalizer(name, false)),
  });
}
