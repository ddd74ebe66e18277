// Caches leave `managedFields` out. To tell that an apply would change nothing, a controller needs one small part of
// them, the fields that its own applies own, so that part is remembered beside each cached object.
import type { ManagedFieldsEntry } from '../../api/generated/meta.ts';
import type { KubeObject } from '../../api/object.ts';

/** Stands for the UID in a child's owner reference, without which no two children's entries would be equal. */
const OWNER = 'owner';
const MAX_SHARED_CHARACTERS = 4_000_000;

/** An entry's `fieldsV1`: the owned fields as a tree. */
export interface FieldTree {
  readonly [step: string]: FieldTree;
}

/** The entries are parsed from the text when they are first needed. */
interface Remembered {
  readonly text: string;
  entries?: readonly ManagedFieldsEntry[];
}

const remembered = new WeakMap<object, Remembered>();

/** Remembers the entries of some field managers. Objects whose entries are equal share one copy. */
export class AppliedFields {
  readonly managers = new Set<string>();
  readonly #shared = new Map<string, Remembered>();
  #sharedCharacters = 0;

  /** `entries` are the JSON texts of those of the object's entries that `wants` picked. */
  remember(object: KubeObject, entries: readonly string[]): void {
    if (entries.length === 0) return;
    const owner = ownerOf(object);
    const whole = `[${entries.join()}]`;
    const text = owner ? whole.replaceAll(JSON.stringify(ownerStep(owner)), JSON.stringify(ownerStep(OWNER))) : whole;
    const known = this.#shared.get(text);
    const record = known ?? { text };
    remembered.set(object, record);
    if (known) return;
    this.#sharedCharacters += text.length;
    if (this.#sharedCharacters > MAX_SHARED_CHARACTERS) {
      this.#shared.clear();
      this.#sharedCharacters = text.length;
    }
    this.#shared.set(text, record);
  }

  /** The same, from the `managedFields` that the server sent in JSON. */
  rememberFrom(object: KubeObject, managedFields: readonly ManagedFieldsEntry[] | undefined): void {
    if (this.managers.size === 0 || !Array.isArray(managedFields)) return;
    const texts = managedFields
      .filter(({ manager = '', operation = '' }) => this.wants(manager, operation))
      .map(({ time: _, ...entry }) => JSON.stringify(entry));
    this.remember(object, texts);
  }

  wants(manager: string, operation: string): boolean {
    return operation === 'Apply' && this.managers.has(manager);
  }
}

/** For an object that is held only briefly, and so is not worth sharing with. */
export function rememberUnshared(object: KubeObject, entries: readonly ManagedFieldsEntry[] | undefined): void {
  if (entries) remembered.set(object, { text: '', entries });
}

/** What a manager owns of `object` through applies in one API version, if that is known. */
export function appliedFields(
  object: KubeObject,
  { manager, apiVersion, subresource = '' }: Pick<ManagedFieldsEntry, 'manager' | 'apiVersion' | 'subresource'>,
): FieldTree | undefined {
  const record = remembered.get(object);
  if (record) record.entries ??= JSON.parse(record.text);
  const entry = (object.metadata.managedFields ?? record?.entries)?.find(
    (entry) => entry.manager === manager && entry.operation === 'Apply' && (entry.subresource ?? '') === subresource,
  );
  const fields = entry?.apiVersion === apiVersion ? (entry?.fieldsV1 as FieldTree | undefined) : undefined;
  const references = fields?.['f:metadata']?.['f:ownerReferences'];
  if (!references?.[ownerStep(OWNER)]) return fields;
  const restored: Record<string, FieldTree> = Object.create(null);
  for (const [step, below] of Object.entries(references)) {
    restored[step === ownerStep(OWNER) ? ownerStep(ownerOf(object) as string) : step] = below;
  }
  return { ...fields, 'f:metadata': { ...fields?.['f:metadata'], 'f:ownerReferences': restored } };
}

function ownerOf({ metadata }: KubeObject): string | undefined {
  return metadata.ownerReferences?.find(({ controller }) => controller)?.uid;
}

function ownerStep(uid: string): string {
  return `k:{"uid":"${uid}"}`;
}
