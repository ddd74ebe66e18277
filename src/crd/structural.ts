// Turns a JSON Schema into the structural schema that a CRD needs.
// Where a rule is lost the result is looser than the schema, never stricter, so that a webhook can make up the rest.
import { isDeepStrictEqual } from 'node:util';
import { embeddedSchema } from './embedded.ts';
import { ANYTHING, commonTypes, type Flat, flatten } from './flatten.ts';
import type { JsonSchema, Subschema } from './json-schema.ts';
import { keyRule } from './map-keys.ts';
import type { Place } from './place.ts';
import { INT_OR_STRING, isEmpty, nullable, PRESERVE, type Props, pick, unchecked, withChecks } from './props.ts';
import { amongNumbers, numberSchema, stringSchema } from './scalars.ts';
import { STRICT, unite } from './unions.ts';

/** A schema, or one of the two that a CRD has no words for: only null passes, or nothing does. */
type Converted = Props | 'null' | 'never';

const LIST_KEYS = 'x-kubernetes-list-map-keys';
const LIST_TYPE = 'x-kubernetes-list-type';
const RULES = 'x-kubernetes-validations';

/** Keywords that pass into the CRD as they are. On a union they belong to the whole, and not to each branch. */
const ANNOTATIONS = [
  'description',
  'title',
  'example',
  'externalDocs',
  'default',
  RULES,
  LIST_TYPE,
  LIST_KEYS,
  PRESERVE,
  'x-kubernetes-map-type',
  'x-kubernetes-embedded-resource',
];

export function structural(root: JsonSchema, at: Place): Props {
  return new Converter(root).value(root, { ...ANYTHING, refs: ['#'] }, at);
}

class Converter {
  readonly #root: JsonSchema;

  constructor(root: JsonSchema) {
    this.#root = root;
  }

  /** The schema of a field, item or value of `parent`. */
  value(schema: Subschema, parent: Flat, at: Place): Props {
    return placeable(this.#child(schema, parent, at), at);
  }

  #child(schema: Subschema, { refs }: Flat, at: Place): Converted {
    return this.#convert(flatten(schema, { ...ANYTHING, refs }, this.#root, at), at);
  }

  #convert(flat: Flat, at: Place): Converted {
    const entries = Object.entries(flat.keywords).filter(
      ([name]) => !ANNOTATIONS.includes(name) && name !== 'nullable',
    );
    for (const [name] of entries) {
      if (/^x-kubernetes-/i.test(name) && name !== INT_OR_STRING) at.refuse(`Kubernetes has no ${name}`);
    }
    const bare = this.#bare({ ...flat, keywords: Object.fromEntries(entries) }, at);
    if (typeof bare === 'string') return bare;
    return annotate(flat.keywords.nullable ? nullable(bare) : bare, pick(flat.keywords, ANNOTATIONS), at);
  }

  #bare(flat: Flat, at: Place): Converted {
    const { keywords, recursion } = flat;
    if (recursion !== undefined) return unchecked([recursion], 'a schema that contains itself', at);
    if (keywords['x-kinform-embedded']) return embeddedSchema(keywords['x-kinform-embedded']);
    const [union, ...unions] = flat.unions;
    if (union) {
      const branches = union.branches.map((branch) => () => flatten(branch, { ...flat, unions }, this.#root, at));
      return this.#union(branches, union.exclusive, at);
    }
    const declared = commonTypes(flat.types, keywords[INT_OR_STRING] ? ['integer', 'string'] : undefined);
    const types = commonTypes(declared, keywords.enum && [...new Set(keywords.enum.map(typeOf))]);
    if (!types) {
      const checks = Object.keys(keywords).some((name) => /^(min|max|exclusive|required|properties|items)/.test(name));
      const more = checks || flat.patterns.length + flat.divisors.length + flat.negations.length > 0;
      return more
        ? unchecked([keywords], 'rules on a value that has no type', at)
        : { [PRESERVE]: true, nullable: true };
    }
    const distinct = types.filter((type) => !(type === 'integer' && types.includes('number')));
    const [type] = distinct;
    if (distinct.length > 1)
      return this.#union(
        distinct.map((it) => () => ({ ...flat, types: [it] })),
        false,
        at,
      );
    if (type === undefined || type === 'null') return type ?? 'never';
    const values = keywords.enum?.filter(
      (value) => commonTypes([type], [typeOf(value)])?.length && (type !== 'integer' || Number.isInteger(value)),
    );
    const typed = this.#typed(type, { ...flat, types: [type], keywords: { ...keywords, enum: values } }, at);
    return withChecks(typed, ...flat.negations.flatMap((negation) => negate(negation, typed, at)));
  }

  #union(branches: readonly (() => Flat)[], exclusive: boolean, at: Place): Converted {
    const lostBefore = at.findings.lost.length;
    const converted = branches.map((branch) => this.#convert(branch(), at.branch()));
    const schemas = converted.filter((branch) => typeof branch !== 'string');
    if (schemas.length === 0) return converted.includes('null') ? 'null' : 'never';
    const nulls = converted.filter((it) => it === 'null' || (it !== 'never' && it.nullable)).length;
    if (exclusive && nulls > 1) at.lose('null in several branches of an exclusive union');
    const united = unite(schemas, () => exclusive && at.findings.lost.length === lostBefore, at);
    return nulls > 0 ? nullable(united) : united;
  }

  #typed(type: string, flat: Flat, at: Place): Props {
    if (type === 'string') return stringSchema(flat, at);
    if (type === 'integer' || type === 'number') return numberSchema(flat, at);
    const schema = type === 'array' ? this.#array(flat, at) : type === 'object' ? this.#object(flat, at) : { type };
    return { ...schema, ...pick(flat.keywords, ['enum']) };
  }

  #array(flat: Flat, at: Place): Props {
    const {
      items: rest = true,
      prefixItems = [],
      uniqueItems,
      maxItems: most = Number.POSITIVE_INFINITY,
    } = flat.keywords;
    const maxItems = rest === false ? Math.min(most, prefixItems.length) : most;
    const each = at.each(maxItems);
    const positions = [
      ...prefixItems,
      ...(maxItems > prefixItems.length || prefixItems.length === 0 ? [rest || true] : []),
    ];
    const schemas = positions.map((position) => this.value(position, flat, each));
    if (schemas.some((schema) => !isDeepStrictEqual(schema, schemas[0]))) at.lose('a tuple whose positions differ');
    if (prefixItems.length > 0 && schemas.some((schema) => schema.default !== undefined)) {
      at.refuse('the server adds no items to a list, so a position in a tuple cannot have a default');
    }
    const items = unite(schemas, () => false, each);
    const list = {
      type: 'array',
      ...pick(flat.keywords, ['minItems']),
      ...(Number.isFinite(maxItems) && { maxItems }),
    };
    if (!uniqueItems) return { ...list, items };
    // A CRD may not say uniqueItems. A set is the same rule, and needs items that are replaced whole.
    const whole = items.type === 'object' ? { 'x-kubernetes-map-type': 'atomic' } : {};
    return { ...list, [LIST_TYPE]: 'set', items: { ...items, ...whole } };
  }

  #object(flat: Flat, at: Place): Props {
    const {
      properties = {},
      additionalProperties: rest,
      propertyNames,
      patternProperties,
      maxProperties,
    } = flat.keywords;
    const base = { type: 'object', ...pick(flat.keywords, ['minProperties', 'maxProperties']) };
    const required = flat.keywords.required ?? [];
    if (patternProperties) {
      unchecked(Object.values(patternProperties), 'values that depend on the pattern of their key', at);
      return { ...withFields(base, this.#fields(properties, flat, at), required), [PRESERVE]: true };
    }
    const keys = propertyNames === undefined ? undefined : this.value(propertyNames, flat, at);
    if (
      keys?.enum &&
      isEmpty(properties) &&
      Object.keys(keys).every((it) => ['type', 'enum', 'description'].includes(it))
    ) {
      const fields = this.#fields(Object.fromEntries(keys.enum.map((key) => [key, rest ?? true])), flat, at);
      if (fields.some(([, field]) => field !== 'never' && field.default !== undefined)) {
        at.refuse("a map's values cannot have a default; write an object with these keys");
      }
      return Object.assign(withFields(base, fields, required), { [STRICT]: true });
    }
    const values = rest === undefined ? undefined : this.#child(rest, flat, at.each(maxProperties));
    const object = withFields(base, this.#fields(properties, flat, at), required);
    const typed = typeof values === 'object' && !isDeepStrictEqual(values, { [PRESERVE]: true, nullable: true });
    if (values !== undefined && values !== 'never' && isEmpty(properties) && (typed || keys || values === 'null')) {
      const map = { ...object, additionalProperties: placeable(values, at) };
      const open = typed || values === 'null' ? map : { ...object, [PRESERVE]: true };
      return { ...open, ...(keys && keyRule(keys, map, at)) };
    }
    if (keys && Object.keys(keys).length > 1) at.lose('rules on the keys of an object with named fields');
    if (typed || values === 'null') unchecked([values], 'named fields beside others of one type', at);
    if (values === 'never') return Object.assign(object, { [STRICT]: true });
    return values === undefined ? object : { ...object, [PRESERVE]: true };
  }

  #fields(properties: Readonly<Record<string, Subschema>>, parent: Flat, at: Place): Field[] {
    return Object.entries(properties).map(([name, schema]) => {
      const field = this.#child(schema, parent, at.field(name));
      return [name, field === 'never' ? field : placeable(field, at.field(name))];
    });
  }
}

type Field = readonly [name: string, schema: Props | 'never'];

function withFields(base: Props, fields: readonly Field[], names: readonly string[]): Props {
  const allowed = fields.filter((field): field is [string, Props] => field[1] !== 'never');
  // The server checks an object's default before it fills in those of its fields.
  const required = names.filter((name) => allowed.find(([key]) => key === name)?.[1].default === undefined);
  return withChecks(
    {
      ...base,
      ...(required.length > 0 && { required }),
      ...(allowed.length > 0 && { properties: Object.fromEntries(allowed) }),
    },
    ...fields.filter(([, field]) => field === 'never').map(([name]) => ({ not: { required: [name] } })),
  );
}

/** Null skips `not`, so only null passes a nullable schema that negates everything. */
function placeable(converted: Converted, at: Place): Props {
  if (converted === 'never') at.refuse('no value passes this schema');
  return typeof converted === 'string' ? { type: 'string', nullable: true, not: {} } : converted;
}

function typeOf(value: unknown): string {
  if (value === null) return 'null';
  return Array.isArray(value) ? 'array' : Number.isInteger(value) ? 'integer' : typeof value;
}

/** The checks for `not`, which may exclude values or combinations of fields. */
function negate(negation: Subschema, { type }: Props, at: Place): Props[] {
  const { anyOf, const: only, enum: listed, required, ...others } = negation as JsonSchema;
  if (isEmpty(others) && Object.keys(negation).length === 1) {
    if (anyOf) return anyOf.flatMap((branch) => negate(branch, { type }, at));
    if (required && type === 'object') return [{ not: { required } }];
    const numeric = type === 'integer' || type === 'number';
    const values = (listed ?? [only]).filter((value) => (numeric ? typeof value === 'number' : typeOf(value) === type));
    if (!required)
      return values.length > 0 ? [{ not: numeric ? amongNumbers(values as number[]) : { enum: values } }] : [];
  }
  at.lose('this use of "not"');
  return [];
}

function annotate(bare: Props, given: Props, at: Place): Props {
  if (given.default === null) at.refuse('the server ignores a default of null; make the field optional');
  const rules = [bare[RULES] ?? [], given[RULES] ?? []].flat();
  if (rules.some((it) => typeof it?.rule !== 'string')) at.refuse(`${RULES} must be a list of { rule, message }`);
  const schema = {
    ...bare,
    ...(given[LIST_KEYS] && { [LIST_TYPE]: 'map' }),
    ...given,
    ...(rules.length > 0 && { [RULES]: rules }),
  };
  const items = schema.items as Props | undefined;
  if (given[LIST_TYPE] === 'atomic' && bare[LIST_TYPE] === 'set') at.refuse('a list with uniqueItems cannot be atomic');
  if (schema[LIST_TYPE] && !items) at.refuse(`only a list can have ${LIST_TYPE} or ${LIST_KEYS}`);
  else if (schema[LIST_TYPE] === 'map') checkListKeys(schema[LIST_KEYS], items ?? {}, at);
  return schema;
}

function checkListKeys(keys: readonly string[] | undefined, { properties, required }: Props, at: Place): void {
  if (!Array.isArray(keys) || keys.length === 0) at.refuse(`a list of type map needs a list of names in ${LIST_KEYS}`);
  for (const key of Array.isArray(keys) ? keys : []) {
    const field = properties?.[key];
    const scalar = field && !field.nullable && field.type !== 'object' && field.type !== 'array';
    if (!(scalar && (required?.includes(key) || field.default !== undefined))) {
      at.refuse(
        `its key "${key}" must be a scalar field of the items that is required or has a default, and is not nullable`,
      );
    }
  }
}
