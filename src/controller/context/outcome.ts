// What the server's answer to a write says about the object.

import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import type { WriteOutcome } from '../../cache/write-tracker.ts';
import { ApiError, isMissingObject, NotFoundError, type Status } from '../../client/errors.ts';

export type Verb = 'apply' | 'create' | 'update' | 'patch' | 'delete';

/** A deletion may be answered with a Status, or with a refusal that its caller accepts. */
export type Answer = KubeObject | Status | ApiError;

export function outcomeOf(verb: Verb, resource: Resource, answer: Answer): WriteOutcome {
  if (isMissingObject(answer)) return { type: 'gone', uid: undefined };
  if (answer instanceof ApiError) return { type: answer instanceof NotFoundError ? 'unchanged' : 'unknown' };
  const object = answer as KubeObject;
  if (verb === 'delete' && !object.metadata?.uid) return { type: 'gone', uid: (answer as Status).details?.uid };
  // A subresource such as `scale` answers with another kind.
  if (object.kind !== resource.kind) return { type: 'unknown', metadata: object.metadata };
  const gone = object.metadata.deletionTimestamp ? !isHeld(resource, object) : verb === 'delete';
  return gone ? { type: 'gone', uid: object.metadata.uid } : { type: 'stored', object };
}

/** The write that lets a terminating object go is answered with a state that was never stored. */
function isHeld(
  resource: Resource,
  object: KubeObject & { readonly spec?: { readonly finalizers?: unknown[] } },
): boolean {
  const { finalizers, deletionGracePeriodSeconds } = object.metadata;
  const isNamespace = resource.group === '' && resource.plural === 'namespaces';
  return Boolean(finalizers?.length || deletionGracePeriodSeconds || (isNamespace && object.spec?.finalizers?.length));
}
