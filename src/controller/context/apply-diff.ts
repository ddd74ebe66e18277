// Whether a server-side apply would change nothing. That takes two things: the manager already owns exactly the fields
// that the apply names, so none is dropped or gained, and each of them already has the wanted value.
//
// `managedFields` gives what a manager owns as a tree. `f:NAME` is a field, `k:{…}` a list item by its keys, `v:VALUE` an
// item of a set, and `.` the node itself. A node without children is a value that an apply replaces whole.
import { createHash } from 'node:crypto';
import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import { appliedEntry } from '../../client/codec/applied-fields.ts';
import { messageOfKind } from '../../client/codec/protobuf/field-types.ts';
import { type Fields, isRecord } from '../../client/codec/wire.ts';
import { isStoredAs, itemType, ownValue, propertyType, type ValueType } from './stored-value.ts';

/** The server lets no manager own these. */
const UNOWNED_METADATA = ['name', 'namespace', 'uid', 'resourceVersion', 'creationTimestamp', 'generation', 'selfLink'];

interface Owned {
  readonly [step: string]: Owned;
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
  return (
    owned !== undefined && hasFields(ownable(apply.wanted), live, owned, { message: messageOfKind(apply.resource) })
  );
}

/**
 * A digest of the apply and of all that its manager owns of `live`. If the server answered this apply with one object,
 * the same apply changes nothing in any other with the same digest.
 */
export function fingerprint(apply: Apply, live: KubeObject): string {
  const owned = ownedBy(apply, live);
  const parts = [live.metadata.uid, apply.fieldManager, apply.subresource, apply.wanted, owned && project(live, owned)];
  const sorted = (_: string, value: unknown): unknown =>
    isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return createHash('sha256').update(JSON.stringify(parts, sorted)).digest('base64');
}

function ownedBy({ resource, fieldManager, subresource }: Apply, live: KubeObject): Owned | undefined {
  const entry = appliedEntry(live, fieldManager, subresource);
  return entry?.apiVersion === resource.apiVersion ? (entry.fieldsV1 as Owned | undefined) : undefined;
}

function ownable({ apiVersion: _, kind: __, metadata, ...rest }: Fields): Fields {
  const named = Object.entries(metadata as Fields).filter(([name]) => !UNOWNED_METADATA.includes(name));
  return named.length > 0 ? { ...rest, metadata: Object.fromEntries(named) } : rest;
}

function has(wanted: unknown, live: unknown, owned: Owned, type: ValueType): boolean {
  if (stepsOf(owned).length === 0) return isStoredAs(wanted, live, type);
  if (!Array.isArray(wanted)) return isRecord(wanted) && hasFields(wanted, live, owned, type);
  // Pairing by position checks the order too, which an apply sets.
  const items = ownedItems(live, owned);
  if (items.length !== wanted.length || items.length !== stepsOf(owned).length) return false;
  return items.every(([item, below], at) => has(wanted[at], item, below, itemType(type)));
}

function hasFields(wanted: Fields, live: unknown, owned: Owned, type: ValueType): boolean {
  if (!stepsOf(owned).every((step) => step.startsWith('f:') && Object.hasOwn(wanted, step.slice(2)))) return false;
  return Object.entries(wanted).every(([name, value]) => {
    const [stored, below, valueType] = [ownValue(live, name), owned[`f:${name}`], propertyType(type, name)];
    if (below) return has(value, stored, below, valueType);
    // An empty list of keyed items gives its manager nothing to own.
    return Array.isArray(value) && value.length === 0 && isStoredAs(value, stored, valueType);
  });
}

/** The items of a live list that the manager owns, in the list's order, each with its part of the tree. */
function ownedItems(live: unknown, owned: Owned): [item: unknown, owned: Owned][] {
  const steps = stepsOf(owned).filter((step) => /^[kv]:/.test(step));
  const [first] = steps;
  if (!(first && Array.isArray(live))) return [];
  // Go and JavaScript escape different characters.
  const byIdentity = new Map(steps.map((step) => [JSON.stringify(JSON.parse(step.slice(2))), owned[step] as Owned]));
  const keys = first.startsWith('k:') ? Object.keys(JSON.parse(first.slice(2))) : undefined;
  return live.flatMap((item) => {
    const identity = keys ? Object.fromEntries(keys.map((key) => [key, ownValue(item, key)])) : item;
    const below = byIdentity.get(JSON.stringify(identity));
    return below ? [[item, below] as [unknown, Owned]] : [];
  });
}

/** The owned steps with their live values. */
function project(live: unknown, owned: Owned): unknown {
  const steps = stepsOf(owned).sort();
  if (steps.length === 0) return live ?? null;
  const values = Array.isArray(live)
    ? ownedItems(live, owned).map(([item, below]) => project(item, below))
    : steps.map((step) => project(ownValue(live, step.slice(2)), owned[step] as Owned));
  return [steps, values];
}

function stepsOf(owned: Owned): string[] {
  return Object.keys(owned).filter((step) => step !== '.');
}
