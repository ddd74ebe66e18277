// Caches leave `managedFields` out. To tell that an apply would change nothing, a controller needs one small part of
// them, the fields that its own applies own, so that part is remembered beside each cached object.
import type { ManagedFieldsEntry } from '../../api/generated/meta.ts';
import type { KubeObject } from '../../api/object.ts';

/** Stands for the UID in a child's owner reference, without which no two children's entries would be equal. */
const OWNER = '\0';
const MAX_SHARED_CHARACTERS = 4_000_000;

/** The remembered entries of an object, as the text of a JSON array. */
const remembered = new WeakMap<object, string>();

/** Remembers the entries of some field managers. Objects whose entries are equal share one copy. */
export class AppliedFields {
  readonly managers = new Set<string>();
  readonly #shared = new Map<string, string>();
  #sharedCharacters = 0;

  /** `entries` are the JSON texts of those of the object's entries that `wants` picked. */
  remember(object: KubeObject, entries: readonly string[]): void {
    if (entries.length === 0) return;
    const owner = ownerOf(object);
    const text = owner ? `[${entries}]`.replaceAll(owner, OWNER) : `[${entries}]`;
    if (!this.#shared.has(text)) {
      this.#sharedCharacters += text.length;
      if (this.#sharedCharacters > MAX_SHARED_CHARACTERS) {
        this.#shared.clear();
        this.#sharedCharacters = text.length;
      }
      this.#shared.set(text, text);
    }
    remembered.set(object, this.#shared.get(text) as string);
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

/** What `manager` owns of `object` through applies, from the object itself or from what was remembered of it. */
export function appliedEntry(object: KubeObject, manager: string, subresource = ''): ManagedFieldsEntry | undefined {
  const entries: readonly ManagedFieldsEntry[] =
    object.metadata.managedFields ??
    JSON.parse(remembered.get(object)?.replaceAll(OWNER, ownerOf(object) ?? '') ?? '[]');
  return entries.find(
    (entry) => entry.manager === manager && entry.operation === 'Apply' && (entry.subresource ?? '') === subresource,
  );
}

function ownerOf({ metadata }: KubeObject): string | undefined {
  return metadata.ownerReferences?.find(({ controller }) => controller)?.uid;
}
