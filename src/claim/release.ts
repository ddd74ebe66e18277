import { randomUUID } from 'node:crypto';
import { keyOf, type ObjectRef } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import type { WaitOptions } from '../cache/types.ts';
import type { Kube } from '../client/client.ts';
import { isOutage, mayHaveHappened } from '../client/errors.ts';
import type { JsonPatchOperation } from '../client/options.ts';
import { checkLabel, checkValue } from '../labels/label.ts';
import { persist } from './failures.ts';
import { guardedPatch, type Outcome, readObject, type Target } from './guarded-patch.ts';
import { recordPatch } from './patches.ts';
import { type ClaimRecord, entryOf, recordOf } from './record.ts';
import { DEFAULT_TIMEOUT_MS, waitScope } from './wait-scope.ts';

interface Removal<T> {
  readonly released: boolean;
  readonly object: T | undefined;
}

/**
 * Removes the claim that `held` shows, and retries through outages. It never removes a later claim by the same owner.
 */
export function giveBack<T extends KubeObject>(target: Target<T>, held: T, signal: AbortSignal): Promise<Removal<T>> {
  const { label } = target;
  const isSame = (object: T): boolean =>
    entryOf(object, 'labels', label) === entryOf(held, 'labels', label) &&
    recordOf(object, label)?.id === recordOf(held, label)?.id;
  return replaceClaim(target, held, isSame, undefined, signal);
}

/**
 * Undoes a claim that nobody was given. One with a key is undone only while it is pending, since any process may confirm
 * and use it. An object that was taken over goes back to its old owner, expired, so that it does not pass for a clean one.
 */
export function withdraw<T extends KubeObject>(
  target: Target<T>,
  claim: { readonly object: T; readonly record: ClaimRecord; readonly takenFrom: string | undefined },
  signal: AbortSignal,
): Promise<Removal<T>> {
  const isUnused = (object: T): boolean => {
    const record = recordOf(object, target.label);
    return record?.id === claim.record.id && (!record.key || record.pending === true);
  };
  const restored = claim.takenFrom === undefined ? undefined : { id: randomUUID(), owner: claim.takenFrom, ttlMs: 1 };
  return replaceClaim(target, claim.object, isUnused, restored, signal);
}

async function replaceClaim<T extends KubeObject>(
  target: Target<T>,
  held: T,
  applies: (object: T) => boolean,
  replacement: ClaimRecord | undefined,
  signal: AbortSignal,
): Promise<Removal<T>> {
  let unanswered = false;
  const retryIf = (error: Error): boolean => {
    unanswered ||= isOutage(error) && mayHaveHappened(error);
    return isOutage(error);
  };
  const plan = (object: T): JsonPatchOperation[] | undefined =>
    applies(object) ? recordPatch(object, target.label, replacement) : undefined;
  const { written, object } = await persist<Outcome<T>>(target.kube.clock, { signal, retryIf }, (round, failures) =>
    guardedPatch(target, held, plan, { signal: round, readFirst: failures > 0 }),
  );
  return { released: written || unanswered, object };
}

export interface ReleaseOptions extends WaitOptions {
  readonly label: string;
  readonly owner: string;
}

/**
 * Gives an object back if `owner` holds it, and says whether it did. This is for a process that does not have the
 * `Claim`, such as one that has restarted. It tries through outages for `timeoutMs`, by default a minute.
 */
export async function releaseClaim<T extends KubeObject>(
  kube: Kube,
  resource: Resource<T>,
  ref: ObjectRef,
  { label, owner, signal, timeoutMs = DEFAULT_TIMEOUT_MS }: ReleaseOptions,
): Promise<boolean> {
  checkLabel(label);
  checkValue(label, owner);
  const target = { kube, resource, label };
  const scope = waitScope(kube.clock, { signal, timeoutMs }, () => `releasing ${keyOf(ref)}`);
  try {
    const held = await persist(kube.clock, scope, (round) => readObject(target, ref, undefined, { signal: round }));
    if (!held || entryOf(held, 'labels', label) !== owner) return false;
    return (await giveBack(target, held, scope.signal)).released;
  } finally {
    scope.dispose();
  }
}
