import fc from 'fast-check';
import jsonPatch from 'fast-json-patch';
import { expect, test } from 'vitest';
import { ConfigMap } from '../api/builtins.ts';
import { admit } from './admission.ts';
import { ExactJson } from './exact-integers.ts';
import { hookOf } from './hook.ts';

const SEEDED = { seed: 12, numRuns: 500 };
const key = fc.constantFrom('a', 'b', '', '0', '-', 'a/b', '~1', 'toJSON', 'length');
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom(null, true, 0, 1.5, '', 'é"\\'),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.dictionary(key, tie('value'), { maxKeys: 3, noNullPrototype: true }),
  ),
}));

function bodyOf(object) {
  const request = { uid: 'u', operation: 'CREATE', resource: { version: 'v1', resource: 'configmaps' }, object };
  return JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request });
}

async function patchFor(object, mutate) {
  const body = bodyOf(object);
  const { answer } = await admit(hookOf('mutate', ConfigMap, mutate, {}), body, new AbortController().signal);
  const { allowed, patch } = JSON.parse(answer).response;
  expect(allowed).toBe(true);
  return patch ? JSON.parse(Buffer.from(patch, 'base64').toString()) : [];
}

test('a patch turns the object into the result, and names nothing that stayed', async () => {
  const property = fc.asyncProperty(value, value, value, async (kept, before, after) => {
    const object = { metadata: {}, kept, changed: before };
    const patch = await patchFor(object, (copy) => ({ ...copy, changed: after, absent: undefined }));
    expect(patch.filter(({ path }) => !path.startsWith('/changed'))).toEqual([]);
    expect(jsonPatch.applyPatch(structuredClone(object), patch, true).newDocument).toEqual({
      ...object,
      changed: after,
    });
  });
  await fc.assert(property, SEEDED);
});

test('64-bit integers keep their digits and their order, also when they are close together', () => {
  const near = (centre) => fc.bigInt(centre - 4n, centre + 4n);
  const integer = fc.oneof(
    near(2n ** 53n),
    near(-(2n ** 53n)),
    near(2n ** 63n - 5n),
    fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
  );
  const property = fc.property(fc.array(integer), (integers) => {
    const text = `{"text":"\\"${integers[0]}\\\\","numbers":[${integers}],"fraction":0.1234567890123456}`;
    const json = new ExactJson();
    const parsed = json.parse(text);
    expect([json.stringify(parsed), parsed.text]).toEqual([text, `"${integers[0]}\\`]);
    const order = (list) => list.map((a) => list.filter((b) => b < a).length);
    expect(order(parsed.numbers)).toEqual(order(integers));
  });
  fc.assert(property, SEEDED);
});

test('a list with tens of millions of tokens, and a text that breaks off, are scanned without harm', () => {
  const text = `[9007199254740993${',"",1'.repeat(12_000_000)}]`;
  const json = new ExactJson();
  expect(json.stringify(json.parse(text)) === text).toBe(true);
  for (const broken of ['["9007199254740993\\', '[09007199254740993]'])
    expect(() => json.parse(broken)).toThrow(SyntaxError);
});

test.each([[false], ['no'], [['no']], [{ allowed: false }], [{ success: false }], [new Error('no')]])(
  'a validator that returns %j is not taken to allow',
  async (verdict) => {
    const { answer } = await admit(
      hookOf('validate', ConfigMap, () => verdict, {}),
      bodyOf({ metadata: {} }),
      new AbortController().signal,
    );
    expect(JSON.parse(answer).response.allowed).toBe(false);
  },
);
