// The context's writes other than `apply`.
import { randomInt } from 'node:crypto';
import type { ObjectMeta } from '../../api/generated/meta.ts';
import { nameOf, type ObjectRef } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import { AlreadyExistsError, ConflictError, NotFoundError } from '../../client/errors.ts';
import type { DeleteOptions, PatchOptions, WriteOptions } from '../../client/options.ts';
import type { OwnerOptions } from '../types.ts';
import { draftOf } from './draft.ts';
import { type Owner, ownerFor } from './ownership.ts';
import { type Body, type Run, targetOf } from './run.ts';

/** The server's own rules for `generateName`. */
const GENERATED = { alphabet: 'bcdfghjklmnpqrstvwxz2456789', length: 5, maxPrefix: 58, attempts: 8 };

/**
 * For a cached kind, the name that `generateName` asks for is picked here and not by the server. If the answer is then
 * lost, one read by name tells whether the object exists.
 */
export async function create(
  run: Run,
  reconciled: Owner | undefined,
  resource: Resource,
  object: Body,
  { owner: owns, ...options }: WriteOptions & OwnerOptions = {},
): Promise<KubeObject> {
  const owner = ownerFor(reconciled, owns);
  const { namespace, name: given, generateName } = draftOf(run, undefined, resource, object).metadata;
  const generates = !given && generateName && run.writer.isCached(resource, namespace);
  for (let attempt = 1; ; attempt++) {
    const name = generates ? generatedName(generateName) : given;
    // The marks of a child that is owned by label hold its name.
    const draft = draftOf(run, owner, resource, { ...object, metadata: { ...object.metadata, name } });
    const target = { namespace, name: name ?? '' };
    if (given) run.wanted.want(resource, target);
    try {
      const created = await run.writer.write('create', { resource, target }, options, (guarded) =>
        run.kube.create(resource, draft, guarded),
      );
      if (!given) run.wanted.want(resource, created);
      return created;
    } catch (error) {
      if (!(generates && error instanceof AlreadyExistsError && attempt < GENERATED.attempts)) throw error;
    }
  }
}

export function update(
  run: Run,
  resource: Resource,
  object: KubeObject,
  options: WriteOptions = {},
): Promise<KubeObject> {
  const aim = { resource, target: targetOf(run, resource, object) };
  return run.writer.write('update', aim, options, (guarded) => run.kube.update(resource, object, guarded));
}

export function patch(
  run: Run,
  resource: Resource,
  ref: ObjectRef,
  changes: object,
  options: PatchOptions = {},
): Promise<KubeObject> {
  const target = targetOf(run, resource, ref);
  return run.writer.write('patch', { resource, target }, options, (guarded) =>
    run.kube.patch(resource, target, changes, guarded),
  );
}

export async function remove(run: Run, resource: Resource, ref: ObjectRef, options: DeleteOptions = {}): Promise<void> {
  const target = targetOf(run, resource, ref);
  const implied = options.preconditions ? undefined : (nameOf(ref) as ObjectMeta).uid;
  const preconditions = implied ? { uid: implied } : options.preconditions;
  // This is kubectl's default. The server's own would orphan the pods of a Job.
  const propagationPolicy = options.propagationPolicy ?? 'Background';
  await run.writer.write('delete', { resource, target }, { ...options, preconditions, propagationPolicy }, (guarded) =>
    run.kube.deleteWithStatus(resource, target, guarded).catch((error) => {
      // A conflict on the UID means that a successor has the name.
      if (error instanceof NotFoundError || (error instanceof ConflictError && implied)) return error;
      throw error;
    }),
  );
}

function generatedName(prefix: string): string {
  const { alphabet, length, maxPrefix } = GENERATED;
  return prefix.slice(0, maxPrefix) + Array.from({ length }, () => alphabet[randomInt(alphabet.length)]).join('');
}
