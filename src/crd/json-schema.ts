// The JSON Schema (draft 2020-12) that a schema library gives, with the notes that kinform adds to it.
import type { ValidationRule } from '../api/generated/apiextensions.ts';

export interface Pattern {
  readonly source: string;
  readonly flags: string;
}

export interface JsonSchema {
  $ref?: string;
  type?: string | readonly string[];
  const?: unknown;
  enum?: readonly unknown[];
  default?: unknown;
  allOf?: readonly Subschema[];
  anyOf?: readonly Subschema[];
  oneOf?: readonly Subschema[];
  not?: Subschema;
  pattern?: string;
  format?: string;
  minLength?: number;
  maxLength?: number;
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  exclusiveMaximum?: number;
  multipleOf?: number;
  items?: Subschema;
  prefixItems?: readonly Subschema[];
  minItems?: number;
  maxItems?: number;
  uniqueItems?: boolean;
  properties?: Readonly<Record<string, Subschema>>;
  required?: readonly string[];
  additionalProperties?: Subschema;
  propertyNames?: Subschema;
  minProperties?: number;
  maxProperties?: number;
  'x-kubernetes-validations'?: readonly ValidationRule[];
  /** Regular expressions with their flags, for which `pattern` has no room. */
  'x-kinform-patterns'?: readonly Pattern[];
  /** Rules that the library checks, but leaves out of its JSON Schema. */
  'x-kinform-lost'?: readonly string[];
  /** What no webhook could make up for. */
  'x-kinform-refused'?: readonly string[];
  /** The name of a built-in type. */
  'x-kinform-embedded'?: string;
  [keyword: string]: unknown;
}

export type Subschema = JsonSchema | boolean;

/** The narrowest JSON Schema type of a value. */
export function typeOf(value: unknown): string {
  if (value === null) return 'null';
  return Array.isArray(value) ? 'array' : Number.isInteger(value) ? 'integer' : typeof value;
}

export function noteLost(schema: JsonSchema, rule: string): void {
  schema['x-kinform-lost'] = [...(schema['x-kinform-lost'] ?? []), rule];
}

export function noteRefused(schema: JsonSchema, reason: string): void {
  schema['x-kinform-refused'] = [...(schema['x-kinform-refused'] ?? []), reason];
}

export function noteChangesValue(schema: JsonSchema, what: string): void {
  noteRefused(
    schema,
    `${what} changes the value, but the server stores what it is sent; do that in a mutating webhook`,
  );
}

export function noteChangingDefault(schema: JsonSchema): void {
  noteRefused(schema, 'its default is different each time, but a CRD holds one value; set it in a mutating webhook');
}

export function noteUrl(schema: JsonSchema): void {
  noteLost(schema, "a URL check (the server has a different one: a string with the metadata { format: 'uri' })");
}
