// Whether a server-side apply would change nothing. That takes two things: the manager already owns exactly the fields
// that the apply names, so none is dropped or gained, and each of them already has the wanted value.
//
// `managedFields` gives what a manager owns as a tree. `f:NAME` is a field, `k:{…}` a list item by its keys, `v:VALUE` an
// item of a set, and `.` the node itself. A node without children is a value that an apply replaces whole.

import { createHash } from 'node:crypto';
import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import { appliedFields, type FieldTree } from '../../client/codec/applied-fields.ts';
import { messageOfKind } from '../../client/codec/protobuf/field-types.ts';
import { type Fields, isRecord } from '../../client/codec/wire.ts';
import { unicodeEscape } from '../../core/text.ts';
import { isStoredAs, itemType, ownValue, propertyType, type ValueType } from './stored-value.ts';

/** The server lets no manager own a field that is `true` here. */
const UNOWNED: Unowned = {
  apiVersion: true,
  kind: true,
  metadata: {
    name: true,
    namespace: true,
    uid: true,
    resourceVersion: true,
    creationTimestamp: true,
    generation: true,
  },
};
const NOTHING: FieldTree = {};

interface Unowned {
  readonly [name: string]: true | Unowned;
}

export interface Apply {
  readonly resource: Resource;
  /** The body, as plain JSON values. */
  readonly wanted: Fields;
  readonly fieldManager: string;
  readonly subresource: string | undefined;
}

/** True only if it is sure. A value that the server rewrites in a way not known here gives false. */
export function changesNothing(apply: Apply, live: KubeObject): boolean {
  const owned = ownedBy(apply, live);
  if (!owned) return false;
  const type = { message: messageOfKind(apply.resource) };
  return hasFields(apply.wanted, live, owned, type, UNOWNED);
}

/**
 * A digest of the apply and of all that its manager owns of `live`. If the server answered this apply with one object,
 * and dropped no field, the same apply changes nothing in any other with the same digest.
 */
export function fingerprint(apply: Apply, live: KubeObject): string | undefined {
  const owned = ownedBy(apply, live);
  // Without an entry, as when a webhook strips them, the digest would not see drift.
  if (!owned) return undefined;
  const parts = [live.metadata.uid, apply.fieldManager, apply.subresource, apply.wanted, project(live, owned)];
  const sorted = (_: string, value: unknown): unknown =>
    isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return createHash('sha256').update(JSON.stringify(parts, sorted)).digest('base64');
}

/** An apply that drops the last key of a map leaves null there, which only the next apply makes an empty map again. */
export function droppedFields(apply: Apply, before: KubeObject | undefined, after: KubeObject): boolean {
  const lacksSome = (old: FieldTree, now: FieldTree | undefined): boolean =>
    Object.entries(old).some(([step, below]) => !now?.[step] || lacksSome(below, now[step]));
  return before !== undefined && lacksSome(ownedBy(apply, before) ?? NOTHING, ownedBy(apply, after));
}

function ownedBy({ resource, fieldManager, subresource }: Apply, live: KubeObject): FieldTree | undefined {
  return appliedFields(live, { manager: fieldManager, apiVersion: resource.apiVersion, subresource });
}

function has(wanted: unknown, live: unknown, owned: FieldTree, type: ValueType): boolean {
  const count = countSteps(owned);
  if (count === 0) return isStoredAs(wanted, live, type);
  if (!Array.isArray(wanted)) return isRecord(wanted) && hasFields(wanted, live, owned, type);
  // Pairing by position checks the order too, which an apply sets.
  const items = ownedItems(live, owned);
  if (items.length !== wanted.length || items.length !== count) return false;
  return items.every(([item, below], at) => has(wanted[at], item, below, itemType(type)));
}

function hasFields(wanted: Fields, live: unknown, owned: FieldTree, type: ValueType, unowned?: Unowned): boolean {
  let unnamed = countSteps(owned);
  for (const name of Object.keys(wanted)) {
    const exempt = unowned && (ownValue(unowned, name) as true | Unowned | undefined);
    const value = wanted[name];
    if (exempt === true || value === undefined) continue;
    const stored = ownValue(live, name);
    const below = owned[`f:${name}`];
    const valueType = propertyType(type, name);
    if (below) unnamed--;
    const holds = exempt
      ? hasFields(value as Fields, stored, below ?? NOTHING, valueType, exempt)
      : below
        ? has(value, stored, below, valueType)
        : // An empty list of keyed items gives its manager nothing to own.
          Array.isArray(value) && value.length === 0 && isStoredAs(value, stored, valueType);
    if (!holds) return false;
  }
  // The apply would remove any owned field that it does not name.
  return unnamed === 0;
}

/** The items of a live list that the manager owns, in the list's order, each with its part of the tree. */
function ownedItems(live: unknown, owned: FieldTree): [item: unknown, owned: FieldTree][] {
  const items: [unknown, FieldTree][] = [];
  if (!Array.isArray(live)) return items;
  const keyed = Object.keys(owned).find((step) => step.startsWith('k:'));
  const keys = keyed && Object.keys(JSON.parse(keyed.slice(2)));
  for (const item of live) {
    const step = keys ? `k:${JSON.stringify(item, keys)}` : `v:${JSON.stringify(item)}`;
    // Go escapes a few more characters than JavaScript does.
    const below = owned[step] ?? owned[step.replace(/[<>&\u2028\u2029]/g, unicodeEscape)];
    if (below) items.push([item, below]);
  }
  return items;
}

/** The owned steps with their live values. */
function project(live: unknown, owned: FieldTree): unknown {
  const steps = Object.keys(owned)
    .filter((step) => step !== '.')
    .sort();
  if (steps.length === 0) return live ?? null;
  const values = Array.isArray(live)
    ? ownedItems(live, owned).map(([item, below]) => project(item, below))
    : steps.map((step) => project(ownValue(live, step.slice(2)), owned[step] as FieldTree));
  return [steps, values];
}

function countSteps(owned: FieldTree): number {
  return Object.keys(owned).length - ('.' in owned ? 1 : 0);
}
