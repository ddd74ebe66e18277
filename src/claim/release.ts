import { keyOf, type ObjectRef } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import type { WaitOptions } from '../cache/types.ts';
import type { Kube } from '../client/client.ts';
import { mayHaveHappened } from '../client/errors.ts';
import { checkLabel, checkValue } from '../labels/label.ts';
import { isOutage, persist } from './failures.ts';
import { guardedPatch, type Outcome, readObject, type Target } from './guarded-patch.ts';
import { recordPatch } from './patches.ts';
import { entryOf, recordOf } from './record.ts';
import { DEFAULT_TIMEOUT_MS, waitScope } from './wait-scope.ts';

/**
 * Removes the claim that `held` shows, and retries through outages. It never removes a later claim by the same owner.
 */
export async function giveBack<T extends KubeObject>(
  target: Target<T>,
  held: T,
  signal: AbortSignal,
): Promise<{ readonly released: boolean; readonly object: T | undefined }> {
  const { label } = target;
  const isSame = (object: T): boolean =>
    entryOf(object, 'labels', label) === entryOf(held, 'labels', label) &&
    recordOf(object, label)?.id === recordOf(held, label)?.id;
  let unanswered = false;
  const retryIf = (error: Error): boolean => {
    unanswered ||= isOutage(error) && mayHaveHappened(error);
    return isOutage(error);
  };
  const { written, object } = await persist<Outcome<T>>(target.kube.clock, { signal, retryIf }, (round, failures) =>
    guardedPatch(target, held, (current) => (isSame(current) ? recordPatch(current, label, undefined) : undefined), {
      signal: round,
      readFirst: failures > 0,
    }),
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
