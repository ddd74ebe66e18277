import type { ObjectMeta, OwnerReference } from '../../api/generated/meta.ts';
import { keyOf } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import { UsageError } from '../../core/errors.ts';
import type { OwnerOptions } from '../types.ts';

/** The index of children by `controllerUidOf`. */
export const BY_CONTROLLER = 'kinform:controller-uid';

export interface Owner {
  readonly resource: Resource;
  readonly object: KubeObject;
  /** Whether the child at hand is marked with labels, and gets no owner reference. */
  readonly byLabel?: boolean;
  /** The ID of the owner's cluster, if the child at hand is in another. */
  readonly cluster?: string;
}

export function controllerOf({ metadata }: KubeObject): OwnerReference | undefined {
  return metadata.ownerReferences?.find(({ controller }) => controller);
}

export function controllerUidOf(child: KubeObject): string | undefined {
  return controllerOf(child)?.uid;
}

/** The owner that a write's option `owner` asks for. `reconciled` is undefined in a run without an object. */
export function ownerFor(reconciled: Owner | undefined, option: OwnerOptions['owner'] = true): Owner | undefined {
  if (typeof option !== 'string') return option ? reconciled : undefined;
  if (option !== 'label') throw new UsageError(`owner is true, false or "label", not ${JSON.stringify(option)}`);
  if (!reconciled) throw new UsageError("{ owner: 'label' } needs a reconciled object, and this key has none");
  return { ...reconciled, byLabel: true };
}

/** The key of the child's controller, if that is a `resource`. It goes by name, so a successor hears of it too. */
export function ownerKeys(resource: Resource, child: KubeObject): string[] {
  const owner = controllerOf(child);
  if (owner?.kind !== resource.kind || groupOf(owner.apiVersion) !== resource.group) return [];
  return [keyOf({ namespace: resource.namespaced ? child.metadata.namespace : undefined, name: owner.name })];
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

/** `metadata` with `owner` as its controller. */
export function ownedBy({ resource, object }: Owner, metadata: ObjectMeta): ObjectMeta {
  const { namespace, name, uid } = object.metadata;
  // The server accepts such a reference, and the garbage collector then deletes the child or never does.
  if (resource.namespaced && metadata.namespace !== namespace) {
    throw new UsageError(
      `${resource.kind} ${keyOf(object)} can own by reference only objects in its own namespace; pass { owner: 'label' }`,
    );
  }
  const others = metadata.ownerReferences?.filter((reference) => reference.uid !== uid) ?? [];
  const { apiVersion, kind } = resource;
  const reference = { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
  return { ...metadata, ownerReferences: [...others, reference] };
}

/** Whether the garbage collector is deleting or orphaning the object's children, which owning one anew would undo. */
export function isShedding({ metadata }: KubeObject): boolean {
  const { deletionTimestamp, finalizers = [] } = metadata;
  return Boolean(deletionTimestamp) && (finalizers.includes('foregroundDeletion') || finalizers.includes('orphan'));
}
