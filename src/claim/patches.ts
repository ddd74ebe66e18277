import type { KubeObject } from '../api/object.ts';
import { jsonPointer } from '../client/json-pointer.ts';
import type { JsonPatchOperation } from '../client/options.ts';
import { annotationKey, type ClaimRecord, digestOf, entryOf, keyLabel, recordOf } from './record.ts';

/** An undefined value removes the entry. */
type Entries = readonly (readonly [key: string, value: string | undefined])[];

/** Sets or removes entries, on condition that they are still as in `object`. */
function swap(object: KubeObject, map: 'labels' | 'annotations', entries: Entries): JsonPatchOperation[] {
  // A test against null passes for an absent key, but only where its parent exists.
  if (!object.metadata[map]) {
    const path = jsonPointer('metadata', map);
    const added = entries.filter(([, value]) => value !== undefined);
    const test = { op: 'test', path, value: null } as const;
    return added.length > 0 ? [test, { op: 'add', path, value: Object.fromEntries(added) }] : [test];
  }
  return entries.flatMap(([key, value]): JsonPatchOperation[] => {
    const path = jsonPointer('metadata', map, key);
    const before = entryOf(object, map, key);
    const test = { op: 'test', path, value: before ?? null } as const;
    if (value === before) return [test];
    return [test, value === undefined ? { op: 'remove', path } : { op: 'add', path, value }];
  });
}

/** Changes labels if they and the UID are still as in `object`. Other changes to the object do not matter. */
export function labelPatch(object: KubeObject, labels: Entries): JsonPatchOperation[] {
  return [{ op: 'test', path: '/metadata/uid', value: object.metadata.uid }, ...swap(object, 'labels', labels)];
}

/** Replaces or removes the claim that `object` shows, and no other. */
export function recordPatch(object: KubeObject, label: string, record: ClaimRecord | undefined): JsonPatchOperation[] {
  return [
    ...labelPatch(object, [
      [label, record?.owner],
      [keyLabel(label), record?.key && digestOf(record.key)],
    ]),
    ...swap(object, 'annotations', [[annotationKey(label), record && JSON.stringify(record)]]),
  ];
}

/**
 * Claims the object only at this exact resourceVersion. Every check made on `object` therefore still holds at the
 * write, and a delayed copy of the request does nothing once the object has changed.
 */
export function takePatch(object: KubeObject, label: string, record: ClaimRecord): JsonPatchOperation[] {
  const path = '/metadata/resourceVersion';
  return [{ op: 'test', path, value: object.metadata.resourceVersion }, ...recordPatch(object, label, record)];
}

/** Renews the claim `id`. Returns undefined if that claim no longer holds the object. */
export function renewPatch(object: KubeObject, label: string, id: string): JsonPatchOperation[] | undefined {
  const record = recordOf(object, label);
  if (record?.id !== id) return undefined;
  return recordPatch(object, label, { ...record, renewals: (record.renewals ?? 0) + 1 });
}
