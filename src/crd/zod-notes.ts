// Finds what Zod 4 leaves out of its JSON Schema. It reads the definitions that Zod documents for library authors.
import { isDeepStrictEqual } from 'node:util';
import type { ValidationRule } from '../api/generated/apiextensions.ts';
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

interface ZodNode {
  readonly _zod: {
    readonly def: Definition;
    readonly pattern?: RegExp;
    /** The schema that `.meta()` or a check was called on, to make this one. */
    readonly parent?: ZodNode;
    /** What a lazy schema stands for. */
    readonly innerType?: ZodNode;
  };
  readonly meta?: () => JsonSchema | undefined;
}

/** The definition of a schema or of a check. A string format such as `z.email()` is both. */
interface Definition {
  readonly type?: string;
  readonly check?: string;
  readonly checks?: readonly ZodNode[];
  readonly coerce?: boolean;
  readonly format?: string;
  readonly pattern?: RegExp;
  readonly position?: number;
  readonly fn?: unknown;
  readonly defaultValue?: unknown;
  readonly values?: readonly unknown[];
  readonly keyType?: ZodNode;
  readonly innerType?: ZodNode;
  readonly in?: ZodNode;
  readonly out?: ZodNode;
  readonly transform?: unknown;
}

const JSON_TYPES = new Set(
  `string number boolean null any unknown never enum literal template_literal array tuple object record union
   intersection optional nonoptional nullable default prefault readonly lazy custom pipe catch transform`.split(/\s+/),
);

const LENGTHS = ['min_length', 'max_length', 'length_equals'];

/** The checks that Zod writes into the JSON Schema, by the type that they are on. */
const WRITTEN: Readonly<Record<string, readonly string[]>> = {
  string: [...LENGTHS, 'string_format'],
  number: ['greater_than', 'less_than', 'multiple_of', 'number_format'],
  array: LENGTHS,
  tuple: LENGTHS,
};

/** Formats that Zod checks with code, of which their patterns say only a part. */
const CHECKED_BY_CODE = new Set(['ipv6', 'cidrv6', 'credit_card', 'iban']);

export const ZOD_OPTIONS = {
  unrepresentable: 'any',
  override({ zodSchema, jsonSchema }: { zodSchema: ZodNode; jsonSchema: JsonSchema }): void {
    noteType(zodSchema, jsonSchema);
    const rules = rulesOf(zodSchema);
    if (rules.length > 0) jsonSchema[RULES] = rules;
    const checks = checksOf(zodSchema._zod.def);
    for (const check of checks) noteCheck(check, zodSchema._zod.def.type ?? '', jsonSchema);
    const formats = checks.filter(({ check }) => check === 'string_format');
    if (zodSchema._zod.def.type === 'string' && formats.length > 0) {
      noteFormats(formats, zodSchema.meta?.() ?? {}, jsonSchema);
    }
  },
};

/** In Zod's JSON Schema, the CEL rules of a later `.meta()` replace those of an earlier one. This gathers them all. */
function rulesOf(node: ZodNode): ValidationRule[] {
  const { def, parent, innerType } = node._zod;
  const earlier = parent ? [parent] : [def.innerType ?? innerType, def.in, def.out];
  return [...earlier.flatMap((it) => (it ? rulesOf(it) : [])), node.meta?.()?.[RULES] ?? []].flat();
}

function checksOf(def: Definition): Definition[] {
  return [...(def.type === 'string' && def.check ? [def] : []), ...(def.checks ?? []).map(({ _zod }) => _zod.def)];
}

function noteType({ _zod: { def, pattern } }: ZodNode, json: JsonSchema): void {
  const { type = '' } = def;
  if (!JSON_TYPES.has(type) || def.values?.some((value) => typeof value === 'bigint' || value === undefined)) {
    noteRefused(json, `JSON cannot hold this ${type}; use a string or a number`);
  } else if (def.coerce) noteChangesValue(json, 'z.coerce');
  else if (type === 'catch' || type === 'transform') noteChangesValue(json, `.${type}()`);
  else if (type === 'pipe') {
    if (onlyChecks(def)) noteLost(json, '.pipe()');
    else noteChangesValue(json, 'a transform or a pipe');
  } else if (type === 'custom') {
    const name = embeddedName(def.fn);
    if (name) json['x-kinform-embedded'] = name;
    else noteLost(json, 'z.custom()');
  } else if (type === 'default' || type === 'prefault') {
    // The getter calls a default that is a function.
    if (!isDeepStrictEqual(def.defaultValue, def.defaultValue)) noteChangingDefault(json);
  } else if (type === 'template_literal' && pattern) {
    delete json.pattern;
    json['x-kinform-patterns'] = [{ source: pattern.source, flags: pattern.flags }];
  } else if (def.keyType?._zod.def.type === 'number' && checksOf(def.keyType._zod.def).length > 0) {
    noteLost(json, 'the bounds of a numeric key');
  }
}

/** Whether a pipe leads into a scalar that passes the value on as it is. */
function onlyChecks(pipe: Definition): boolean {
  const out = pipe.out?._zod.def ?? {};
  if (pipe.transform || pipe.in?._zod.def.type === 'transform' || out.coerce) return false;
  const scalar = ['string', 'number', 'boolean', 'enum', 'literal'].includes(out.type ?? '');
  return scalar && !checksOf(out).some(({ check }) => check === 'overwrite');
}

function noteCheck({ check = '' }: Definition, type: string, json: JsonSchema): void {
  if (check === 'overwrite') noteChangesValue(json, '.trim(), .toLowerCase() or the like');
  else if (check === 'custom') noteLost(json, '.refine(), .superRefine() or .check()');
  else if (!['meta', 'describe', ...(WRITTEN[type] ?? [])].includes(check)) noteLost(json, `the check ${check}`);
}

/** The server's idea of a format differs from Zod's, so Zod's own patterns take the format's place. */
function noteFormats(formats: readonly Definition[], meta: JsonSchema, json: JsonSchema): void {
  const patterns: RegExp[] = [];
  const written = [json, ...(meta.allOf ? [] : (json.allOf ?? []))] as JsonSchema[];
  for (const { format = '', pattern, position } of formats) {
    if (format === 'url') noteUrl(json);
    else if (!pattern || CHECKED_BY_CODE.has(format) || position) noteLost(json, `the format ${format}`);
    else if (/^base64(url)?$/.test(format)) patterns.push(format === 'base64' ? BASE64 : BASE64_URL);
    else if (format === 'starts_with' || format === 'ends_with') patterns.push(withoutPadding(pattern));
    else patterns.push(pattern);
  }
  for (const part of written) delete part.pattern;
  Object.assign(json, { pattern: meta.pattern, format: meta.format ?? timeFormat(formats) });
  json['x-kinform-patterns'] = patterns.map(({ source, flags }) => ({ source, flags }));
}

const BASE64 = /^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$/;
const BASE64_URL = /^([\w-]{4})*([\w-]{2,3})?$/;

function withoutPadding({ source }: RegExp): RegExp {
  return new RegExp(source.replace(/^\.\*|\.\*$/, ''));
}

/** CEL and printer columns know a time by its format. It is kept if the server takes all that the pattern does. */
function timeFormat(formats: readonly Definition[]): string | undefined {
  if (formats.some(({ format }) => format === 'date')) return 'date';
  const pattern = formats.find(({ format }) => format === 'datetime')?.pattern;
  const partial = ['2000-01-01T00:00Z', '2000-01-01T00:00', '2000-01-01T00:00:00'];
  return pattern && !partial.some((time) => pattern.test(time)) ? 'date-time' : undefined;
}
