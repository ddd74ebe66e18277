// Ownership by label, for a child that an owner reference cannot reach. docs/children.md describes what is stored.
import type { ObjectMeta } from '../../api/generated/meta.ts';
import { keyOf, nameOf } from '../../api/key.ts';
import { isDnsLabel } from '../../api/names.ts';
import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import { type Definition, isRemote } from '../definition.ts';
import { controllerOf, type Owner } from './ownership.ts';

const UID_LABEL = 'kinform.dev/owner-uid';
const OWNER_ANNOTATION = 'kinform.dev/owner';
/** It names the child itself, so that a copy which someone makes of a child, labels and all, is not taken for one. */
const CHILD_ANNOTATION = 'kinform.dev/child';

/** On a child in another cluster than its owner's: the UID of the namespace kube-system in the owner's cluster. */
const CLUSTER_ANNOTATION = 'kinform.dev/owner-cluster';

/** Stands for a cluster whose ID may not be read. A child with this mark is never taken for an orphan. */
export const UNKNOWN_CLUSTER = 'unknown';

/** The index of children by their owner's `identityOf`. */
export const BY_LABEL_OWNER = 'kinform:owner';

/** The fields of the metadata that say who owns an object by label. */
export const LABEL_FIELDS = ['labels', 'annotations', 'ownerReferences'];

export interface LabelOwner {
  readonly identity: string;
  readonly uid: string;
}

/** Such as `App.example.com/shop/web`. It has no version, so it outlasts a change of API version. */
export function identityOf({ kind, group }: Resource, key: string): string {
  return `${group ? `${kind}.${group}` : kind}/${key}`;
}

/** The `metadata` of a `resource`, marked as a child of `owner`. */
export function labelledFor(owner: Owner, resource: Resource, metadata: ObjectMeta): ObjectMeta {
  return {
    ...metadata,
    labels: { ...metadata.labels, [UID_LABEL]: owner.object.metadata.uid },
    annotations: {
      ...metadata.annotations,
      [OWNER_ANNOTATION]: identityOf(owner.resource, keyOf(owner.object)),
      [CHILD_ANNOTATION]: identityOf(resource, keyOf({ namespace: metadata.namespace, name: metadata.name ?? '' })),
      ...(owner.cluster && { [CLUSTER_ANNOTATION]: owner.cluster }),
    },
  };
}

/** An object that has a controller by reference belongs to that one, whatever its labels say. */
export function labelOwnerOf(resource: Resource, child: KubeObject): LabelOwner | undefined {
  const { labels, annotations } = child.metadata;
  const uid = labels?.[UID_LABEL];
  const identity = annotations?.[OWNER_ANNOTATION];
  if (!uid || !identity || controllerOf(child)) return undefined;
  return annotations[CHILD_ANNOTATION] === identityOf(resource, keyOf(child)) ? { identity, uid } : undefined;
}

/** The owner's key, if it is a `resource`. Anyone who may write the child may have written the annotation. */
export function keyOfLabelOwner(resource: Resource, identity: string | undefined): string | undefined {
  const prefix = identityOf(resource, '');
  if (!identity?.startsWith(prefix)) return undefined;
  const key = identity.slice(prefix.length);
  const { namespace, name } = nameOf(key);
  const inScope = resource.namespaced ? isDnsLabel(namespace) : namespace === undefined;
  return inScope && /^[^/]+$/.test(name) ? key : undefined;
}

/** The ID of the cluster that a child's owner is in. Undefined if that is the child's own. */
export function ownerClusterOf({ metadata }: KubeObject): string | undefined {
  return metadata.annotations?.[CLUSTER_ANNOTATION];
}

/**
 * Whether a child that is owned by label may be one that the controller wrote in the definition's cluster. An owner of
 * the same kind and name in any other cluster is another owner.
 */
export function isMarkedFor(definition: Definition, child: KubeObject): boolean {
  const marked = ownerClusterOf(child);
  if (!isRemote(definition)) return marked === undefined;
  const { id = marked } = definition.primaryCluster;
  return marked !== undefined && (marked === id || marked === UNKNOWN_CLUSTER || id === UNKNOWN_CLUSTER);
}

/** The UID of whoever controls an object, by reference or by label. */
export function ownerUidOf(resource: Resource, child: KubeObject): string | undefined {
  return controllerOf(child)?.uid ?? labelOwnerOf(resource, child)?.uid;
}
