import { expect, test } from 'vitest';
import { checkAssignment, checkJournals } from './settled.ts';
import { checkOrder, hasEnded, LateWrites, RunPresence } from './witnesses.ts';

const stamp = (by, term, leaseVersion) => ({ by, term: term && `g/${term}`, leaseVersion });

function lease(resourceVersion, termsByIdentity, { group = 'g', beats = Object.keys(termsByIdentity) } = {}) {
  const replicas = Object.entries(termsByIdentity).map(([identity, terms]) => ({ identity, terms }));
  const annotations = Object.fromEntries(beats.map((id) => [`kinform.dev/heartbeat-${id}`, '1']));
  annotations['kinform.dev/shards'] = JSON.stringify({ group, replicas });
  return { metadata: { resourceVersion: String(resourceVersion), annotations } };
}

test("a run counts while its guard passes and for the Lease's margin after that, but not once it wakes from a freeze", () => {
  let hasRight = true;
  const guard = () => {
    if (!hasRight) throw new Error('lapsed');
  };
  const timings = { leaseDurationMs: 4000, renewDeadlineMs: 3000 };
  const presence = new RunPresence(guard, timings);
  expect([0, 9000].map((at) => presence.counts(at))).toEqual([true, true]);
  hasRight = false;
  expect([9500, 9999, 10_000, 15_000].map((at) => presence.counts(at))).toEqual([true, true, false, false]);
  expect(new RunPresence(guard, timings).counts(0)).toBe(false);
});

test('writes in the order of their terms pass, in any order within a term', () => {
  const stamps = [stamp('a', '0@1', 12), stamp('a', '0@1', 10), stamp('b', '0@2', 20), stamp('a', '0@3', 30)];
  expect(checkOrder('key', stamps)).toBe(2);
});

test('a write behind one of a later term is caught, even if its replica has the shard again', () => {
  const late = stamp('a', '0@1', 10);
  expect(() => checkOrder('key', [stamp('b', '0@2', 20), late])).toThrow('a late write was stored');
  expect(() => checkOrder('key', [stamp('a', '0@3', 30), late])).toThrow('a late write was stored');
  expect(() => checkOrder('key', [stamp('a', undefined, 10)])).toThrow('without holding its shard');
});

test('a term has ended once a Lease that is no older than the stamp lacks it', () => {
  const write = stamp('a', '0@2', 10);
  expect(hasEnded(write, lease(11, { a: ['0@2'] }))).toBe(false);
  expect(hasEnded(write, lease(9, { b: ['0@1'] }))).toBe(false);
  expect(hasEnded(write, lease(11, { a: ['0@3'] }))).toBe(true);
  expect(hasEnded(write, lease(11, { a: ['0@2'] }, { group: 'next' }))).toBe(true);
  expect(hasEnded(write, { metadata: { resourceVersion: '11' } })).toBe(true);
});

test('only a refusal counts as one, and a late write that succeeds is caught', () => {
  const writes = new LateWrites();
  for (const status of [403, 500, 429, undefined, 403]) writes.answered(stamp('a', '0@1', 10), status);
  expect(writes.refused).toBe(2);
  expect(() => writes.answered(stamp('a', '0@1', 10), 200)).toThrow('a late write was stored');
});

test('a group has not settled with a shard missing, uneven shares, a dead replica or a key that stands still', () => {
  const terms = ['leader@1', ...Array.from({ length: 16 }, (_, shard) => `${shard}@1`)];
  const even = { a: terms.slice(0, 9), b: terms.slice(9) };
  checkAssignment(lease(1, even), ['a', 'b']);
  expect(() => checkAssignment(lease(1, { ...even, b: terms.slice(10) }), ['a', 'b'])).toThrow();
  expect(() => checkAssignment(lease(1, { a: terms.slice(0, 8), b: terms.slice(8) }), ['a', 'b'])).toThrow('7, 9');
  expect(() => checkAssignment(lease(1, even), ['a', 'c'])).toThrow();
  expect(() => checkAssignment(lease(1, even, { beats: ['a', 'b', 'c'] }), ['a', 'b'])).toThrow('heartbeat');

  const journal = (...stamps) => [{ metadata: { name: 'key' }, stamps }];
  checkJournals(lease(1, even), journal(stamp('a', '0@1', 1)));
  expect(() => checkJournals(lease(1, even), journal(stamp('c', '0@0', 1)))).toThrow('has not written');
  expect(() => checkJournals(lease(1, even), journal())).toThrow('has not written');
});
