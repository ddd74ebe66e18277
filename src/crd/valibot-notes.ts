// Finds what @valibot/to-json-schema leaves out of its JSON Schema, or writes differently from how Valibot checks it.
import { isDeepStrictEqual } from 'node:util';
import { embeddedName } from './embedded.ts';
import {
  type JsonSchema,
  noteChangesValue,
  noteChangingDefault,
  noteLost,
  noteRefused,
  noteUrl,
} from './json-schema.ts';
import { RULES } from './props.ts';

interface Action {
  readonly kind: string;
  readonly type: string;
  readonly requirement?: unknown;
}

interface ValibotSchema {
  readonly type: string;
  readonly check?: unknown;
  readonly default?: unknown;
  readonly entries?: object;
  readonly options?: readonly unknown[];
  readonly items?: readonly unknown[];
  readonly [child: string]: unknown;
}

interface Converted {
  readonly jsonSchema: JsonSchema;
  /** Why the converter could not write it. */
  readonly errors: readonly string[] | undefined;
}

/** Transformations of the TypeScript type alone. */
const TYPE_ONLY = new Set(['brand', 'flavor', 'readonly']);

/** These are written onto the JSON Schema of what they wrap. */
const WRAPPERS = new Set(['optional', 'exact_optional', 'undefinedable']);

/** The converter writes a pipe's schema and then each action onto one object, and calls a hook after each. */
export function valibotOptions(): Record<string, unknown> {
  const written = new WeakSet<JsonSchema>();
  return {
    errorMode: 'ignore',
    // In the mode "input" the converter stops at a transformation without a word.
    typeMode: 'ignore',
    overrideAction: (step: Converted & { valibotAction: Action }): void => noteAction(step.valibotAction, step),
    overrideSchema(step: Converted & { valibotSchema: ValibotSchema }): void {
      if (written.has(step.jsonSchema) && !WRAPPERS.has(step.valibotSchema.type)) {
        noteRefused(step.jsonSchema, 'a pipe holds a second schema; keep one, with actions after it');
      }
      written.add(step.jsonSchema);
      noteSchema(step.valibotSchema, step);
    },
  };
}

function noteAction({ kind, type, requirement }: Action, { jsonSchema: json, errors }: Converted): void {
  if (json[RULES]) {
    // The CEL rules of a later `v.metadata()` would replace these.
    addRule(json, { [RULES]: json[RULES] });
    delete json[RULES];
  }
  if (kind === 'metadata' || TYPE_ONLY.has(type)) return;
  if (kind === 'transformation') noteChangesValue(json, `the action ${type}`);
  else if (requirement instanceof RegExp) {
    // The server's idea of a format differs from Valibot's, so Valibot's own pattern takes the format's place.
    if (json.pattern === requirement.source) delete json.pattern;
    else if (!errors) delete json.format;
    addRule(json, { 'x-kinform-patterns': [{ source: requirement.source, flags: requirement.flags }] });
  } else if (type === 'url') {
    delete json.format;
    noteUrl(json);
  } else if (/^(min_|max_)?code_points$/.test(type)) {
    // The converter does not know these, but code points are what the server counts.
    if (type !== 'max_code_points') addRule(json, { minLength: Number(requirement) });
    if (type !== 'min_code_points') addRule(json, { maxLength: Number(requirement) });
  } else if (errors) noteLost(json, `the action ${type}`);
  else if (['multiple_of', 'starts_with', 'ends_with', 'includes'].includes(type)) {
    // Each has a single keyword, which is cleared for the next such action.
    const keyword = type === 'multiple_of' ? 'multipleOf' : 'pattern';
    addRule(json, { [keyword]: json[keyword] });
    delete json[keyword];
  }
}

function addRule(json: JsonSchema, rule: JsonSchema): void {
  json.allOf = [...(json.allOf ?? []), rule];
}

function noteSchema(schema: ValibotSchema, { jsonSchema: json, errors }: Converted): void {
  const { type, default: fallback } = schema;
  const name = embeddedName(schema.check);
  if (name) json['x-kinform-embedded'] = name;
  else if (type === 'custom') noteLost(json, 'v.custom()');
  else if (errors && type !== 'record') noteRefused(json, `Valibot gives no JSON Schema for its ${type} schema`);
  if ('fallback' in schema) noteChangesValue(json, 'v.fallback()');
  if (childrenOf(schema).some((it) => typeof it === 'object' && it && 'pipe' in it && 'fallback' in it)) {
    noteChangesValue(json, 'a v.fallback() directly within it');
  }
  if (typeof fallback === 'function' && !isDeepStrictEqual(fallback(), fallback())) noteChangingDefault(json);
  if (type === 'loose_object') json.additionalProperties = true;
  // A variant takes the first option that fits, and others may fit too.
  if (type === 'variant') Object.assign(json, { anyOf: json.oneOf, oneOf: undefined });
  // Valibot puts the default in the place of null, which the server does for a field that is not nullable.
  if ((type === 'nullable' || type === 'nullish') && json.default !== undefined) json.anyOf = json.anyOf?.slice(0, 1);
}

/** The hook never sees a schema that has a pipe, only its parts, so what is set on it is read from its parent. */
function childrenOf({ entries = {}, options = [], items = [], item, value, rest, wrapped }: ValibotSchema): unknown[] {
  return [...Object.values(entries), ...options, ...items, item, value, rest, wrapped];
}
