// Turns the field table and a selection into what the decoder follows. A row of the table is `NUMBER NAME TYPE`.
// - NAME is the JSON name. With `?`, JSON leaves out an empty value. `...` inlines the message's fields.
// - TYPE is a scalar or a message, after `*` for a pointer, `[]` for a list or `{}` for a map.
import type { Selection } from '../selection.ts';
import { DELIMITED, VARINT } from './cursor.ts';
import { Layouts, type Property } from './layout.ts';
import { MESSAGES } from './table.ts';

const SCALARS = ['string', 'bool', 'int', 'bytes', 'time', 'microTime', 'quantity', 'intOrString', 'json'] as const;
const ROW = /^(\d+) ([^\s?]+)(\??) (\*|\[\]|\{\}|)(.+)$/;

export type Scalar = (typeof SCALARS)[number];

export interface Field extends Property {
  readonly tag: number;
  readonly form: 'single' | 'list' | 'map' | 'inline' | 'skipped';
  /** One of these two is set, unless the field is skipped. */
  readonly scalar: Scalar | undefined;
  readonly message: Message | undefined;
  /** JSON leaves out this field's zero value, which protobuf sends. */
  readonly omitsZero: boolean;
}

export interface Message {
  readonly name: string;
  /** By field number. */
  readonly fields: readonly (Field | undefined)[];
  /** The fields that JSON writes as null where protobuf leaves them out. */
  readonly nullable: readonly Field[];
  /** Properties that JSON has and protobuf does not carry. */
  readonly constants: readonly (readonly [Property, string])[];
  /** All of it is wanted, so a field that the table lacks would be lost. */
  readonly whole: boolean;
  readonly layouts: Layouts;
}

interface Row {
  readonly number: number;
  readonly name: string;
  readonly omitted: boolean;
  readonly prefix: string;
  readonly type: string;
}

const API_VERSION: Property = { name: 'apiVersion', rank: 1 };
const KIND: Property = { name: 'kind', rank: 0 };
const FIRST_RANK = 2;

const wholeMessages = new Map<string, Message>();

/** Whether the table has every field that `selection` names. It may name a newer one, or a key of a map. */
export function covers(name: string, selection: Selection): boolean {
  if (selection === true) return true;
  const rows = inlinedRows(name);
  return [...selection].every(([property, below]) => {
    const row = rows.find((candidate) => candidate.name === property);
    return row && (below === true || (row.prefix !== '{}' && row.type in MESSAGES && covers(row.type, below)));
  });
}

export function messageOf(name: string, selection: Selection = true): Message {
  const known = selection === true ? wholeMessages.get(name) : undefined;
  if (known) return known;
  const order = selection === true ? inlinedRows(name).map((row) => row.name) : [...selection.keys()];
  const message = compile(name, selection, order);
  if (selection === true) wholeMessages.set(name, message);
  return message;
}

/** The same message with `apiVersion` and `kind`, unless a selection cuts it down. */
export function withType(message: Message, apiVersion: string, kind: string): Message {
  return message.whole
    ? {
        ...message,
        constants: [
          [API_VERSION, apiVersion],
          [KIND, kind],
        ],
      }
    : message;
}

/** The same top-level message, but for `metadata.managedFields`. */
export function withoutManagedFields(message: Message): Message {
  const change = (parent: Message, name: string, to: (field: Field) => Field): Message => ({
    ...parent,
    fields: parent.fields.map((field) => (field?.name === name ? to(field) : field)),
  });
  return change(message, 'metadata', (metadata) => ({
    ...metadata,
    message: change(metadata.message as Message, 'managedFields', (field) => ({ ...field, form: 'skipped' })),
  }));
}

/** `order` has the properties of the object that the fields end up in, which for an inlined message is its parent. */
function compile(name: string, selection: Selection, order: readonly string[]): Message {
  const rows = rowsOf(name);
  const fields: (Field | undefined)[] = Array.from({ length: Math.max(0, ...rows.map((row) => row.number)) + 1 });
  const nullable: Field[] = [];
  for (const row of rows) {
    const field = fieldOf(row, selection, order);
    fields[row.number] = field;
    if (field.form !== 'skipped' && !row.omitted && (row.prefix || row.type === 'bytes')) nullable.push(field);
  }
  return { name, fields, nullable, constants: [], whole: selection === true, layouts: new Layouts() };
}

function fieldOf({ number, name, omitted, prefix, type }: Row, selection: Selection, order: readonly string[]): Field {
  const inline = name === '...';
  const below = selection === true || inline ? selection : selection.get(name);
  const scalar = SCALARS.find((candidate) => candidate === type);
  const isVarint = prefix !== '{}' && (scalar === 'bool' || scalar === 'int');
  return {
    name,
    rank: FIRST_RANK + order.indexOf(name),
    tag: (number << 3) | (isVarint ? VARINT : DELIMITED),
    form: !below ? 'skipped' : inline ? 'inline' : prefix === '[]' ? 'list' : prefix === '{}' ? 'map' : 'single',
    scalar,
    message: scalar || !below ? undefined : inline ? compile(type, below, order) : nested(type, below),
    omitsZero: omitted && !prefix,
  };
}

function nested(name: string, selection: Selection): Message {
  const message = messageOf(name, selection);
  // The server's conversion of a StatefulSet gives its claim templates a type.
  return name === 'core.PersistentVolumeClaim' ? withType(message, 'v1', 'PersistentVolumeClaim') : message;
}

function rowsOf(name: string): Row[] {
  return (MESSAGES[name] as readonly string[]).map((text) => {
    const [, number, property = '', omitted, prefix = '', type = ''] = ROW.exec(text) as RegExpExecArray;
    return { number: Number(number), name: property, omitted: omitted === '?', prefix, type };
  });
}

function inlinedRows(name: string): Row[] {
  return rowsOf(name).flatMap((row) => (row.name === '...' ? inlinedRows(row.type) : row));
}
