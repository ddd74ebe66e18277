// Turns a JSON Schema into the structural schema that a CRD needs.
// Where a rule is lost the result is looser than the schema, never stricter, so that a webhook can make up the rest.
import { isDeepStrictEqual } from 'node:util';
import { ANNOTATIONS, annotate, LIST_TYPE } from './annotations.ts';
import { embeddedSchema } from './embedded.ts';
import { ANYTHING, commonTypes, type Flat, flatten } from './flatten.ts';
import { type JsonSchema, type Subschema, typeOf } from './json-schema.ts';
import { keyRule } from './map-keys.ts';
import { negate } from './negation.ts';
import type { Place } from './place.ts';
import {
  ANY_VALUE,
  INT_OR_STRING,
  isEmpty,
  nullable,
  omit,
  PRESERVE,
  type Props,
  pick,
  RULES,
  unchecked,
  withChecks,
} from './props.ts';
import { numberSchema, stringSchema } from './scalars.ts';
import { STRICT, unite } from './unions.ts';

/** A schema, or one of the two that a CRD has no words for: only null passes, or nothing does. */
type Converted = Props | 'null' | 'never';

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
    const keywords = omit(flat.keywords, [...ANNOTATIONS, 'nullable']);
    for (const name of Object.keys(keywords)) {
      if (/^x-kubernetes-/i.test(name) && name !== INT_OR_STRING) at.refuse(`Kubernetes has no ${name}`);
    }
    const bare = this.#bare({ ...flat, keywords }, at);
    if (typeof bare === 'string') return bare;
    return annotate(flat.keywords.nullable ? nullable(bare) : bare, pick(flat.keywords, ANNOTATIONS), at);
  }

  /** The schema without its annotations. A union's own keywords are added to each of its branches. */
  #bare(flat: Flat, at: Place): Converted {
    const { keywords, recursion } = flat;
    if (recursion !== undefined) return unchecked([recursion], 'a schema that contains itself', at);
    const [union, ...unions] = flat.unions;
    if (union) {
      const branches = union.branches.map((branch) => () => flatten(branch, { ...flat, unions }, this.#root, at));
      return this.#union(branches, union.exclusive, at);
    }
    if (keywords['x-kinform-embedded']) {
      if (hasChecks(flat))
        at.refuse('an embedded type cannot gain fields or checks; add a CEL rule, or a field beside it');
      return embeddedSchema(keywords['x-kinform-embedded']);
    }
    const types = typesOf(flat);
    if (!types) return hasChecks(flat) ? unchecked([keywords], 'rules on a value that has no type', at) : ANY_VALUE;
    const ofEachType = types.map((type) => () => ({ ...flat, types: [type] }));
    if (types.length > 1) return this.#union(ofEachType, false, at);
    const [type] = types;
    if (type === undefined || type === 'null') return type ?? 'never';
    const values = keywords.enum?.filter(
      (value) => type === typeOf(value) || (type === typeof value && value !== null),
    );
    const typed = this.#typed(type, { ...flat, types, keywords: { ...keywords, enum: values } }, at);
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
    return {
      type: 'array',
      ...pick(flat.keywords, ['minItems']),
      ...(Number.isFinite(maxItems) && { maxItems }),
      // A CRD may not say uniqueItems. A set is the same rule.
      ...(uniqueItems && { [LIST_TYPE]: 'set' }),
      items,
    };
  }

  #object(flat: Flat, at: Place): Props {
    const { properties = {}, additionalProperties: rest, propertyNames, patternProperties } = flat.keywords;
    const keys = propertyNames === undefined ? undefined : this.value(propertyNames, flat, at);
    if (keys?.[RULES]) at.refuse("a map's keys cannot have a CEL rule; give the map one, such as self.all(key, …)");
    const named = !isEmpty(properties);
    if (!named && keys?.enum && isEmpty(omit(keys, ['type', 'enum', 'description']))) {
      return this.#recordOf(keys.enum, flat, at);
    }
    const object = objectWith(this.#fields(properties, flat, at), flat);
    if (patternProperties) {
      unchecked(Object.values(patternProperties), 'values that depend on the pattern of their key', at);
      return { ...object, [PRESERVE]: true };
    }
    const values = rest === undefined ? undefined : this.#child(rest, flat, at.each(flat.keywords.maxProperties));
    if (values === 'never') return Object.assign(object, { [STRICT]: true });
    const typed = values !== undefined && !isDeepStrictEqual(values, ANY_VALUE);
    if (values !== undefined && !named) {
      const map = { ...object, additionalProperties: placeable(values, at) };
      return { ...(typed ? map : { ...object, [PRESERVE]: true }), ...(keys && keyRule(keys, map, at)) };
    }
    if (keys && Object.keys(keys).length > 1) at.lose('rules on the keys of an object with named fields');
    if (typed) unchecked([values], 'named fields beside others of one type', at);
    return values === undefined ? object : { ...object, [PRESERVE]: true };
  }

  /** A map whose keys come from an enum is a strict object with a field for each. */
  #recordOf(keys: readonly unknown[], flat: Flat, at: Place): Props {
    const { additionalProperties: value = true } = flat.keywords;
    const fields = this.#fields(Object.fromEntries(keys.map((key) => [key, value])), flat, at);
    if (fields.some(([, field]) => field !== 'never' && field.default !== undefined)) {
      at.refuse("a map's values cannot have a default; write an object with these keys");
    }
    return Object.assign(objectWith(fields, flat), { [STRICT]: true });
  }

  #fields(properties: Readonly<Record<string, Subschema>>, parent: Flat, at: Place): Field[] {
    return Object.entries(properties).map(([name, schema]) => {
      const field = this.#child(schema, parent, at.field(name));
      return [name, field === 'never' ? field : placeable(field, at.field(name))];
    });
  }
}

type Field = readonly [name: string, schema: Props | 'never'];

/** The types that the value may have, none of which includes another. Undefined allows any. */
function typesOf({ types, keywords }: Flat): string[] | undefined {
  const declared = commonTypes(types, keywords[INT_OR_STRING] ? ['integer', 'string'] : undefined);
  const all = commonTypes(declared, keywords.enum && [...new Set(keywords.enum.map(typeOf))]);
  return all?.filter((type) => !(type === 'integer' && all.includes('number')));
}

function hasChecks({ keywords, patterns, divisors, negations }: Flat): boolean {
  const checks = /^(min|max|exclusive|required|propert|additionalProp|items|prefixItems|uniqueItems|enum)/;
  return Object.keys(keywords).some((name) => checks.test(name)) || [patterns, divisors, negations].flat().length > 0;
}

function objectWith(fields: readonly Field[], { keywords }: Flat): Props {
  const allowed = fields.filter((field): field is [string, Props] => field[1] !== 'never');
  // The server checks an object's default before it fills in those of its fields.
  const required = (keywords.required ?? []).filter(
    (name) => allowed.find(([key]) => key === name)?.[1].default === undefined,
  );
  return withChecks(
    {
      type: 'object',
      ...pick(keywords, ['minProperties', 'maxProperties']),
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
