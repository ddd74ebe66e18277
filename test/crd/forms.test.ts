// The forms of schema that the property test generates seldom or never, with values that the server must judge alike.
import { toStandardJsonSchema } from '@valibot/to-json-schema';
import * as v from 'valibot';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { sharedPlane } from '../support/plane.ts';
import { define, dryRun, install } from './fixture.ts';

const TIMES = [
  '2024-02-29T10:00:00Z',
  '2023-02-29T10:00:00Z',
  '2024-01-01T10:00:00.123456789012+02:00',
  '2024-01-01T10:00Z',
  '2024-01-01t10:00:00z',
  '2024-01-01',
];
const EMAILS = ['a@example.com', 'A <a@example.com>', 'a@localhost', 'a+b@EXAMPLE.COM'];
const UUIDS = [
  '123e4567-e89b-42d3-a456-426614174000',
  '123E4567-E89B-42D3-A456-426614174000',
  '123e4567e89b42d3a456426614174000',
];
const ADDRESSES = ['10.0.0.1', '010.0.0.1', '10.0.0.256', '10.0.0.0/8', '::1'];
const port = z.int().min(1).meta({ id: 'Port' });
const range = z
  .object({ min: z.int().default(1), max: z.int().default(3) })
  .meta({ 'x-kubernetes-validations': [{ rule: 'self.min <= self.max' }] });

const ZOD: Record<string, [z.ZodType, ...unknown[]]> = {
  time: [z.iso.datetime(), ...TIMES],
  offset: [z.iso.datetime({ offset: true }), ...TIMES],
  local: [z.iso.datetime({ local: true }), ...TIMES, '2024-01-01T10:00'],
  date: [z.iso.date(), ...TIMES],
  email: [z.email(), ...EMAILS],
  uuid: [z.uuid(), ...UUIDS],
  ipv4: [z.ipv4(), ...ADDRESSES],
  cidr: [z.cidrv4(), ...ADDRESSES],
  base64: [z.base64(), '', 'YQ==', 'YQ', 'YQ=\n='],
  base64url: [z.base64url(), 'YQ', 'Y', 'YQ=='],
  affixes: [z.string().startsWith('a.').endsWith('.').includes('*').lowercase(), 'a.*\n.', 'ab*.', 'a.*', 'a.*A.'],
  template: [z.templateLiteral([z.int(), 'Mi']), '12Mi', 'Mi'],
  codePoints: [z.string().max(1), '😀', 'ab'],
  astral: [z.string().regex(/^[😀-😂]\u{1f600}?$/u), '😁😀', '😃'],
  braces: [z.string().regex(/^a{,2}[[:alpha:]]$/), 'a{,2}a]', 'aab'],
  int: [z.int(), 2 ** 53 - 1, 1e300, 1.5],
  int32: [z.int32(), 2 ** 31 - 1, 2 ** 31],
  fractions: [z.number().min(0.5).lt(2.5), 0, 0.5, 2, 2.5],
  negativeFractions: [z.number().gt(-2.5).max(-0.5), -2.5, -2, -0.5, 0],
  dotAndSpace: [z.string().regex(/^.\s$/), 'a\u00a0', 'a\v', '\r ', '\u2028 '],
  float: [z.float64(), 1, 1e300, '1'],
  unknown: [z.object({ a: z.unknown() }), { a: null }, { a: { b: [null] } }, {}],
  anyMap: [z.record(z.string(), z.unknown()), { a: null, b: { c: 1 } }, []],
  onlyNull: [z.null(), null, 'a'],
  nullableEnum: [z.enum(['a']).nullable(), null, 'a', 'b'],
  pair: [z.tuple([z.int(), z.int()]), [1, 2], [1], [1, 2, 3], [1, 'a']],
  shared: [z.object({ a: port, b: port.default(80), c: port.max(9).optional() }), { a: 1 }, { a: 0 }, { a: 1, c: 10 }],
  both: [
    z
      .object({ a: z.int().min(1) })
      .describe('A')
      .and(z.object({ a: z.int().max(2), b: z.string() })),
    { a: 1, b: '' },
    { a: 3, b: '' },
    { a: 1 },
  ],
  bothWithUnion: [
    z.object({ n: z.int().default(1) }).and(z.union([z.object({ a: z.string() }), z.object({ b: z.int() })])),
    { a: '' },
    { b: 1, n: 2 },
    {},
  ],
  xor: [z.xor([z.object({ a: z.int() }), z.object({ b: z.int() })]), { a: 1 }, { b: 1 }, { a: 1, b: 1 }, {}],
  forbidden: [
    z.union([z.object({ a: z.int(), b: z.never().optional() }), z.object({ b: z.int(), a: z.never().optional() })]),
    { a: 1 },
    { a: 1, b: 1 },
  ],
  nestedDefaults: [
    z.object({ inner: z.object({ n: z.int().default(1) }).prefault({}) }),
    {},
    { inner: { n: 2 } },
    { inner: 1 },
  ],
  defaultsUnderRule: [
    z.object({
      one: range.prefault({}),
      list: z
        .array(range)
        .max(9)
        .prefault([{ max: 2 }]),
      map: z.record(z.string(), range).meta({ maxProperties: 9 }).prefault({ a: {} }),
    }),
    {},
    { one: { min: '' } },
  ],
  set: [z.array(z.object({ a: z.int() })).meta({ 'x-kubernetes-list-type': 'set' }), [{ a: 1 }], [{}]],
  branchDefaults: [
    z.discriminatedUnion('type', [
      z.object({ type: z.literal('http'), http: z.object({ port: z.int().default(80) }) }),
      z.object({ type: z.literal('none') }),
    ]),
    { type: 'http', http: {} },
    { type: 'none' },
    { type: 'http' },
  ],
  keys: [
    z.record(
      z
        .string()
        .max(3)
        .regex(/^[a-z"\\]+$/),
      z.int(),
    ),
    { 'a"\\': 1 },
    { A: 1 },
    { abcd: 1 },
  ],
  // The longest pattern that fits the CEL budget on an unbounded map.
  costlyKeys: [z.record(z.string().regex(new RegExp('a'.repeat(61))), z.int()), { ['a'.repeat(61)]: 1 }, { a: 1 }],
  keysInList: [
    z.array(z.record(z.string().regex(/^\w+$/), z.string()).meta({ maxProperties: 100 })).max(100),
    [{ a: '' }],
    [{ '-': '' }],
  ],
  enumKeys: [z.record(z.enum(['a', 'b']), z.int()), { a: 1, b: 2 }, { a: 1 }],
  someKeys: [z.partialRecord(z.enum(['a', 'b']), z.int()), { a: 1 }, { a: '' }],
};

const VALIBOT: Record<string, [v.GenericSchema, ...unknown[]]> = {
  time: [v.pipe(v.string(), v.isoTimestamp()), ...TIMES],
  minutes: [v.pipe(v.string(), v.isoDateTime()), ...TIMES, '2024-01-01T10:00'],
  email: [v.pipe(v.string(), v.email()), ...EMAILS],
  uuid: [v.pipe(v.string(), v.uuid()), ...UUIDS],
  ip: [v.pipe(v.string(), v.ip()), ...ADDRESSES],
  affixes: [v.pipe(v.string(), v.startsWith('a-'), v.endsWith('b'), v.slug(), v.brand('x')), 'a-b', 'ab', 'a-', 'a-.b'],
  steps: [v.pipe(v.number(), v.multipleOf(2), v.multipleOf(3)), 6, 3, 2],
  codePoints: [v.pipe(v.string(), v.maxCodePoints(1)), '😀', 'ab'],
  excluded: [v.pipe(v.number(), v.notValue(1), v.notValues([2.5])), 1, 1.5, 2.5],
  nullish: [v.object({ a: v.nullish(v.string(), 'x'), b: v.nullish(v.string()) }), {}, { a: null, b: null }, { a: 1 }],
  nestedDefaults: [v.object({ inner: v.optional(v.object({ n: v.optional(v.number(), 1) }), {}) }), {}, { inner: 1 }],
  both: [v.intersect([v.object({ a: v.string() }), v.object({ b: v.number() })]), { a: '', b: 1 }, { a: '' }],
  lazy: [v.lazy(() => v.pipe(v.string(), v.nonEmpty())), 'a', ''],
  pair: [v.strictTuple([v.string(), v.string()]), ['a', 'b'], ['a', 'b', 'c']],
  someKeys: [v.record(v.picklist(['a', 'b']), v.number()), { a: 1 }, { a: '' }],
  entries: [
    v.pipe(v.record(v.pipe(v.string(), v.minLength(2)), v.number()), v.maxEntries(1)),
    { aa: 1 },
    { a: 1 },
    { aa: 1, bb: 1 },
  ],
};

const shape = <S>(forms: Record<string, [S, ...unknown[]]>, optional: (schema: S) => S): Record<string, S> =>
  Object.fromEntries(Object.entries(forms).map(([name, [schema]]) => [name, optional(schema)]));

test.each([
  ['Zod', ZOD, z.object(shape(ZOD, z.optional))],
  ['Valibot', VALIBOT, toStandardJsonSchema(v.object(shape(VALIBOT, v.optional)))],
])('the server agrees with each form of %s schema', async (_, forms, spec) => {
  const kube = await (await sharedPlane()).connect();
  const App = define({ spec });
  await install(kube, App);
  for (const [name, [, ...values]] of Object.entries(forms)) {
    const verdicts = values.map(async (given) => {
      const { issues, value } = await spec['~standard'].validate({ [name]: given });
      const { spec: stored, refusal } = await dryRun(kube, App, { [name]: given });
      expect.soft(stored, `${name} given ${JSON.stringify(given)}: ${refusal}`).toEqual(issues ? undefined : value);
      return issues === undefined;
    });
    expect
      .soft(new Set(await Promise.all(verdicts)), `${name} has values on both sides`)
      .toEqual(new Set([true, false]));
  }
});

test('the server differs from the schema in the documented ways', async () => {
  const kube = await (await sharedPlane()).connect();
  const App = define({
    spec: z.strictObject({
      text: z.string().optional(),
      n: z.int().default(1),
      either: z.union([z.object({ a: z.int() }), z.object({ b: z.string() })]).optional(),
      link: z.string().meta({ format: 'uri' }).optional(),
      unique: z
        .array(z.object({ a: z.int() }))
        .meta({ uniqueItems: true })
        .optional(),
    }),
  });
  await install(kube, App);
  expect(await dryRun(kube, App, { unknown: 1, text: null, n: null })).toEqual({ spec: { n: 1 } });
  expect(await dryRun(kube, App, undefined)).toEqual({ spec: { n: 1 } });
  expect((await dryRun(kube, App, { either: { a: 1, b: '' } })).spec).toEqual({ n: 1, either: { a: 1, b: '' } });
  expect((await dryRun(kube, App, { either: { a: 1, b: 1 } })).refusal).toContain('spec.either.b');
  expect((await dryRun(kube, App, { link: 'no link' })).refusal).toContain('spec.link');
  expect((await dryRun(kube, App, { unique: [{ a: 1 }, { a: 1 }] })).refusal).toContain('Duplicate');
});

test('where a rule is left to the webhook, the server still accepts and keeps all that the schema accepts', async () => {
  const kube = await (await sharedPlane()).connect();
  const tree = z.object({
    name: z.string(),
    get children() {
      return z.array(tree).optional();
    },
  });
  const labels = z.record(z.string().min(1).max(63), z.string());
  const spec = z.object({
    tree,
    tuple: z.tuple([z.string(), z.boolean()]),
    mixed: z.union([z.string(), z.array(z.string())]),
    rest: z.object({ a: z.string() }).catchall(z.int()),
    xor: z.xor([z.string().refine((it) => it.length > 1), z.string().max(1)]),
    ahead: z
      .string()
      .regex(/^(?!a)/)
      .max(2),
    url: z.url(),
    json: z.json(),
    either: z.union([z.object({ metadata: z.int().min(1) }), z.object({ metadata: z.int().max(-1) })]),
    // Each of these key rules fits the CEL budget, but all of them together do not.
    maps: z.object(Object.fromEntries(Array.from({ length: 30 }, (_, index) => [`map${index}`, labels.optional()]))),
  });
  const App = define({ spec, validateInWebhook: true });
  await install(kube, App);
  const valid = spec.parse({
    tree: { name: 'a', children: [{ name: 'b', children: [{ name: 'c' }] }] },
    tuple: ['a', true],
    mixed: ['a'],
    rest: { a: '', b: 1 },
    xor: 'a',
    ahead: 'b',
    url: 'mailto:a@example.com',
    json: { a: [null, 1] },
    either: { metadata: 1 },
    maps: {},
  });
  expect(await dryRun(kube, App, valid)).toEqual({ spec: valid });
  expect((await dryRun(kube, App, { ...valid, ahead: 'bbb' })).refusal).toContain('spec.ahead');
});
