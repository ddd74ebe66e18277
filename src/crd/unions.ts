// A structural schema says once, outside any `anyOf`, which fields there are and what types they have.
// So what a union's branches share is hoisted, and each branch keeps only its checks.
import { isDeepStrictEqual } from 'node:util';
import { anyOfTexts } from './go-pattern.ts';
import type { Place } from './place.ts';
import {
  ANY_VALUE,
  INT_OR_STRING,
  isEmpty,
  needsServer,
  nullable,
  PRESERVE,
  type Props,
  pick,
  unchecked,
  withChecks,
} from './props.ts';
import { amongNumbers } from './scalars.ts';

interface Hoisted {
  readonly outer: Props;
  /** What each branch demands beyond `outer`. */
  readonly checks: readonly Props[];
}

/** Marks an object that allows no unknown field. A symbol is copied with the schema, and is left out of its JSON. */
export const STRICT = Symbol('strict');

const MAXIMA = ['maxLength', 'maxItems', 'maxProperties'] as const;
const CHECKS = [
  ...MAXIMA,
  ...`minLength minItems minProperties minimum maximum exclusiveMinimum exclusiveMaximum multipleOf pattern format enum
      required allOf anyOf oneOf not`.split(/\s+/),
];
const TEXTS = ['description', 'title', 'example', 'externalDocs'];
const STRUCTURE = ['type', 'nullable', PRESERVE, 'properties', 'items', 'additionalProperties'];

/**
 * The schema of a value that matches any of `branches`. With `isExclusive` it must match only one, which is asked
 * last: branches that have lost a rule may overlap where the real ones do not.
 */
export function unite(branches: readonly Props[], isExclusive: () => boolean, at: Place): Props {
  const [first] = branches;
  if (first && branches.length === 1) return first;
  const open = branches.some((branch) => isDeepStrictEqual(branch, ANY_VALUE));
  if (open && !isExclusive() && !branches.some(needsServer)) return ANY_VALUE;
  if (branches.some((branch) => branch.nullable)) {
    const others = branches.map(({ nullable: _, ...branch }) => branch);
    return nullable(unite(others, isExclusive, at));
  }
  const integers = branches.filter(({ type }) => type === 'integer');
  const strings = branches.filter(({ type }) => type === 'string');
  if (integers.length > 0 && strings.length > 0 && integers.length + strings.length === branches.length) {
    const halves = [integers, strings].map((half) => unite(half, isExclusive, at));
    refuseUnshared(halves, at);
    return withChecks(
      { ...textsOf(halves), [INT_OR_STRING]: true },
      ...halves.map((it) => ownTypeOnly(it, it.type, at)),
    );
  }
  const { outer, checks } = hoist(branches, at);
  const tagged = byDiscriminator(outer, checks);
  if (tagged) return withChecks(outer, ...tagged);
  if (isExclusive()) return withChecks(outer, { oneOf: checks });
  const needless = checks.some(isEmpty) || checks.every((check) => outer.enum && Object.keys(check).join() === 'enum');
  return needless ? outer : withChecks(outer, { anyOf: checks });
}

/**
 * Where one field's value picks the branch, each branch's checks are made to apply only to that value. The server then
 * reports what is wrong with the branch that was meant. With a plain `anyOf` it reports on the first.
 */
function byDiscriminator(outer: Props, checks: readonly Props[]): Props[] | undefined {
  const name = outer.required?.find((name) => {
    const tags = checks.map((check) => check.properties?.[name]);
    const values = tags.flatMap((tag) => tag?.enum ?? []);
    const isPlain = tags.every((tag) => Object.keys(tag ?? {}).join() === 'enum');
    return isPlain && new Set(values).size === values.length && !outer.properties?.[name]?.nullable;
  });
  if (name === undefined) return undefined;
  return checks.map((check) => ({
    anyOf: [check, { not: { required: [name], properties: { [name]: check.properties?.[name] ?? {} } } }],
  }));
}

/** Rewrites the checks of an integer or a string so that a value of the other type passes them. */
function ownTypeOnly(schema: Props, type: string | undefined, at: Place): Props {
  const { enum: values, allOf, anyOf, oneOf, not, format, ...plain } = pick(schema, CHECKS);
  if (oneOf || not || (format && type === 'string' && !plain.pattern)) {
    at.lose('a format or an exclusion in a union of integers and strings');
  }
  const each = (checks: readonly Props[]): Props[] => checks.map((check) => ownTypeOnly(check, type, at));
  const among =
    values && (type === 'string' ? { pattern: anyOfTexts(values as string[]) } : amongNumbers(values as number[]));
  return withChecks(plain, among ?? {}, anyOf ? { anyOf: each(anyOf) } : {}, ...each(allOf ?? []));
}

function hoist(branches: readonly Props[], at: Place): Hoisted {
  const [first = {}] = branches;
  const none = branches.map(() => ({}));
  if (branches.every((branch) => isDeepStrictEqual(branch, first))) return { outer: first, checks: none };
  const shapes = [...new Set(branches.map(shapeOf))].sort();
  const widened = shapes.join() === 'integer,number';
  if (shapes.length > 1 && !widened) {
    return { outer: unchecked(branches, `a union of different types (${shapes.join(', ')})`, at), checks: none };
  }
  const own = branches.map((it) => (widened && it.type === 'integer' ? { multipleOf: 1, ...it, type: 'number' } : it));
  const shared = sharedKeywords(own);
  refuseUnshared(own, at, shared);
  if (!shared.includes('nullable') && own.some((it) => it.nullable)) at.lose('null in only some branches of a union');

  const below = hoistBelow(own, at);
  const outer = { ...textsOf(own), ...pick(own[0] ?? {}, shared), ...loosest(own), ...below.outer };
  const unshared = CHECKS.filter((keyword) => !shared.includes(keyword));
  return {
    outer: own.some((it) => it.nullable) ? nullable(outer) : outer,
    checks: own.map((branch, index) => withChecks(pick(branch, unshared), below.checks[index] ?? {})),
  };
}

function shapeOf(schema: Props): string {
  if (schema.additionalProperties) return 'map';
  return schema.type ?? (schema[INT_OR_STRING] ? 'integer or string' : 'unknown');
}

/** The keywords on which all branches agree. A bound and its exclusiveness go together. */
function sharedKeywords([first = {}, ...others]: readonly Props[]): string[] {
  return Object.keys(first).filter((keyword) => {
    const side = /(?:^m|M)(inimum|aximum)$/.exec(keyword)?.[1];
    const group = side ? [`m${side}`, `exclusiveM${side}`] : [keyword];
    return others.every((other) => isDeepStrictEqual(pick(other, group), pick(first, group)));
  });
}

function refuseUnshared(branches: readonly Props[], at: Place, shared: readonly string[] = []): void {
  const handled = [...shared, ...CHECKS, ...TEXTS, ...STRUCTURE];
  for (const keyword of branches.flatMap((branch) => Object.keys(branch))) {
    if (!handled.includes(keyword)) at.refuse(inOneBranch(keyword));
  }
}

function inOneBranch(keyword: string): string {
  return (
    `the server would apply this ${keyword} to every branch of the union; give it to all of them or to the union, ` +
    "or move the branch's fields into an object of their own"
  );
}

/** The description is that of every branch, each on a line. */
function textsOf(branches: readonly Props[]): Props {
  const description = [...new Set(branches.flatMap((branch) => branch.description ?? []))].join('\n');
  return Object.assign({}, ...branches.map((branch) => pick(branch, TEXTS)), description && { description });
}

/** What holds in every branch. It shows in `kubectl explain`, and bounds the cost of CEL rules. */
function loosest(branches: readonly Props[]): Props {
  const all = (keyword: keyof Props): boolean => branches.every((branch) => branch[keyword] !== undefined);
  const required = branches[0]?.required?.filter((name) => branches.every((it) => it.required?.includes(name)));
  return {
    ...Object.fromEntries(MAXIMA.filter(all).map((max) => [max, Math.max(...branches.map((it) => it[max] ?? 0))])),
    ...(all('enum') && { enum: [...new Set(branches.flatMap((branch) => branch.enum))] }),
    ...(required?.length && { required }),
    ...(branches.some((branch) => branch[PRESERVE]) && { [PRESERVE]: true }),
  };
}

/** Hoists the items, values or fields of branches that have one shape. */
function hoistBelow(branches: readonly Props[], at: Place): Hoisted {
  if (branches[0]?.items) {
    const { outer, checks } = hoist(
      branches.map(({ items }) => items as Props),
      at.each(),
    );
    return { outer: { items: outer }, checks: checks.map((items) => (isEmpty(items) ? {} : { items })) };
  }
  if (branches[0]?.additionalProperties) {
    const { outer, checks } = hoist(
      branches.map((it) => it.additionalProperties as Props),
      at.each(),
    );
    if (!checks.every(isEmpty)) at.lose('a union of maps with different values');
    return { outer: { additionalProperties: outer }, checks: [] };
  }
  return hoistFields(branches, at);
}

function hoistFields(branches: readonly Props[], at: Place): Hoisted {
  if (branches.some((it) => it[PRESERVE]) && branches.some((it) => STRICT in it)) {
    at.lose('a union of strict and loose objects');
  }
  const rows = branches.map((branch) => ({
    strict: STRICT in branch,
    fields: new Map(Object.entries(branch.properties ?? {})),
    checks: new Map<string, Props>(),
  }));
  const names = [...new Set(rows.flatMap(({ fields }) => [...fields.keys()]))];
  const fields = names.map((name) => {
    const owners = rows.filter((row) => row.fields.has(name));
    const { outer, checks } = hoist(
      owners.map((row) => row.fields.get(name) ?? {}),
      at.field(name),
    );
    if (outer.default !== undefined && owners.length < rows.length) at.field(name).refuse(inOneBranch('default'));
    for (const [index, check] of checks.entries()) {
      if (isEmpty(check)) continue;
      // The server allows no field of this name within `anyOf` or `oneOf`, at any depth.
      if (name === 'metadata') at.field(name).lose('rules on a field called metadata that differ between branches');
      else owners[index]?.checks.set(name, check);
    }
    return [name, outer] as const;
  });
  return {
    outer: names.length > 0 ? { properties: Object.fromEntries(fields) } : {},
    checks: rows.map(({ strict, fields: own, checks }) => {
      const foreign = names.filter((name) => strict && !own.has(name)).map((name) => ({ required: [name] }));
      return {
        ...(checks.size > 0 && { properties: Object.fromEntries(checks) }),
        ...(foreign.length > 0 && { not: { anyOf: foreign } }),
      };
    }),
  };
}
