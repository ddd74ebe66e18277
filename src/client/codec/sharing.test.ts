import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { Pod } from 'kinform';
import { describe, expect, test } from 'vitest';
import { type Entry, envelope, frame, isDeeplyFrozen, JSON_TYPE, PROTOBUF } from '../../../test/codec/wire.ts';
import type { Codec } from './codec.ts';
import { createCodec } from './create.ts';
import { share } from './share.ts';

setFlagsFromString('--expose-gc');
const gc = runInNewContext('gc');

interface Sketch {
  name: string;
  family?: string;
  labels?: Record<string, string>;
  containers?: { image: string; args: string[] }[];
  nodeName?: string;
}

const present = (object: object) =>
  Object.fromEntries(Object.entries(object).filter(([, value]) => value && Object.keys(value).length > 0));

function podOf({ name, family, labels, containers = [], nodeName }: Sketch) {
  const all = containers.map((container) => ({ name: 'c', ...present(container) }));
  const spec = { containers: all.length > 0 ? all : null, ...present({ nodeName }) };
  return { apiVersion: 'v1', kind: 'Pod', metadata: present({ name, generateName: family, labels }), spec };
}

function eventOf(type: string, sketch: Sketch): Buffer {
  if (type === JSON_TYPE) return Buffer.from(`${JSON.stringify({ type: 'ADDED', object: podOf(sketch) })}\n`);
  const { name, family = '', labels = {}, containers = [], nodeName = '' } = sketch;
  const entries = Object.keys(labels)
    .sort()
    .map(
      (key): Entry => [
        11,
        [
          [1, key],
          [2, labels[key]],
        ],
      ],
    );
  const all = containers.map(
    ({ image, args }): Entry => [2, [[1, 'c'], [2, image], ...args.map((arg): Entry => [4, arg])]],
  );
  return frame(
    'ADDED',
    envelope('Pod', [
      [1, [[1, name], [2, family], ...entries]],
      [2, [...all, [10, nodeName]]],
    ]),
  );
}

// Few values, so that one pod is often nearly the same as the last. The long ones have their bytes remembered.
const word = fc.constantFrom('', 'a', 'é', 'long'.repeat(15), `${'long'.repeat(14)}lone`);
const sketches = fc.record({
  name: fc.constantFrom('a', 'b'),
  family: word,
  labels: fc.dictionary(fc.constantFrom('9', '10', 'a', '__proto__', 'constructor'), word, { maxKeys: 3 }),
  containers: fc.array(fc.record({ image: word, args: fc.array(word, { maxLength: 2 }) }), { maxLength: 2 }),
  nodeName: word,
});

describe.each([PROTOBUF, JSON_TYPE])('%s', (type) => {
  const decode = (codec: Codec<Pod>, sketch: Sketch) =>
    (codec.watch(type).push(eventOf(type, sketch))[0] as { object: Pod }).object;
  const cached = () => {
    const cache = new Map<string, Pod>();
    const codec = createCodec<Pod>(Pod, {}, undefined, (_, name) => cache.get(name));
    return (sketch: Sketch) => cache.set(sketch.name, decode(codec, sketch)).get(sketch.name) as Pod;
  };
  const web = { family: 'web-', labels: { app: 'web' }, containers: [{ image: 'web', args: ['serve'] }] };
  const db = { family: 'db-', containers: [{ image: 'db', args: [] }] };

  test('what came before never changes what an object holds', () => {
    const check = (all: Sketch[]) => {
      const put = cached();
      for (const sketch of all) {
        const pod = put(sketch);
        expect(JSON.parse(JSON.stringify(pod))).toEqual(podOf(sketch));
        expect(isDeeplyFrozen(pod)).toBe(true);
        expect(put(sketch)).toBe(pod);
      }
    };
    fc.assert(fc.property(fc.array(sketches), check), { seed: 6, numRuns: 200 });
  });

  test('a list or a map that begins as a shared one does is read to its end', () => {
    const put = cached();
    const long = 'long'.repeat(15);
    const short = { ...web, labels: { a: long }, containers: [{ image: long, args: [] }] };
    for (const name of ['web-1', 'web-2', 'web-3']) put({ ...short, name });
    const longer = {
      ...web,
      name: 'web-4',
      labels: { a: long, b: '' },
      containers: [...short.containers, ...db.containers],
    };
    expect(put(longer)).toEqual(podOf(longer));
  });

  test('replicas share their template, whatever comes between them', () => {
    const put = cached();
    const first = put({ ...web, name: 'web-1', nodeName: 'one' });
    put({ ...db, name: 'db-1' });
    const second = put({ ...web, name: 'web-2', nodeName: 'two' });
    expect(second.spec?.containers).toBe(first.spec?.containers);
    expect(second.metadata.labels).toBe(first.metadata.labels);
  });

  test('a new version shares with the one that is held', () => {
    const put = cached();
    const before = put({ ...web, name: 'web-1', nodeName: 'one' });
    put({ ...web, name: 'web-2', nodeName: 'two' });
    expect(put({ ...web, name: 'web-1', nodeName: 'one', labels: { app: 'other' } }).spec).toBe(before.spec);
  });

  test('a shared subtree is freed with its last object, while the codec lives on', async () => {
    const codec = createCodec<Pod>(Pod, {});
    const pods = ['web-1', 'web-2'].map((name) => decode(codec, { ...web, name }));
    const subtree = new WeakRef(pods[0].spec as object);
    const survives = async () => {
      await setImmediate();
      gc();
      return subtree.deref() !== undefined;
    };
    pods.shift();
    expect(await survives()).toBe(true);
    pods.shift();
    expect(await survives()).toBe(false);
    expect(decode(codec, { ...web, name: 'web-3' }).spec).toEqual(podOf({ ...web, name: '' }).spec);
  });
});

test('equal parts of one object are held once, and parts that only begin alike are not confused', () => {
  const serve = { image: 'web', args: ['serve', 'fast'] };
  const containers = [
    serve,
    serve,
    { ...serve, args: ['serve'] },
    { ...serve, args: [] },
    { image: 'db', args: ['serve'] },
  ];
  const sketch = { name: 'a', containers };
  const { object } = createCodec<Pod>(Pod, {}).watch(PROTOBUF).push(eventOf(PROTOBUF, sketch))[0] as { object: Pod };
  expect(object).toEqual(podOf(sketch));
  const [first, second, third, , fifth] = object.spec?.containers ?? [];
  expect(second).toBe(first);
  expect(fifth.args).toBe(third.args);
});

test('a branch that the held version lacks is shared with a replica', () => {
  const cache = new Map<string, Pod>();
  const decoder = createCodec<Pod>(Pod, {}, undefined, (_, name) => cache.get(name)).watch(PROTOBUF);
  const labels = { app: 'web' };
  for (const sketch of [{ name: 'a' }, { name: 'b', labels }, { name: 'a', labels }]) {
    cache.set(
      sketch.name,
      (decoder.push(eventOf(PROTOBUF, { ...sketch, family: 'web-' }))[0] as { object: Pod }).object,
    );
  }
  expect(cache.get('a')?.metadata.labels).toEqual(labels);
  expect(cache.get('a')?.metadata.labels).toBe(cache.get('b')?.metadata.labels);
});

test('any JSON keeps its value beside any other', () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(null, 0, '', false),
      fc.array(tie('value'), { maxLength: 2 }),
      fc.dictionary(fc.constantFrom('0', 'length', '__proto__'), tie('value'), { maxKeys: 2 }),
    ),
  }));
  const json = value.map((item) => JSON.stringify(item));
  const check = (before: string, text: string) => {
    const shared = share(JSON.parse(text), share(JSON.parse(before), undefined));
    expect(JSON.parse(JSON.stringify(shared))).toEqual(JSON.parse(text));
    expect(isDeeplyFrozen(shared)).toBe(true);
  };
  fc.assert(fc.property(json, json, check), { seed: 6, numRuns: 2000 });
});
