import { toStandardJsonSchema } from '@valibot/to-json-schema';
import * as v from 'valibot';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { Pod } from '../api/builtins.ts';
import { LimitError, UsageError } from '../core/errors.ts';
import { crdOf } from './crd.ts';
import { defineResource } from './define.ts';
import { embedded } from './embedded.ts';
import { checkSchema, needsWebhook } from './validate.ts';

const names = { group: 'example.com', version: 'v1', kind: 'App', plural: 'apps', namespaced: true };
const spec = z.object({ n: z.int(), text: z.string(), list: z.array(z.string()) });
const define = (options) => defineResource({ ...names, spec, ...options });
const holding = (field) => ('_zod' in field ? z.object({ field }) : toStandardJsonSchema(v.object({ field })));
const plain = (json) => ({
  '~standard': { version: 1, vendor: 'other', validate: (value) => ({ value }), jsonSchema: { input: () => json } },
});
const yes = () => true;
const cel = { 'x-kubernetes-validations': [{ rule: 'true' }] };
const tree = (name) => {
  const node = z.object({ name, next: z.lazy(() => node).optional() });
  return node;
};

test.each([
  ['.refine()', z.string().refine(yes)],
  ['.refine()', z.string().refine(yes).max(3).describe('Text.').optional()],
  ['.refine()', z.string().optional().refine(yes)],
  ['.refine()', z.string().refine(yes).meta({ id: 'Refined' }).default('a')],
  ['.refine()', z.union([z.int(), z.string().refine(yes)])],
  ['.refine()', z.object({}).refine(yes).and(z.object({}))],
  ['.refine()', z.record(z.string().refine(yes), z.int())],
  ['.refine()', z.looseRecord(z.string().regex(/a/), z.int()).refine(yes)],
  ['.superRefine()', z.object({}).superRefine(yes)],
  ['.check()', z.array(z.int()).check(yes)],
  ['.pipe()', z.string().pipe(z.email())],
  ['z.custom()', z.custom(yes)],
  ['min_length', z.unknown().check(z.minLength(1))],
  ['URL', z.url()],
  ['format jwt', z.jwt()],
  ['format ipv6', z.ipv6()],
  ['format even', z.stringFormat('even', yes)],
  ['format colour', z.string().meta({ format: 'colour' })],
  ['lookahead', z.hostname()],
  ['flag m', z.string().regex(/^a/m)],
  ['fraction', z.number().multipleOf(0.1)],
  ['64 bits', z.float32()],
  ['tuple', z.tuple([z.int(), z.string()])],
  ['different types', z.union([z.boolean(), z.string()])],
  ['only some branches', z.union([z.object({ a: z.int().nullable() }), z.object({ a: z.int() })])],
  ['maps with different values', z.union([z.record(z.string(), z.int().min(1)), z.record(z.string(), z.int())])],
  ['strict and loose', z.union([z.strictObject({ a: z.int() }), z.looseObject({ b: z.int() })])],
  ['called metadata', z.union([z.object({ metadata: z.int().min(1) }), z.object({ metadata: z.int() })])],
  ['named fields', z.object({ a: z.int() }).catchall(z.string())],
  ['maxProperties', z.array(z.record(z.string().max(3), z.int()))],
  ['have no type', z.record(z.string().max(3), z.unknown())],
  ['contains itself', tree(z.string())],
  ['action check', v.pipe(v.string(), v.check(yes))],
  ['action raw_check', v.optional(v.pipe(v.object({}), v.rawCheck(yes)))],
  ['action min_value', v.pipe(v.string(), v.minValue('a'))],
  ['v.custom()', v.custom(yes)],
  ['URL', v.pipe(v.string(), v.url())],
  ['lookahead', v.pipe(v.string(), v.regex(/(?=a)/))],
  ['exclusion', v.union([v.pipe(v.number(), v.integer(), v.notValue(1)), v.string()])],
])('a rule (%s, case %#) is refused with its path, unless it is left to the webhook', (rule, field) => {
  const App = define({ spec: holding(field) });
  expect(() => crdOf(App)).toThrow(UsageError);
  expect(() => crdOf(App)).toThrow(/\n {2}spec\.field.*x-kubernetes-validations.*validateInWebhook/s);
  expect(() => crdOf(App)).toThrow(rule);
  const Hooked = define({ spec: holding(field), validateInWebhook: true });
  expect(crdOf(Hooked).spec.versions).toHaveLength(1);
  expect([App, Hooked, Pod].map(needsWebhook)).toEqual([false, true, false]);
});

test.each([
  ['changes the value', z.string().transform(Number)],
  ['changes the value', z.preprocess(String, z.string())],
  ['changes the value', z.string().pipe(z.coerce.number())],
  ['changes the value', z.stringbool()],
  ['changes the value', z.string().trim()],
  ['changes the value', z.coerce.number()],
  ['changes the value', z.int().catch(1)],
  ['cannot hold this date', z.date()],
  ['cannot hold this bigint', z.bigint()],
  ['different each time', z.number().default(Math.random)],
  ['default of null', z.string().nullable().default(null)],
  ['every branch', z.union([z.object({ a: z.int().default(1) }), z.object({ b: z.int() })])],
  ['every branch', z.union([z.object({ a: z.int() }).meta(cel), z.object({ b: z.int() })])],
  ['every branch', z.union([z.int().meta(cel), z.string()])],
  ['would not apply', z.union([z.object({ a: z.int().default(1) }), z.string()])],
  ['would not apply', z.union([z.string().meta(cel), z.unknown()])],
  ['cannot gain fields', z.custom(embedded('corev1.Container')).and(z.object({ more: z.int() }))],
  ['would not apply', tree(z.string().meta(cel))],
  ['no x-kubernetes-validation', z.int().meta({ 'x-kubernetes-validation': [] })],
  ['list of { rule', z.int().meta({ 'x-kubernetes-validations': ['self > 1'] })],
  ['no "contains"', z.array(z.int()).meta({ contains: { const: 1 } })],
  ['its key "a"', z.array(z.object({ a: z.int().optional() })).meta({ 'x-kubernetes-list-map-keys': ['a'] })],
  ['must not allow null', z.array(z.string().nullable()).meta({ uniqueItems: true })],
  ['give the map one', z.record(z.string().meta(cel), z.int())],
  ['no type', z.unknown().meta(cel)],
  ['no type', z.array(z.unknown()).meta(cel)],
  ['only an object', z.unknown().meta({ 'x-kubernetes-embedded-resource': true })],
  ['only a list', z.object({}).meta({ 'x-kubernetes-list-type': 'set' })],
  ['changes the value', v.pipe(v.string(), v.transform(Number))],
  ['changes the value', v.pipe(v.string(), v.trim())],
  ['changes the value', v.fallback(v.string(), 'a')],
  ['changes the value', v.array(v.fallback(v.pipe(v.string(), v.nonEmpty()), 'a'))],
  ['second schema', v.pipe(v.unknown(), v.string())],
  ['its date schema', v.date()],
  ['different each time', v.optional(v.number(), Math.random)],
])('what no webhook could make up for (%s, case %#) is always refused', (reason, field) => {
  const App = define({ spec: holding(field), validateInWebhook: true });
  expect(() => crdOf(App)).toThrow(/cannot become a CRD:\n {2}spec\.field/);
  expect(() => crdOf(App)).toThrow(reason);
});

describe('CEL rules add up', () => {
  const [a, b] = ['a', 'b'].map((rule) => ({ 'x-kubernetes-validations': [{ rule }] }));
  const text = z.string().meta(a);
  const piped = v.pipe(v.string(), v.metadata(a));

  test.each([
    text.meta(b),
    text.max(3).meta(b).describe('Text.'),
    text.optional().meta(b),
    text.nullish().meta(b),
    text.default('a').readonly().meta(b),
    text.meta({ id: 'Text' }).meta(b).optional(),
    text.pipe(z.string().meta(b)),
    z.lazy(() => text).meta(b),
    z.object({}).meta(a).and(z.object({}).meta(b)),
    v.pipe(piped, v.metadata(b)),
    v.pipe(v.optional(piped), v.metadata(b)),
  ])('case %#', (field) => {
    const { schema } = crdOf(define({ spec: holding(field), validateInWebhook: true })).spec.versions[0];
    const rules = schema.openAPIV3Schema.properties.spec.properties.field['x-kubernetes-validations'];
    expect(rules).toEqual([{ rule: 'a' }, { rule: 'b' }]);
  });
});

test('one error names every path, even where fields share a schema', () => {
  const checked = z.string().refine(yes);
  const App = define({
    spec: z.object({ 'a.b': checked, list: z.array(z.object({ c: checked })) }),
    status: z.object({ checked }),
  });
  expect(() => crdOf(App)).toThrow(/spec\["a\.b"\]: .*\n {2}spec\.list\[\*\]\.c: .*\n {2}status\.checked: /);
});

test('a field that branches share has the description of each', () => {
  const branch = (type) => z.object({ type: z.literal(type).describe(`Uses ${type}.`) });
  const { schema } = crdOf(define({ spec: z.discriminatedUnion('type', [branch('a'), branch('b')]) })).spec.versions[0];
  const { type } = schema.openAPIV3Schema.properties.spec.properties;
  expect(type).toEqual({ type: 'string', enum: ['a', 'b'], description: 'Uses a.\nUses b.' });
});

test('the schema of another library is taken as its JSON Schema says', () => {
  const properties = { a: { type: ['integer', 'string', 'null'] }, b: { 'x-kinform-embedded': 'corev1.Toleration' } };
  const { schema } = crdOf(define({ spec: plain({ type: 'object', properties }) })).spec.versions[0];
  expect(schema.openAPIV3Schema.properties.spec.properties).toMatchObject({
    a: { 'x-kubernetes-int-or-string': true, nullable: true },
    b: { properties: { effect: { type: 'string' } } },
  });
  expect(() => crdOf(define({ spec: plain({ $ref: 'https://example.com/a' }) }))).toThrow('leads to nothing');
});

test('a schema that is too deep, or that multiplies, is refused', () => {
  const nest = (depth, wrap) => Array.from({ length: depth }).reduce(wrap, { type: 'string' });
  expect(() => crdOf(define({ spec: plain(nest(101, (items) => ({ type: 'array', items }))) }))).toThrow(LimitError);
  const doubling = nest(40, (a) => ({ type: 'object', properties: { a, b: a } }));
  expect(() => crdOf(define({ spec: plain(doubling) }))).toThrow(LimitError);
});

test.each([
  [spec, ['spec'], undefined],
  [spec.optional(), undefined, undefined],
  [z.object({ n: z.int().default(1) }), undefined, {}],
  [z.object({ n: z.int().default(1) }).meta(cel), ['spec'], undefined],
])('a spec is required, optional or defaulted (case %#)', (schema, required, fallback) => {
  const root = crdOf(define({ spec: schema })).spec.versions[0].schema.openAPIV3Schema;
  expect([root.required, root.properties.spec.default]).toEqual([required, fallback]);
});

describe('versions', () => {
  const stored = (...versions) => crdOf(...versions.map(define)).spec.versions.find(({ storage }) => storage).name;

  test('the oldest is stored, unless one says otherwise', () => {
    const order = ['v1alpha2', 'v1alpha10', 'v1beta1', 'v1', 'v2alpha1', 'v2', 'v10', 'next'];
    for (const [index, version] of order.entries()) {
      expect(
        stored(
          ...order
            .slice(index)
            .reverse()
            .map((it) => ({ version: it })),
        ),
      ).toBe(version);
    }
    expect(stored({}, { version: 'v2', storage: true })).toBe('v2');
    expect(stored({ storage: false }, { version: 'v2' })).toBe('v2');
  });

  test.each([
    [[{}, {}], 'App v1 twice'],
    [[{}, { version: 'v2', plural: 'others' }], 'agree on plural'],
    [[{}, { version: 'v2', namespaced: false }], 'agree on namespaced'],
    [[{ storage: true }, { version: 'v2', storage: true }], '2 say storage'],
    [[], 'defineResource'],
  ])('%j is refused', (versions, message) => expect(() => stored(...versions)).toThrow(message));
});

test.each([
  [{ printerColumns: [{ name: 'N', jsonPath: '.spec.m' }] }, '.spec has no .m; it has n, text, list'],
  [{ printerColumns: [{ name: 'N', jsonPath: 'spec.n' }] }, 'needs a path such as'],
  [{ printerColumns: [{ name: 'N', jsonPath: '.spec.text[0]' }] }, '.spec.text has no [0]'],
  [{ printerColumns: [{ name: 'N', jsonPath: '.spec.text', type: 'integer' }] }, 'is of type string'],
  [{ printerColumns: [{ name: 'N', path: '.spec.n' }] }, 'no option "path"'],
  [{ selectableFields: ['.spec.list'] }, 'is of type array'],
  [{ selectableFields: ['.spec.list[0]'] }, 'no brackets'],
  [{ scale: { specReplicasPath: '.spec.n', statusReplicasPath: '.status.n' } }, '.status has no .n'],
  [{ scale: { specReplicasPath: '.spec.n', statusReplicasPath: '.spec.n' } }, 'under .status'],
  [{ status: z.record(z.string(), z.int()) }, 'object with named fields'],
  [{ shortnames: ['a'] }, 'no option "shortnames"'],
  [{ shortNames: 'ap' }, 'must be a list'],
  [{ plural: 'Apps' }, 'lower-case'],
  [{ group: 'example' }, 'domain'],
  [{ rules: ['true'] }, 'list of { rule'],
  [{ validateInWebhook: 'yes' }, 'true or false'],
  [{ spec: { type: 'object' } }, 'must be a Standard Schema'],
  [{ spec: v.object({}) }, 'toStandardJsonSchema'],
])('a wrong option is refused (case %#)', (options, message) => {
  expect(() => crdOf(define(options))).toThrow(UsageError);
  expect(() => crdOf(define(options))).toThrow(message);
});

test('a type that cannot be embedded is refused at once', () => {
  expect(() => embedded('PodSpec')).toThrow('write "corev1.PodSpec"');
  expect(() => embedded('corev1.Pod')).toThrow('corev1.PodTemplateSpec');
});

test('checkSchema gives each message with its path, and hides the standard fields from a status that lacks them', async () => {
  const items = v.array(
    v.pipe(
      v.string(),
      v.check(() => false, 'is wrong'),
    ),
  );
  const App = define({
    spec: toStandardJsonSchema(v.object({ items })),
    status: z.strictObject({ observedGeneration: z.int().refine(async (it) => it > 1, 'is old') }),
  });
  const object = { spec: { items: ['a'] }, status: { observedGeneration: 1, conditions: [] } };
  expect(await checkSchema(App, object, 'spec')).toEqual(['spec.items[0]: is wrong']);
  expect(await checkSchema(App, object, 'status')).toEqual(['status.observedGeneration: is old']);
  expect(await checkSchema(App, { spec: {} }, 'status')).toEqual([]);
});
