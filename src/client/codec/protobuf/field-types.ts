// What the field table says about how the server stores a value of a built-in kind.
import type { Resource } from '../../../api/resource.ts';
import { type Field, type Message, messageOf } from './schema.ts';
import { KINDS } from './table.ts';

export type { Field, Message };

const fieldsByName = new WeakMap<Message, Map<string, Field>>();

/** For a kind that the table lacks, a message of which only the metadata is known. */
export function messageOfKind({ apiVersion, kind }: Resource): Message {
  return messageOf(KINDS[`${apiVersion} ${kind}`] ?? 'meta.PartialObjectMetadata');
}

export function fieldNamed(message: Message, name: string): Field | undefined {
  const fields = fieldsByName.get(message) ?? new Map(inlined(message).map((field) => [field.name, field]));
  fieldsByName.set(message, fields);
  return fields.get(name);
}

function inlined({ fields }: Message): Field[] {
  return fields.flatMap((field) => (field?.form === 'inline' ? inlined(field.message as Message) : (field ?? [])));
}
