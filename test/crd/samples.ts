// Generates schemas, each written in both Zod and Valibot, with values on both sides of their rules.
import fc from 'fast-check';
import * as v from 'valibot';
import { z } from 'zod';

export interface Sample {
  readonly text: string;
  readonly zod: z.ZodType;
  readonly valibot: v.GenericSchema;
  readonly values: fc.Arbitrary<unknown>;
  /** A value that passes, and holds its defaults. Undefined if none is known. */
  readonly valid?: unknown;
}

const NUMBERS = fc.constantFrom(-6, -3, -2, -1.5, -1, -0.5, 0, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 4, 6, 65, 2 ** 31);
const TEXTS = fc.string({ unit: fc.constantFrom(...'aabkAK1- \n\r\u00a0\u2028\u212aé'), maxLength: 4 });
const MISFITS = fc.constantFrom(true, 'a', 1, 1.5);

const mostly = (usual: fc.Arbitrary<unknown>, other: fc.Arbitrary<unknown> = MISFITS): fc.Arbitrary<unknown> =>
  fc.oneof({ arbitrary: usual, weight: 9 }, other);

const PATTERNS = [
  /^a.*$/,
  /^\S+$/,
  /\s/,
  /^[a-k]+$/i,
  /^k/iu,
  /^.{0,2}$/s,
  /^[^\s1]*$/,
  /\u00e9|^\w+$/,
  /^\p{L}+$/u,
  /a\b/,
  /(?<x>a|b)$/,
];

const strings = fc
  .record({ min: fc.nat(2), max: fc.integer({ min: 2, max: 4 }), patterns: fc.subarray(PATTERNS, { maxLength: 2 }) })
  .map(
    ({ min, max, patterns }): Sample => ({
      text: `string(${min}..${max} ${patterns.join(' ')})`,
      zod: patterns.reduce((all, it) => all.regex(it), z.string().min(min).max(max)),
      valibot: v.pipe(v.string(), v.minLength(min), v.maxLength(max), ...patterns.map((it) => v.regex(it))),
      values: mostly(TEXTS),
      valid: ['aa', 'ka', 'a a'].find((text) => text.length <= max && patterns.every((it) => it.test(text))),
    }),
  );

function numbers(integer: boolean): fc.Arbitrary<Sample> {
  const parts = {
    low: fc.constantFrom(-3, -1.5, -0.5, 0, 0.5, 1),
    high: fc.constantFrom(-0.5, 2, 2.5, 6),
    open: fc.boolean(),
    step: fc.constantFrom(0, 0, 0, 2, 3),
  };
  return fc.record(parts).map(({ low, high, open, step }) => {
    const base = integer ? z.int() : z.number();
    const bounded = open ? base.gt(low).lt(high) : base.min(low).max(high);
    const zod = step ? bounded.multipleOf(step) : bounded;
    const actions = [
      ...(integer ? [v.integer()] : []),
      ...(open ? [v.gtValue(low), v.ltValue(high)] : [v.minValue(low), v.maxValue(high)]),
      ...(step ? [v.multipleOf(step)] : []),
    ];
    return {
      text: `${integer ? 'int' : 'number'}(${low}${open ? '<x<' : '..'}${high} step ${step})`,
      zod,
      valibot: v.pipe(v.number(), ...actions),
      values: mostly(fc.oneof(NUMBERS, fc.constantFrom(low, high, Math.trunc(low) + 0, Math.trunc(high) + 0))),
      valid: [2, 0, -2].find((it) => zod.safeParse(it).success),
    };
  });
}

function choices(all: (string | number)[], others: fc.Arbitrary<unknown>): fc.Arbitrary<Sample> {
  return fc.subarray(all, { minLength: 1 }).map((members) => ({
    text: `oneOf(${members})`,
    zod: z.literal(members),
    valibot: v.picklist(members),
    values: fc.oneof(fc.constantFrom(...all), others),
    valid: members[0],
  }));
}

const words = choices(['a', 'A', 'a.b'], fc.constantFrom('aab', 65));
const booleans = fc.constant<Sample>({
  text: 'boolean',
  zod: z.boolean(),
  valibot: v.boolean(),
  values: mostly(fc.boolean()),
  valid: true,
});

function union(...branches: Sample[]): Sample {
  return {
    text: `(${branches.map(({ text }) => text).join(' | ')})`,
    zod: z.union(branches.map(({ zod }) => zod)),
    valibot: v.union(branches.map(({ valibot }) => valibot)),
    values: fc.oneof(...branches.map(({ values }) => values)),
    valid: branches[0]?.valid,
  };
}

/** Pairs of one JSON type, which a CRD can unite. */
const alike = fc.oneof(
  fc.tuple(fc.oneof(strings, words), fc.oneof(strings, words)),
  fc.tuple(numbers(false), fc.oneof(numbers(true), choices([1, 2.5], NUMBERS))),
);

const scalars = fc.oneof(
  strings,
  numbers(true),
  numbers(false),
  words,
  choices([1, 2, 2.5], NUMBERS),
  booleans,
  alike.map((pair) => union(...pair)),
  fc.tuple(fc.oneof(numbers(true), choices([1, 2], NUMBERS)), fc.oneof(strings, words)).map((pair) => union(...pair)),
);

function orNull(inner: Sample): Sample {
  return {
    ...inner,
    text: `${inner.text}|null`,
    zod: inner.zod.nullable(),
    valibot: v.nullable(inner.valibot),
    values: mostly(inner.values, fc.constant(null)),
  };
}

function list(item: Sample, min = 0): Sample {
  return {
    text: `list(${item.text}, ${min}..2)`,
    zod: z.array(item.zod).min(min).max(2),
    valibot: v.pipe(v.array(item.valibot), v.minLength(min), v.maxLength(2)),
    values: mostly(fc.array(often(item), { maxLength: 3 })),
    valid: min === 0 ? [] : undefined,
  };
}

function map(value: Sample): Sample {
  return {
    text: `map(${value.text})`,
    zod: z.record(z.string(), value.zod),
    valibot: v.record(v.string(), value.valibot),
    values: mostly(fc.dictionary(fc.constantFrom('k', 'a.b/c'), often(value), { noNullPrototype: true })),
    valid: {},
  };
}

/** Deep values would hardly ever pass if each part were drawn freely. */
function often({ values, valid }: Sample): fc.Arbitrary<unknown> {
  return valid === undefined ? values : fc.oneof(values, fc.constant(valid));
}

function field(inner: Sample, presence: string): Sample {
  if (presence === 'required') return inner;
  const fallback = presence === 'default' ? inner.valid : undefined;
  return {
    ...inner,
    text: `${inner.text}${fallback === undefined ? '?' : `=${JSON.stringify(fallback)}`}`,
    zod: fallback === undefined ? inner.zod.optional() : inner.zod.default(fallback),
    valibot: v.optional(inner.valibot, fallback),
  };
}

/** An extra field goes only to objects that allow one: the server prunes it where a strict object refuses it. */
function object(fields: Record<string, Sample>, mode: 'object' | 'looseObject' | 'strictObject'): Sample {
  const each = <T>(part: (sample: Sample) => T): Record<string, T> =>
    Object.fromEntries(Object.entries(fields).map(([name, sample]) => [name, part(sample)]));
  const zod = z[mode](each((it) => it.zod));
  const present = each((it) => fc.option(often(it), { nil: undefined, freq: 5 }));
  const extra = fc.constantFrom(undefined, mode === 'strictObject' ? undefined : { deep: [1] });
  return {
    text: `${mode}(${JSON.stringify(each((it) => it.text))})`.replace(/[\\]?"/g, ''),
    zod,
    valibot: { object: v.object, looseObject: v.looseObject, strictObject: v.strictObject }[mode](
      each((it) => it.valibot),
    ),
    values: mostly(fc.record({ ...present, extra })),
    valid: zod.safeParse(JSON.parse(JSON.stringify(each((it) => it.valid)))).data,
  };
}

function tag(name: string): Sample {
  return {
    text: name,
    zod: z.literal(name),
    valibot: v.literal(name),
    values: fc.constantFrom(name, name, 'other'),
    valid: name,
  };
}

/** The branches have a field each, and a shared one with different rules. Strict ones are also sent a mix of both. */
function tagged([left, right]: Sample[], [one, two]: Sample[], strict: boolean): Sample {
  const mode = strict ? 'strictObject' : 'object';
  const branches = [
    object({ type: tag('x'), both: left, one }, mode),
    object({ type: tag('y'), both: right, two }, mode),
  ];
  const plain = union(...branches);
  const mixed = fc.constantFrom('x', 'y').map((type) => ({ type, both: left.valid, one: one.valid, two: two.valid }));
  return {
    ...plain,
    zod: z.discriminatedUnion(
      'type',
      branches.map(({ zod }) => zod),
    ),
    valibot: v.variant(
      'type',
      branches.map(({ valibot }) => valibot),
    ),
    values: strict ? mostly(plain.values, mixed) : plain.values,
  };
}

function samples(depth: number): fc.Arbitrary<Sample> {
  if (depth === 0) return fc.oneof({ arbitrary: scalars, weight: 3 }, scalars.map(orNull));
  const inner = fc.oneof(samples(0), samples(depth - 1));
  const fields = (...presences: string[]): fc.Arbitrary<Sample> =>
    fc.tuple(inner, fc.constantFrom(...presences)).map(([sample, presence]) => field(sample, presence));
  const any = fields('required', 'optional', 'default');
  const objects = fc
    .tuple(any, any, fc.constantFrom('object', 'looseObject', 'strictObject'))
    .map(([a, b, mode]) => object({ a, b }, mode));
  const own = fields('required', 'optional');
  return fc.oneof(
    samples(0),
    objects,
    objects.map(orNull),
    fc.tuple(inner, fc.nat(1)).map(([item, min]) => list(item, min)),
    inner.map(map),
    alike.map(([left, right]) => union(list(left), list(right))),
    fc.tuple(alike, fc.tuple(own, own), fc.boolean()).map((parts) => tagged(...parts)),
  );
}

export const SAMPLES: fc.Arbitrary<Sample> = fc.oneof(samples(0), samples(1), samples(2));
