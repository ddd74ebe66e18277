import type { ObjectRef } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { undefinedIfMissing } from '../client/errors.ts';
import type { JsonPatchOperation, RequestOptions } from '../client/options.ts';
import { isFailedCondition } from './failures.ts';

/** One label of one resource. */
export interface Target<T extends KubeObject> {
  readonly kube: Kube;
  readonly resource: Resource<T>;
  readonly label: string;
}

/** `object` is the latest state seen, or undefined if the object with that UID is gone. */
export type Outcome<T> =
  { readonly written: true; readonly object: T } | { readonly written: false; readonly object: T | undefined };

/** A consistent read. Undefined if there is no such object, or if it is not the one with `uid`. */
export async function readObject<T extends KubeObject>(
  { kube, resource }: Target<T>,
  ref: ObjectRef,
  uid: string | undefined,
  options: RequestOptions,
): Promise<T | undefined> {
  const object = await kube.get(resource, ref, options).catch(undefinedIfMissing);
  return uid === undefined || object?.metadata.uid === uid ? object : undefined;
}

/**
 * Sends the conditional patch that `plan` makes for the object. Each time the condition fails, it reads the object and
 * calls `plan` again. It gives up only when `plan` returns undefined for a state that was just read.
 */
export async function guardedPatch<T extends KubeObject>(
  target: Target<T>,
  seen: T,
  plan: (object: T) => JsonPatchOperation[] | undefined,
  { readFirst = false, ...options }: RequestOptions & { readonly readFirst?: boolean },
): Promise<Outcome<T>> {
  const read = (): Promise<T | undefined> => readObject(target, seen, seen.metadata.uid, options);
  let object = readFirst ? await read() : seen;
  for (let fresh = readFirst; object; fresh = true) {
    const patch = plan(object);
    if (!patch && fresh) break;
    let failure: unknown;
    try {
      if (patch) return { written: true, object: await target.kube.patch(target.resource, seen, patch, options) };
    } catch (error) {
      if (!isFailedCondition(error)) throw error;
      failure = error;
    }
    const planned = object.metadata.resourceVersion;
    object = await read();
    // Nothing changed, so the condition held, and the refusal has some other cause.
    if (fresh && object?.metadata.resourceVersion === planned) throw failure;
  }
  return { written: false, object };
}
