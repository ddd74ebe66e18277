// Gathers all that a JSON Schema says of one value, through `$ref` and `allOf`, into one record.
import { isDeepStrictEqual } from 'node:util';
import type { JsonSchema, Pattern, Subschema } from './json-schema.ts';
import type { Place } from './place.ts';

export interface Union {
  /** Whether exactly one branch must match. */
  readonly exclusive: boolean;
  readonly branches: readonly Subschema[];
}

export interface Flat {
  /** The keywords of which one value is enough. */
  readonly keywords: JsonSchema;
  /** The types that the value may have. Undefined allows any. */
  readonly types?: readonly string[] | undefined;
  readonly patterns: readonly Pattern[];
  readonly divisors: readonly number[];
  readonly negations: readonly Subschema[];
  readonly unions: readonly Union[];
  /** The `$ref`s that led here. */
  readonly refs: readonly string[];
  /** The schema that was not entered, because it contains itself. */
  readonly recursion?: Subschema;
}

export const ANYTHING: Flat = { keywords: {}, patterns: [], divisors: [], negations: [], unions: [], refs: [] };

/** Keywords that no CRD has. Zod and Valibot do not check them either, so a webhook would not. */
const UNSUPPORTED = [
  'if',
  'contains',
  'dependentRequired',
  'dependentSchemas',
  'dependencies',
  'unevaluatedItems',
  'unevaluatedProperties',
  '$dynamicRef',
];

/** Adds `schema` to what `flat` already demands. `root` is the document that `$ref`s point into. */
export function flatten(schema: Subschema, flat: Flat, root: JsonSchema, at: Place): Flat {
  if (typeof schema === 'boolean') return schema ? flat : { ...flat, types: [] };
  const { $ref, allOf = [], anyOf, oneOf, not, type, pattern, multipleOf, const: only, ...rest } = schema;
  const { 'x-kinform-patterns': patterns = [], 'x-kinform-lost': lost, 'x-kinform-refused': refused, ...own } = rest;
  for (const rule of lost ?? []) at.lose(rule);
  for (const reason of refused ?? []) at.refuse(reason);
  for (const keyword of UNSUPPORTED)
    if (own[keyword] !== undefined) at.refuse(`a CRD has no "${keyword}"; write a CEL rule`);

  let inner = $ref === undefined ? flat : follow($ref, flat, root, at);
  for (const part of allOf) inner = flatten(part, inner, root, at.branch());
  const never = not === true || isDeepStrictEqual(not, {});
  return {
    ...inner,
    keywords: combine(combine(inner.keywords, own), only === undefined ? {} : { enum: [only] }),
    types: never ? [] : commonTypes(inner.types, typeof type === 'string' ? [type] : type),
    patterns: [...inner.patterns, ...patterns, ...(pattern === undefined ? [] : patternOf(pattern, at))],
    divisors: multipleOf === undefined ? inner.divisors : [...inner.divisors, multipleOf],
    negations: not === undefined || not === false || never ? inner.negations : [...inner.negations, not],
    unions: [
      ...inner.unions,
      ...(anyOf ? [{ exclusive: false, branches: anyOf.flatMap(spread) }] : []),
      ...(oneOf ? [{ exclusive: true, branches: oneOf }] : []),
    ],
  };
}

/** A union directly within a union adds its branches to it. */
function spread(branch: Subschema): readonly Subschema[] {
  if (typeof branch === 'boolean' || Object.keys(branch).length !== 1) return [branch];
  return (
    branch.anyOf?.flatMap(spread) ?? (Array.isArray(branch.type) ? branch.type.map((type) => ({ type })) : [branch])
  );
}

function follow(ref: string, flat: Flat, root: JsonSchema, at: Place): Flat {
  const [start, ...steps] = ref.split('/').map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
  const target = steps.reduce<unknown>((node, step) => (node as JsonSchema | undefined)?.[step], root) as Subschema;
  if (start !== '#' || target === undefined) {
    at.refuse(`the $ref ${JSON.stringify(ref)} leads to nothing in this schema`);
    return flat;
  }
  if (flat.refs.includes(ref)) return { ...flat, recursion: target };
  return flatten(target, { ...flat, refs: [...flat.refs, ref] }, root, at.branch());
}

/** JSON Schema recommends the flag u, but many patterns are written without it. */
function patternOf(source: string, at: Place): Pattern[] {
  for (const flags of ['u', '']) {
    try {
      return [{ source, flags: new RegExp(source, flags).flags }];
    } catch {}
  }
  at.refuse(`the pattern ${JSON.stringify(source)} is not a JavaScript regular expression`);
  return [];
}

export function commonTypes(
  a: readonly string[] | undefined,
  b: readonly string[] | undefined,
): readonly string[] | undefined {
  if (!(a && b)) return a ?? b;
  const allows = (types: readonly string[], type: string): boolean =>
    types.includes(type) || (type === 'integer' && types.includes('number'));
  return [...new Set([...a, ...b])].filter((type) => allows(a, type) && allows(b, type));
}

function combine(earlier: JsonSchema, later: JsonSchema): JsonSchema {
  const merged = Object.entries(later)
    .filter(([, value]) => value !== undefined)
    .map(([keyword, value]) => [keyword, Object.hasOwn(earlier, keyword) ? both(keyword, earlier, later) : value]);
  return { ...earlier, ...Object.fromEntries(merged) };
}

/** The value of a keyword that two schemas give. Of two annotations, the later one stands. */
function both(keyword: string, a: JsonSchema, b: JsonSchema): unknown {
  const [left, right] = [a[keyword], b[keyword]];
  if (isDeepStrictEqual(left, right)) return left;
  if (/^(min|exclusiveMin)/.test(keyword)) return Math.max(Number(left), Number(right));
  if (/^(max|exclusiveMax)/.test(keyword)) return Math.min(Number(left), Number(right));
  switch (keyword) {
    case 'enum':
      return a.enum?.filter((value) => b.enum?.some((other) => isDeepStrictEqual(value, other)));
    case 'required':
    case 'x-kubernetes-validations':
      return [...new Set([left, right].flat())];
    case 'items':
    case 'propertyNames':
    case 'additionalProperties':
      return { allOf: [left, right] };
    case 'prefixItems':
      return Object.values(pairUp({ ...a.prefixItems }, { ...b.prefixItems }));
    case 'properties':
      return pairUp(a.properties ?? {}, b.properties ?? {});
    default:
      return right;
  }
}

function pairUp(a: object, b: object): Record<string, Subschema> {
  const all = new Map<string, Subschema>(Object.entries(a));
  for (const [key, schema] of Object.entries(b)) all.set(key, { allOf: [all.get(key) ?? true, schema] });
  return Object.fromEntries(all);
}
