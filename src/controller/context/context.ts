import type { ObjectMeta } from '../../api/generated/meta.ts';
import { keyOf, nameOf, type ObjectName, type ObjectRef } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import { qualifiedName, type Resource } from '../../api/resource.ts';
import type { ListFilter } from '../../cache/types.ts';
import type { Kube } from '../../client/client.ts';
import { ConflictError, NotFoundError } from '../../client/errors.ts';
import type { DeleteOptions, PatchOptions, WriteOptions } from '../../client/options.ts';
import { UsageError } from '../../core/errors.ts';
import { type Cache, covers, isWhole, sameResource } from '../caches.ts';
import { BY_CONTROLLER } from '../controller.ts';
import type { Definition } from '../definition.ts';
import { NotOwnedError, ObsoleteError } from '../errors.ts';
import type * as T from '../types.ts';
import { controllerOf, isShedding, type Owner, ownedBy } from './ownership.ts';
import type { RestMapper } from './rest-mapper.ts';
import { StatusWriter } from './status-writer.ts';
import type { Writer } from './writer.ts';

/** One run of one key. */
export interface Run extends Pick<T.KeyContext, 'key' | 'reasons' | 'failures' | 'signal' | 'guard' | 'logger'> {
  readonly kube: Kube;
  readonly definition: Definition;
  readonly restMapper: RestMapper;
  readonly writer: Writer;
  readonly event: (object: KubeObject, event: T.EventInput) => void;
  readonly report: (error: Error) => void;
}

type Source = T.Watchable<KubeObject>;
type Body = { readonly metadata?: ObjectMeta };

/** The members are closures, so a reconciler may destructure them. */
export function keyContext(run: Run, owner?: Owner): T.KeyContext {
  const { key, reasons, failures, signal, guard, logger } = run;
  const context = {
    ...{ key, reasons, failures, signal, guard, logger },
    get: (source: Source, ref: ObjectRef) => get(run, source, ref),
    list: (source: Source, filter?: ListFilter) =>
      union(cachesOf(run.definition.caches, source), (cache) => cache.list(filter)),
    apply: async (first: Resource | Body, second?: object, third?: T.ContextApplyOptions) =>
      first instanceof Object && 'plural' in first
        ? apply(run, owner, first, second as Body, third)
        : apply(run, owner, await run.restMapper.of((first ?? {}) as KubeObject, signal), first, second),
    create: async (resource: Resource, object: Body, given: WriteOptions & T.OwnerOptions = {}) => {
      const { owner: owns = true, ...options } = given;
      const draft = placed(run, owns ? owner : undefined, resource, object);
      const target = { namespace: draft.metadata.namespace, name: draft.metadata.name ?? '' };
      return run.writer.write({ resource, target }, options, (fenced) => run.kube.create(resource, draft, fenced));
    },
    update: async (resource: Resource, object: KubeObject, options: WriteOptions = {}) => {
      const aim = { resource, target: targetOf(run, resource, object) };
      return run.writer.write(aim, options, (fenced) => run.kube.update(resource, object, fenced));
    },
    patch: async (resource: Resource, ref: ObjectRef, patch: object, options: PatchOptions = {}) => {
      const target = targetOf(run, resource, ref);
      return run.writer.write({ resource, target }, options, (fenced) =>
        run.kube.patch(resource, target, patch, fenced),
      );
    },
    delete: (resource: Resource, ref: ObjectRef, options: DeleteOptions = {}) => remove(run, resource, ref, options),
  };
  return context as T.KeyContext;
}

export function reconcileContext(run: Run, object: KubeObject): T.ReconcileContext {
  const { primary, children } = run.definition;
  const subject = new StatusWriter(run.kube, primary, object, run.writer, run.signal);
  const { namespace, uid } = object.metadata;
  // The server accepts a reference from another namespace, as a copy of a child has, but it makes no child.
  const childrenIn = (cache: Cache): KubeObject[] =>
    cache.byIndex(BY_CONTROLLER, uid).filter(({ metadata }) => !namespace || metadata.namespace === namespace);
  return {
    ...keyContext(run, { resource: primary.resource, object }),
    owned: <R extends KubeObject>(source: T.Watchable<R>) =>
      union(cachesOf(children, source as Source, 'owns'), childrenIn) as R[],
    setStatus: async ({ conditions = [], ...fields }) => subject.setStatus({ fields, conditions, observes: true }),
    setCondition: (condition) => subject.setStatus({ fields: {}, conditions: [condition], observes: false }),
    addFinalizer: (name) => subject.setFinalizer(name, true),
    removeFinalizer: (name) => subject.setFinalizer(name, false),
    event: (event) => run.event(object, event),
  };
}

function cachesOf(declared: ReadonlySet<Cache>, source: Source, how = 'owns, watches or reads'): Cache[] {
  if ('subscribe' in source) {
    if (declared.has(source as Cache)) return [source as Cache];
    throw new UsageError(`this informer of ${qualifiedName(source.resource)} was not declared with ${how}`);
  }
  const all = [...declared].filter(
    ({ resource }) => sameResource(resource, source) && resource.version === source.version,
  );
  const whole = all.filter(isWhole);
  if (whole.length > 0) return whole;
  const remedy = all.length > 0 ? 'is cut down; pass its informer' : `is not declared; add it with ${how}`;
  throw new UsageError(`this controller's cache of ${qualifiedName(source)} ${remedy}`);
}

function union(caches: readonly Cache[], read: (cache: Cache) => KubeObject[]): KubeObject[] {
  if (caches.length === 1) return read(caches[0] as Cache);
  return [...new Map(caches.flatMap(read).map((object) => [keyOf(object), object])).values()];
}

function get(run: Run, source: Source, ref: ObjectRef): KubeObject | undefined {
  const resource = 'subscribe' in source ? source.resource : source;
  const target = targetOf(run, resource, ref);
  const caches = cachesOf(run.definition.caches, source).filter((cache) => covers(cache, target.namespace));
  // Unknown is not absent.
  if (caches.length === 0 || (resource.namespaced && !target.namespace)) {
    throw new UsageError(
      `cannot get ${qualifiedName(resource)} ${JSON.stringify(keyOf(target))}: it names no watched namespace`,
    );
  }
  return caches.map((cache) => cache.get(target)).find(Boolean);
}

function targetOf({ key }: Run, { namespaced }: Resource, ref: ObjectRef): ObjectName {
  const { namespace, name } = nameOf(ref);
  return { namespace: namespaced ? namespace || nameOf(key).namespace : undefined, name };
}

/** `object` with its namespace and its owner filled in. */
function placed(run: Run, owner: Owner | undefined, resource: Resource, object: Body): Required<Body> {
  if (!object?.metadata) throw new UsageError('the object has no metadata');
  const { namespace } = targetOf(run, resource, { name: '', ...object.metadata });
  const metadata = { ...object.metadata, namespace };
  // A cleanup may still need a child of its own, such as a Job.
  if (owner && isShedding(owner.object) && run.definition.finalizers.size === 0) {
    throw new ObsoleteError(`${owner.resource.kind} ${run.key} is being deleted`);
  }
  return { ...object, metadata: owner ? ownedBy(owner, metadata) : metadata };
}

function apply(
  run: Run,
  reconciled: Owner | undefined,
  resource: Resource,
  object: Body,
  { owner: owns = true, adopt = false, force = true, ...options }: T.ContextApplyOptions = {},
): Promise<KubeObject> {
  const target = targetOf(run, resource, { name: '', ...object?.metadata });
  const isSelf = sameResource(resource, run.definition.primary.resource) && keyOf(target) === run.key;
  const owner = owns && !isSelf && !options.subresource ? reconciled : undefined;
  const draft = placed(run, owner, resource, object);
  if (owner) checkOwned(run, owner, resource, target, adopt);
  // Without the UID, an apply to an object that has just been deleted would create it again.
  const body =
    isSelf && reconciled ? { ...draft, metadata: { uid: reconciled.object.metadata.uid, ...draft.metadata } } : draft;
  return run.writer.write({ resource, target }, { ...options, force }, (fenced) =>
    run.kube.apply(resource, body, fenced),
  );
}

/** Taking over someone's object would overwrite it, and have it deleted with the owner. */
function checkOwned(
  { definition, key }: Run,
  owner: Owner,
  resource: Resource,
  target: ObjectName,
  adopt: boolean,
): void {
  for (const cache of definition.caches) {
    const existing =
      sameResource(cache.resource, resource) && cache.keepsMetadata('ownerReferences') && cache.get(target);
    const controller = existing ? controllerOf(existing) : undefined;
    if (!existing || (controller ? controller.uid === owner.object.metadata.uid : adopt)) continue;
    const why = controller
      ? `${controller.kind} ${controller.name} (UID ${controller.uid}) controls it`
      : 'it exists without a controller; pass { adopt: true } to take it over';
    throw new NotOwnedError(`cannot apply ${resource.kind} ${keyOf(target)} for ${owner.resource.kind} ${key}: ${why}`);
  }
}

async function remove(run: Run, resource: Resource, ref: ObjectRef, options: DeleteOptions): Promise<void> {
  const target = targetOf(run, resource, ref);
  const implied = (nameOf(ref) as ObjectMeta).uid;
  const preconditions = options.preconditions ?? (implied ? { uid: implied } : undefined);
  const aim = { resource, target, uid: preconditions?.uid, deletes: true };
  await run.writer.write(aim, { ...options, preconditions }, (fenced) =>
    run.kube.delete(resource, target, fenced).catch((error) => {
      const replaced = error instanceof ConflictError && implied && !options.preconditions;
      if (error instanceof NotFoundError || replaced) return undefined;
      throw error;
    }),
  );
}
