// Single steps that are too rare for the simulation to find, or that it cannot judge.
import fastJsonPatch from 'fast-json-patch';
import { expect, test } from 'vitest';
import { MAX_REPLICAS, shardSettings } from './options.ts';
import { Replica } from './replica.ts';
import { encodeTable, HEARTBEAT_PREFIX, partOf, TABLE_ANNOTATION } from './table.ts';

const settings = shardSettings({ name: 'lock', identity: 'me', shards: 2 }, 'ops');
const { leaseDurationMs, renewDeadlineMs, retryPeriodMs } = settings;
const group = 'kinform-shards-1';

function leaseOf(replicas, holder = group) {
  const table = { version: 1, group: holder, revision: 1, shards: 2, leaseDurationMs, fence: false, replicas };
  const heartbeats = replicas.map(({ id }) => [HEARTBEAT_PREFIX + id, '0']);
  return {
    metadata: { annotations: { [TABLE_ANNOTATION]: encodeTable(table), ...Object.fromEntries(heartbeats) } },
    spec: { holderIdentity: holder, leaseDurationSeconds: 15 },
  };
}

const entry = (id, terms = []) => ({ id, identity: id, leaving: false, terms });
const tableIn = (lease) => JSON.parse(lease.metadata.annotations[TABLE_ANNOTATION]);
const patched = (lease, { operations }) => fastJsonPatch.applyPatch(lease, operations, true, false).newDocument;
const typesOf = (replica) => replica.takeEvents().map(({ type }) => type);

/** A replica that has read `lease` at time 0. Its first id is `a1`. */
function having(lease) {
  let ids = 0;
  const replica = new Replica(settings, { id: () => `a${++ids}`, fraction: () => 1 });
  replica.step(0, 0);
  replica.answered(lease, 0);
  return replica;
}

/** A replica that has joined `others` at time 0, and the Lease after that. */
function joining(...others) {
  const before = leaseOf(others);
  const replica = having(before);
  const lease = patched(before, replica.step(0, 0));
  replica.answered(lease, 0);
  replica.takeEvents();
  return { replica, lease };
}

test('a full group is a disagreement until one of its entries has expired', () => {
  const lease = leaseOf(Array.from({ length: MAX_REPLICAS }, (_, i) => entry(`f${i}`)));
  const replica = having(lease);
  expect(replica.view).toMatchObject({ state: 'disagrees', disagreement: expect.stringContaining('200 replicas') });
  expect(replica.step(0, 0).verb).toBe('wait');
  expect(tableIn(patched(lease, replica.step(leaseDurationMs, 0))).replicas).toMatchObject([{ identity: 'me' }]);
});

test('a replica that expects shards reads four times in a period', () => {
  expect(joining(entry('b', ['0@1', '1@1'])).replica.step(0, 0)).toEqual({ verb: 'wait', until: retryPeriodMs / 4 });
  expect(joining(entry('b', ['0@1'])).replica.step(0, 0)).toEqual({ verb: 'wait', until: retryPeriodMs });
});

test('a replica wakes exactly when an eviction is due', () => {
  let { replica, lease } = joining(entry('b', ['0@1']));
  for (const now of [9000, leaseDurationMs - 1]) {
    lease = patched(lease, replica.step(now, 0));
    replica.answered(lease, now);
  }
  expect(replica.step(leaseDurationMs - 1, 0)).toEqual({ verb: 'wait', until: leaseDurationMs });
});

test('a heartbeat that is due goes before a change that has lost a race', () => {
  const { replica, lease } = joining();
  replica.release(0);
  const changesTable = () => JSON.stringify(replica.step(retryPeriodMs + 1000, 0)).includes('~1shards');
  expect(JSON.stringify(replica.step(retryPeriodMs, 0))).toContain('~1shards');
  replica.failed(retryPeriodMs, true);
  replica.step(retryPeriodMs, 0);
  replica.answered(lease, retryPeriodMs);
  expect(changesTable()).toBe(false);
  replica.answered(lease, retryPeriodMs + 1000);
  expect(changesTable()).toBe(true);
});

test('after two lost races, a change waits longer on a slow server, and heartbeats do not wait with it', () => {
  const { replica, lease } = joining();
  replica.release(0);
  replica.step(200, 0);
  replica.failed(200, true);
  replica.step(200, 0);
  replica.answered(lease, 200);
  replica.step(400, 0);
  replica.failed(1400, true);
  expect(replica.step(1400, 0)).toEqual({ verb: 'wait', until: retryPeriodMs });
  replica.answered(patched(lease, replica.step(retryPeriodMs, 0)), retryPeriodMs);
  expect(replica.step(retryPeriodMs, 0)).toEqual({ verb: 'wait', until: 1400 + 2 * 1000 });
  expect(replica.step(3400, 0)).toEqual({ verb: 'get' });
});

test('a slow answer puts off the next heartbeat, more in a large group, and never past half of the time to spare', () => {
  for (const [replicas, latencyMs, extraMs] of [
    [3, 400, 100],
    [48, 400, 1600],
    [48, 1900, 4000],
  ]) {
    const { replica, lease } = joining(...Array.from({ length: replicas - 1 }, (_, i) => entry(`f${i}`)));
    replica.answered(patched(lease, replica.step(retryPeriodMs, 0)), retryPeriodMs + latencyMs);
    expect(replica.step(2 * retryPeriodMs, 0).until).toBeCloseTo(2 * retryPeriodMs + extraMs);
  }
});

test('no write lands once a plain leader has taken the Lease, although the annotations are as they were', () => {
  const beating = joining();
  const leaving = joining();
  leaving.replica.stop();
  for (const part of [0, 1, 'leader']) leaving.replica.release(part);
  for (const { replica, lease } of [beating, leaving]) {
    const request = replica.step(retryPeriodMs, 0);
    expect(() => patched(lease, request)).not.toThrow();
    expect(() => patched({ ...lease, spec: { holderIdentity: 'plain' } }, request)).toThrow('Test operation failed');
  }
});

test('after a lapse, the old entry stays while its work drains, and a part that outlasts it is left to others', () => {
  let { replica, lease } = joining();
  const termsAfterWrite = (now) => {
    lease = patched(lease, replica.step(now, 0));
    replica.answered(lease, now);
    return tableIn(lease).replicas.map(({ id, terms }) => [id, terms.map(partOf)]);
  };
  replica.step(renewDeadlineMs, 0);
  replica.answered(lease, renewDeadlineMs);
  replica.release(0);
  replica.release(1);
  expect(termsAfterWrite(renewDeadlineMs)).toEqual([
    ['a1', [0, 1, 'leader']],
    ['a2', []],
  ]);
  expect(termsAfterWrite(leaseDurationMs)).toEqual([['a2', [0, 1]]]);
});

test('renewTime changes with each heartbeat although the wall clock stands still', () => {
  const { replica, lease } = joining();
  expect(patched(lease, replica.step(retryPeriodMs, 0)).spec.renewTime).not.toBe(lease.spec.renewTime);
});

test('an answer that comes after the deadline begins no membership, and resumes none', () => {
  const before = leaseOf([]);
  const joiner = having(before);
  joiner.answered(patched(before, joiner.step(0, 0)), renewDeadlineMs);
  expect(typesOf(joiner)).toEqual([]);

  const { replica, lease } = joining();
  replica.answered(patched(lease, replica.step(retryPeriodMs, 0)), renewDeadlineMs);
  expect(typesOf(replica)).toEqual(['lost']);
});

test.for([
  ['its term is gone from the table', leaseOf([entry('a1', ['0@1'])])],
  ['its entry is in the table of another group', leaseOf([entry('a1', ['0@1', '1@1'])], 'kinform-shards-2')],
  ['a heartbeat annotation is missing', withoutHeartbeat(leaseOf([entry('a1', ['0@1', '1@1']), entry('b')]), 'b')],
])('a membership ends when %s', ([, edited]) => {
  const lease = leaseOf([entry('a1', ['0@1', '1@1', 'leader@1'])]);
  const replica = having(lease);
  replica.answered(patched(lease, replica.step(0, 0)), 0);
  expect(typesOf(replica)).toEqual(['renewed', 'gained']);
  replica.release('leader');
  replica.failed(0, false);
  replica.step(0, 0);
  replica.answered(edited, 0);
  expect(typesOf(replica)).toEqual(['lost']);
});

function withoutHeartbeat(lease, id) {
  delete lease.metadata.annotations[HEARTBEAT_PREFIX + id];
  return lease;
}
