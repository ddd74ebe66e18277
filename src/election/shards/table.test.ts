import { expect, test } from 'vitest';
import { UsageError } from '../../core/errors.ts';
import { MAX_IDENTITY_BYTES, MAX_REPLICAS, MAX_SHARDS, shardSettings } from './options.ts';
import { DAMAGED, encodeTable, HEARTBEAT_PREFIX, readTable } from './table.ts';

const group = 'kinform-shards-0123456789abcdef';
const settings = { shards: 4, leaseDurationMs: 15_000, fence: false };
const entry = (id, terms, identity = 'pod') => ({ id, identity, leaving: false, terms });
const tableOf = (...replicas) => ({ version: 1, group, revision: 7, ...settings, replicas });
const table = tableOf(entry('a1', ['0@1', 'leader@1']), entry('b2', ['3@7']));
const read = (value, ours = settings) => readTable(group, JSON.stringify(value), ours);

test('the stored form of version 1 stays as it is', () => {
  const text =
    '{"version":1,"group":"kinform-shards-0123456789abcdef","revision":7,"shards":4,"leaseDurationMs":15000,' +
    '"fence":false,"replicas":[{"id":"a1","identity":"pod","leaving":false,"terms":["0@1","leader@1"]},' +
    '{"id":"b2","identity":"pod","leaving":false,"terms":["3@7"]}]}';
  expect(encodeTable(table)).toBe(text);
  expect(readTable(group, text, settings)).toEqual({ table });
});

test.for(['2@5', '"2@5"', 'x"2@5', '\\"2@5\\', '\\u0040', 'é\n\ud800'])(
  'the identity %j is kept, and never looks like a term',
  (identity) => {
    const text = encodeTable(tableOf(entry('a1', [], identity)));
    expect(text).not.toContain('@');
    expect(readTable(group, text, settings).table.replicas[0].identity).toBe(identity);
  },
);

test('a table is void when the Lease is free or a plain leader holds it', () => {
  for (const holder of [undefined, '', 'plain']) expect(readTable(holder, encodeTable(table), settings)).toEqual({});
});

test('a disagreement names each setting and both values', () => {
  expect(read(table, { ...settings, leaseDurationMs: 9000, fence: true }).disagreement).toBe(
    'leaseDurationMs is 9000 here and 15000 in the group, and fence is true here and false in the group',
  );
  expect(read({ version: 2 })).toEqual({ disagreement: 'the format version is 1 here and 2 in the group' });
});

test.for([
  ['no table', undefined],
  ['null', null],
  ["another group's table", { ...table, group: 'kinform-shards-other' }],
  ['no revision', { ...table, revision: undefined }],
  ['no list of replicas', { ...table, replicas: {} }],
  ['an empty entry', tableOf(null)],
  ['an id that is a path', tableOf(entry('a/b', []))],
  ['an id twice', tableOf(entry('a1', []), entry('a1', []))],
  ['a shard twice', tableOf(entry('a1', ['0@1']), entry('b2', ['0@2']))],
  ['two leaders', tableOf(entry('a1', ['leader@1']), entry('b2', ['leader@2']))],
  ['a shard out of range', tableOf(entry('a1', ['4@1']))],
  ['a term from a later revision', tableOf(entry('a1', ['0@8']))],
  ['a term that is other text', tableOf(entry('a1', ['0@1"']))],
])('%s counts as damage', ([, value]) => {
  expect(read(value)).toBe(DAMAGED);
});

test('the largest group fits in half of the 256 KiB that annotations may take', () => {
  const terms = Array.from({ length: MAX_SHARDS }, (_, shard) => `${shard}@${Number.MAX_SAFE_INTEGER}`);
  const id = 'f'.repeat(16);
  const replicas = Array.from({ length: MAX_REPLICAS }, (_, i) =>
    entry(id, i === 0 ? terms : [], 'x'.repeat(MAX_IDENTITY_BYTES)),
  );
  const heartbeats = MAX_REPLICAS * `${HEARTBEAT_PREFIX}${id}${Number.MAX_SAFE_INTEGER}`.length;
  expect(encodeTable(tableOf(...replicas)).length + heartbeats).toBeLessThan(128 * 1024);
});

test.for([
  [{ shards: 0 }, 'sharding.shards must be a whole number, from 1 to 1024, not 0'],
  [{ shards: 1025 }, 'from 1 to 1024'],
  [{ shards: '8' }, 'whole number'],
  [{ shard: 8 }, /^sharding has no option "shard"; it has .*shards/],
  [{ name: '' }, 'sharding needs a non-empty name'],
  [{ identity: 'x'.repeat(321) }, 'sharding needs an identity of at most 320 bytes'],
  [{ identity: '@'.repeat(54) }, 'as stored, not 324'],
])('bad options are refused: %j', ([options, message]) => {
  const check = () => shardSettings({ name: 'lock', ...options }, 'ops');
  expect(check).toThrow(UsageError);
  expect(check).toThrow(message);
});
