import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LabelIndex, matchesSelector, parseSelector, SelectorIndex } from './index.ts';

const range = (length, make) => Array.from({ length }, (_, i) => make(i));
const key = fc.constantFrom('a', 'b', 'c', 'constructor');
const value = fc.constantFrom('', '1', '2', 'x');
const list = fc.array(value, { minLength: 1, maxLength: 3 }).map((values) => values.join(','));
const term = fc.oneof(
  key,
  key.map((k) => `!${k}`),
  fc.tuple(key, fc.constantFrom('=', '!='), value).map((parts) => parts.join('')),
  fc.tuple(key, fc.constantFrom('>1', '<2')).map((parts) => parts.join('')),
  fc.tuple(key, fc.constantFrom('in', 'notin'), list).map(([k, operator, values]) => `${k} ${operator} (${values})`),
);
const selector = fc.array(term, { maxLength: 3 }).map((terms) => terms.join(','));
const labels = fc.option(fc.dictionary(key, value, { noNullPrototype: true }), { nil: undefined });
const namespace = fc.constantFrom('', 'shop');
const id = fc.nat(7);
const steps = (set, query) =>
  fc.array(fc.record({ id, namespace, set: fc.option(fc.tuple(set), { freq: 4 }), query }), { size: 'medium' });

/** From few terms, so that selectors often share a path, and branches are made and folded away. */
const similarSelector = fc.subarray(['a=1', 'b', 'b in (1,2)', 'c>1', 'c notin (1,x)', '!constructor']).map(String);

test.each([
  ['any', selector],
  ['similar', similarSelector],
])('SelectorIndex agrees with trying every selector, among %s ones', (_, selectors) => {
  const property = fc.property(steps(selectors, fc.tuple(namespace, labels)), (script) => {
    const index = new SelectorIndex();
    const model = new Map();
    for (const { id, namespace, set, query } of script) {
      if (set) index.set(id, namespace, set[0]);
      else index.delete(id);
      model.set(id, set && { namespace, selector: set[0] });
      const expected = [...model].filter(
        ([, it]) => it?.namespace === query[0] && matchesSelector(it.selector, query[1]),
      );
      expect(index.match(...query).sort()).toEqual(expected.map(([id]) => id).sort());
    }
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

test('LabelIndex agrees with trying every object, with some keys indexed or all', () => {
  const query = fc.tuple(fc.option(namespace, { nil: undefined }), selector);
  const manyKeys = range(20, (i) => `k${i}`).join(',');
  const property = fc.property(steps(labels, query), fc.nat(60), (script, indexAllAt) => {
    const index = new LabelIndex();
    const model = new Map();
    for (const [step, { id, namespace, set, query }] of script.entries()) {
      if (set) index.set(id, namespace, set[0]);
      else index.delete(id);
      model.set(id, set && { namespace, labels: set[0] });
      if (step === indexAllAt) expect(index.select(query[0], manyKeys)).toEqual([]);
      const expected = [...model].filter(
        ([, it]) => it && it.namespace === (query[0] ?? it.namespace) && matchesSelector(query[1], it.labels),
      );
      expect(index.select(...query).sort()).toEqual(expected.map(([id]) => id).sort());
    }
  });
  fc.assert(property, { seed: 2, numRuns: 100 });
});

/** Labels that count how often they are read. */
function counted(plain, counter) {
  return new Proxy(plain, {
    get(target, name) {
      counter.reads++;
      return target[name];
    },
  });
}

test.each([
  ['a common label first', (i) => `app=web,shard=s${i}`, [7]],
  ['a common label last', (i) => `shard=s${i},tier=front`, [7]],
  ['a grid', (i) => `x=${i % 100},y=${Math.floor(i / 100)}`, [201]],
  ['lists with a common value', (i) => `app in (web,a${i}),shard=s${i}`, [7]],
  ['only exists', (i) => `app,has${i}`, [3]],
  ['only notin', (i) => `app notin (a${i},web)`, []],
  ['only absent keys', (i) => `!no${i},!tier`, []],
])('a match among 10,000 selectors with %s tests few terms', (_, make, expected) => {
  const index = new SelectorIndex();
  for (let i = 0; i < 10_000; i++) index.set(i, 'shop', make(i));
  const counter = { reads: 0 };
  const pod = counted({ app: 'web', shard: 's7', tier: 'front', x: '1', y: '2', has3: '' }, counter);
  expect(index.match('shop', pod)).toEqual(expected);
  expect(counter.reads).toBeLessThan(20);
});

test('a query reads only the objects that its narrowest term admits', () => {
  const index = new LabelIndex();
  const counter = { reads: 0 };
  for (let i = 0; i < 5000; i++) index.set(i, `n${i % 2}`, counted({ app: 'web', shard: `s${i % 1000}` }, counter));
  for (const namespace of ['n1', undefined]) {
    index.select(namespace, 'app=web,shard=s0');
    counter.reads = 0;
    expect(index.select(namespace, 'app=web,shard=s7,!canary')).toEqual([7, 1007, 2007, 3007, 4007]);
    expect(counter.reads).toBe(15);
  }
});

test('every term of a very long selector counts, and an invalid one keeps the last', () => {
  const index = new SelectorIndex();
  const all = Object.fromEntries(range(100, (i) => [`k${i}`, 'v']));
  index.set('long', '', { matchLabels: all });
  expect(() => index.set('long', '', 'a in')).toThrow('needs "("');
  expect(index.match('', all)).toEqual(['long']);
  expect(index.match('', { ...all, k99: 'other' })).toEqual([]);
});

test('selectors that share more terms than the trie is deep are told apart, without deep recursion', () => {
  const index = new SelectorIndex();
  const shared = range(20_000, (i) => ({ key: `k${i}`, operator: 'DoesNotExist', values: [] }));
  for (const name of ['x', 'y', 'z']) index.set(name, '', [...shared, ...parseSelector(`last!=${name}`)]);
  expect(index.match('', { last: 'x' }).sort()).toEqual(['y', 'z']);
  index.delete('y');
  index.delete('x');
  expect(index.match('', { last: 'x' })).toEqual(['z']);
  expect(index.match('', { k19999: '' })).toEqual([]);
});
