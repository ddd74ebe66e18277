import type { KubeObject } from '../api/object.ts';
import { jsonPointer } from '../client/json-pointer.ts';
import type { JsonPatchOperation } from '../client/options.ts';
import { annotationKey, type ClaimRecord, entryOf, recordOf } from './record.ts';

/** Sets or removes one entry, on condition that it is still as in `object`. */
function swap(
  object: KubeObject,
  map: 'labels' | 'annotations',
  key: string,
  value: string | undefined,
): JsonPatchOperation[] {
  const path = jsonPointer('metadata', map, key);
  const before = entryOf(object, map, key);
  // A test against null passes for an absent key, but only where its parent exists.
  const parent = object.metadata[map] ? undefined : jsonPointer('metadata', map);
  const test: JsonPatchOperation = { op: 'test', path: parent ?? path, value: before ?? null };
  if (value === before) return [test];
  if (value === undefined) return [test, { op: 'remove', path }];
  return [test, parent ? { op: 'add', path: parent, value: { [key]: value } } : { op: 'add', path, value }];
}

/** Changes the label if it and the UID are still as in `object`. Other changes to the object do not matter. */
export function labelPatch(object: KubeObject, label: string, value: string | undefined): JsonPatchOperation[] {
  return [{ op: 'test', path: '/metadata/uid', value: object.metadata.uid }, ...swap(object, 'labels', label, value)];
}

/** Replaces or removes the claim that `object` shows, and no other. */
export function recordPatch(object: KubeObject, label: string, record: ClaimRecord | undefined): JsonPatchOperation[] {
  return [
    ...labelPatch(object, label, record?.owner),
    ...swap(object, 'annotations', annotationKey(label), record && JSON.stringify(record)),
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
