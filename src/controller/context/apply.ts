// `ctx.apply`: it never takes over another's object, and sends nothing that would change nothing.
import { keyOf, type ObjectName } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import { type Resource, sameResource } from '../../api/resource.ts';
import { checkOptions } from '../../client/arguments.ts';
import { asApplied } from '../../client/calls.ts';
import { ConflictError } from '../../client/errors.ts';
import type { ApplyOptions } from '../../client/options.ts';
import { retryOnConflict } from '../../client/retry-on-conflict.ts';
import { hasCause } from '../../client/retry-policy.ts';
import { isRemote } from '../definition.ts';
import { NotOwnedError } from '../errors.ts';
import type { ContextApplyOptions } from '../types.ts';
import { type Apply, changesNothing, droppedFields, fingerprint } from './apply-diff.ts';
import { draftOf } from './draft.ts';
import { type Existing, findCached, readExisting } from './existing.ts';
import { labelOwnerOf, ownerUidOf } from './owner-label.ts';
import { controllerOf, type Owner, ownerFor } from './ownership.ts';
import { type Body, type Run, targetOf } from './run.ts';
import { SKIPPED } from './write-log.ts';

/**
 * No stored object has this version, since etcd's first write gets revision 2. The server ignores an apply's version
 * when it creates the object, and checks it when there is one, so with this version an apply can only create.
 */
const CREATE_ONLY = '1';

/** A child that others write all the time would never be written, so after this many conflicts only its UID is named. */
export const VERSIONED_ATTEMPTS = 3;

interface Request extends Apply {
  readonly target: ObjectName;
  readonly wanted: Required<Body>;
  readonly options: ApplyOptions;
  /** Undefined if the object is not to be a child. */
  readonly owner: Owner | undefined;
  readonly adopt: boolean;
  /** The UID that the object must have, if it is the reconciled one. */
  readonly selfUid: string | undefined;
  /** Whether it may go unsent. The server is to check any precondition that the caller gave. */
  readonly skippable: boolean;
}

export async function apply(
  run: Run,
  reconciled: Owner | undefined,
  resource: Resource,
  object: Body,
  given: ContextApplyOptions = {},
): Promise<KubeObject> {
  const request = requestOf(run, reconciled, resource, object, given);
  run.wanted.want(resource, request.target);
  run.guard();
  given.signal?.throwIfAborted();
  const { owner, skippable } = request;
  if (!owner) {
    // With no ownership to check, a read that fails costs only the chance to skip.
    const existing = skippable ? await existingFor(run, request).catch(() => undefined) : undefined;
    return skipped(run, request, existing) ?? send(run, request, existing?.object, { uid: request.selfUid });
  }
  const outcome = await retryOnConflict((attempt) => applyChild(run, request, owner, attempt), run);
  if (outcome instanceof ConflictError) throw outcome;
  return outcome;
}

/** `apply`, for an object that carries its `apiVersion` and `kind`. */
export async function applyByKind(
  run: Run,
  reconciled: Owner | undefined,
  object: Body,
  options?: ContextApplyOptions,
): Promise<KubeObject> {
  return apply(run, reconciled, await run.restMapper.of((object ?? {}) as KubeObject, run.signal), object, options);
}

/**
 * The apply names the version in which the object was seen to be ours, or absent, so the server refuses it if that has
 * changed. It returns a conflict that another attempt cannot mend, and throws one that it can.
 */
async function applyChild(
  run: Run,
  request: Request,
  owner: Owner,
  attempt: number,
): Promise<KubeObject | ConflictError> {
  const { uid, resourceVersion } = request.wanted.metadata;
  const existing = await (attempt > 0 || resourceVersion
    ? readExisting(run, request, true)
    : existingFor(run, request));
  const { object } = existing;
  if (object) checkOwned(run, request, owner, object);
  try {
    const isBusy = object && attempt >= VERSIONED_ATTEMPTS;
    const seen = isBusy
      ? { uid: object.metadata.uid }
      : { resourceVersion: object?.metadata.resourceVersion ?? CREATE_ONLY };
    return skipped(run, request, existing) ?? (await send(run, request, object, seen));
  } catch (error) {
    const callersFault =
      resourceVersion || (uid && uid !== object?.metadata.uid) || hasCause(error, 'FieldManagerConflict');
    if (error instanceof ConflictError && existing.from === 'server' && callersFault) return error;
    throw error;
  }
}

function requestOf(
  run: Run,
  reconciled: Owner | undefined,
  resource: Resource,
  object: Body,
  { owner: owns, adopt = false, force = true, ...rest }: ContextApplyOptions,
): Request {
  checkOptions('apply', rest);
  const { subresource, dryRun, fieldManager = run.definition.fieldManager } = rest;
  const target = targetOf(run, resource, { name: '', ...object?.metadata });
  const isSelf =
    !isRemote(run.definition) && sameResource(resource, run.definition.primary.resource) && keyOf(target) === run.key;
  const wanted = ownerFor(reconciled, owns);
  const owner = isSelf || subresource ? undefined : wanted;
  // A copy, since the caller may change its object while this waits.
  const draft = asApplied(resource, draftOf(run, owner, resource, object));
  const preconditioned = Boolean(draft.metadata.uid || draft.metadata.resourceVersion);
  return {
    resource,
    target,
    wanted: draft,
    owner,
    adopt,
    fieldManager,
    subresource,
    options: { ...rest, force },
    // Without the UID, an apply to an object that has just been deleted would create it again.
    selfUid: isSelf ? reconciled?.object.metadata.uid : undefined,
    skippable: !dryRun && !preconditioned && (subresource ?? 'status') === 'status',
  };
}

/** A cached object that differs from the apply is enough to send it. To skip it, the cache must not be able to hide drift. */
async function existingFor(run: Run, request: Request): Promise<Existing> {
  const cached = findCached(run, request, request.wanted.metadata.labels);
  if (cached && !(cached.from === 'cache' && cached.object && isUnchanged(run, request, cached.object))) return cached;
  return readExisting(run, request, request.owner !== undefined);
}

/** Taking over someone's object would overwrite it, and have it deleted with the owner. */
function checkOwned({ key, writer }: Run, request: Request, owner: Owner, existing: KubeObject): void {
  const { resource, target, adopt } = request;
  const uid = ownerUidOf(resource, existing);
  if (uid ? uid === owner.object.metadata.uid : adopt) return;
  const controller = controllerOf(existing);
  const other = controller ? `${controller.kind} ${controller.name}` : labelOwnerOf(resource, existing)?.identity;
  const why = uid
    ? `${other} (UID ${uid}) controls it`
    : 'it exists without a controller; pass { adopt: true } to take it over';
  writer.log('apply', request, NotOwnedError.name);
  throw new NotOwnedError(`cannot apply ${resource.kind} ${keyOf(target)} for ${owner.resource.kind} ${key}: ${why}`);
}

function isUnchanged({ fingerprints: { earlier, used } }: Run, request: Request, object: KubeObject): boolean {
  if (!request.skippable || (request.selfUid && request.selfUid !== object.metadata.uid)) return false;
  if (changesNothing(request, object)) return true;
  if (!earlier && used.size === 0) return false;
  const print = fingerprint(request, object);
  if (print && earlier?.has(print)) used.add(print);
  return print !== undefined && used.has(print);
}

/** The object, if the apply need not be sent. */
function skipped(run: Run, request: Request, existing: Existing | undefined): KubeObject | undefined {
  if (!(existing?.object && isUnchanged(run, request, existing.object))) return undefined;
  run.writer.log('apply', request, SKIPPED);
  return existing.object;
}

/** The caller's own preconditions go before ours. */
async function send(
  run: Run,
  request: Request,
  before: KubeObject | undefined,
  ours: { uid?: string; resourceVersion?: string },
): Promise<KubeObject> {
  const { resource, wanted: draft, options, skippable } = request;
  const { uid, resourceVersion } = draft.metadata;
  const metadata = {
    ...draft.metadata,
    uid: uid || ours.uid,
    resourceVersion: resourceVersion || ours.resourceVersion,
  };
  const stored = await run.writer.write('apply', request, options, (guarded) =>
    run.kube.apply(resource, { ...draft, metadata }, guarded),
  );
  if (skippable && !changesNothing(request, stored) && !droppedFields(request, before, stored)) {
    const print = fingerprint(request, stored);
    if (print) run.fingerprints.used.add(print);
  }
  return stored;
}
