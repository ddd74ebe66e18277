import fc from 'fast-check';
import { expect, test } from 'vitest';
import { quotaOf, shardOf } from './assignment.ts';

test("a key's shard is the first four bytes of its SHA-256, modulo the count", () => {
  // The digest of "abc" begins with ba7816bf.
  expect([shardOf('abc', 256), shardOf('abc', 1000)]).toEqual([0xbf, 0xba7816bf % 1000]);
});

test.for([4, 7])('of 10,000 keys named alike, the busiest of %i replicas has at most 1.25 even shares', (replicas) => {
  const keys = Array(replicas).fill(0);
  for (let i = 0; i < 10_000; i++) keys[Math.floor((shardOf(`team/app-${i}`, 256) * replicas) / 256)]++;
  expect(Math.max(...keys)).toBeLessThanOrEqual((1.25 * 10_000) / replicas);
});

test('quotas cover every shard, differ by at most one, and move as few shards as an even division can', () => {
  const entries = fc.array(fc.record({ held: fc.nat(12), leaving: fc.boolean() }), { maxLength: 8 });
  const property = fc.property(entries, fc.integer({ min: 1, max: 20 }), (others, free) => {
    const replicas = [{ held: 0, leaving: false }, ...others].map(({ held, leaving }, i) => ({
      id: String(i),
      leaving,
      terms: Array(held).fill('0@1'),
    }));
    const shards = others.reduce((sum, { held }) => sum + held, free);
    const staying = replicas.filter(({ leaving }) => !leaving);
    const quotas = staying.map((entry) => quotaOf(entry, replicas, shards));
    const moved = (shares, counts) => counts.reduce((sum, held, i) => sum + Math.max(0, held - shares[i]), 0);
    const held = staying.map(({ terms }) => terms.length);
    const descending = (numbers) => numbers.toSorted((a, b) => b - a);
    expect(replicas.reduce((sum, entry) => sum + quotaOf(entry, replicas, shards), 0)).toBe(shards);
    expect(Math.max(...quotas) - Math.min(...quotas)).toBeLessThanOrEqual(1);
    expect(moved(quotas, held)).toBe(moved(descending(quotas), descending(held)));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
