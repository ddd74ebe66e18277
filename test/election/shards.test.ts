import { once } from 'node:events';
import { ForbiddenError, LeaderElector, LeadershipLostError, Lease, NotFoundError } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, onTestFinished, test } from 'vitest';
import { ShardGroup } from '../../src/election/shards/group.ts';
import { freshNamespace, sharedPlane, uniqueName } from '../support/plane.ts';
import { annotationsOf, evenAmong, PATIENT, replicasOf, SHARDS } from './shards-support.ts';

const plane = await sharedPlane();
const admin = await plane.connect();
const namespace = await freshNamespace(admin);

function freshGroup() {
  const lease = { namespace, name: uniqueName() };
  return { lease, start: replicasOf(lease) };
}

const DEFAULT_TIMINGS = { leaseDurationMs: 15_000, renewDeadlineMs: 10_000, retryPeriodMs: 2000 };

/** Replicas with the default timings on one fake clock, each behind a proxy. `pass` moves time on between requests. */
function onFakeTime() {
  const { lease, start } = freshGroup();
  const clock = new FakeClock();
  let inFlight = 0;
  const resting = async () => {
    do {
      await expect.poll(() => inFlight, { interval: 2 }).toBe(0);
      await clock.advance(0);
    } while (inFlight > 0);
  };
  const pass = async (ms) => {
    await resting();
    for (let left = ms; left > 0; left -= 125) {
      await clock.advance(125);
      await resting();
    }
  };
  const join = async (identity, options) => {
    const proxy = await plane.proxy();
    const kube = await proxy.connect({ clock });
    for (const verb of ['get', 'create', 'update', 'patch']) {
      const send = kube[verb].bind(kube);
      kube[verb] = (...args) => {
        inFlight++;
        return send(...args).finally(() => inFlight--);
      };
    }
    const replica = start(kube, identity, { ...DEFAULT_TIMINGS, ...options });
    // This runs before the replica's own cleanup, which may have to wait out a backoff.
    onTestFinished(async () => {
      for (const held of replica.gained) held.release();
      replica.stop();
      while (replica.group.view.state !== 'left') await pass(125);
    });
    await resting();
    return Object.assign(replica, { proxy });
  };
  return { lease, join, pass };
}

const cut = ({ proxy }) => proxy.inject({ respond: { status: 503 } });
const counts = (...replicas) => replicas.map((replica) => replica.shards().length);

test('replicas divide the shards as they join and leave, only the surplus moves, and the last cleans up', async () => {
  const { lease, start } = freshGroup();
  const a = start(admin, 'a');
  await evenAmong(a);
  const b = start(admin, 'b');
  await evenAmong(a, b);
  const c = start(admin, 'c');
  await evenAmong(a, b, c);
  expect([a, b, c].map(({ gained }) => gained.length)).toEqual([SHARDS + 1, 6, 4]);
  expect(c.group.view).toMatchObject({ state: 'member', leader: 'a', unassigned: 0 });
  expect(c.group.view.replicas).toContainEqual({ identity: 'b', shards: b.shards().sort((x, y) => x - y) });

  const kept = [...b.valid(), ...c.valid()];
  await a.stop();
  await evenAmong(b, c);
  expect(kept.filter(({ leaving }) => leaving.aborted)).toEqual([]);
  expect(a.group.view.state).toBe('left');
  expect(Object.keys(await annotationsOf(admin, lease))).toHaveLength(3);

  await Promise.all([b.stop(), c.stop()]);
  expect((await admin.get(Lease, lease)).spec.holderIdentity).toBe('');
  expect(await annotationsOf(admin, lease)).toEqual({});
});

test('a shard that is slow to drain stays valid, and holds up only itself', async () => {
  const { start } = freshGroup();
  const a = start(admin, 'a');
  await evenAmong(a);
  const b = start(admin, 'b');
  await evenAmong(a, b);
  const slow = a.valid()[0];
  a.isSlow = (part) => part === slow.part;
  const stopped = a.stop();
  expect(slow.leaving.aborted).toBe(true);
  await expect.poll(() => [b.shards().length, b.leads()]).toEqual([SHARDS - 1, true]);
  expect([a.shards(), slow.signal.aborted, a.group.view.state]).toEqual([[slow.part], false, 'member']);
  slow.release();
  expect(slow.guard).toThrow(LeadershipLostError);
  await stopped;
  await evenAmong(b);
});

test('a join and a shutdown each take little more than one retry period', async () => {
  const { join, pass } = onFakeTime();
  const a = await join('a');
  const b = await join('b');
  await pass(2500);
  expect(counts(a, b)).toEqual([6, 6]);
  await pass(500);
  a.stop();
  await pass(2000);
  expect([counts(a, b), b.leads()]).toEqual([[0, SHARDS], true]);
});

test('an idle replica sends one write in each period and nothing else', async () => {
  const { join, pass } = onFakeTime();
  const replicas = [await join('a'), await join('b'), await join('c')];
  await pass(6000);
  expect(counts(...replicas)).toEqual([4, 4, 4]);
  for (const { proxy } of replicas) proxy.requests.length = 0;
  await pass(20_000);
  for (const { proxy } of replicas) {
    expect(proxy.requests.map(({ method, status }) => `${method} ${status}`)).toEqual(Array(10).fill('PATCH 200'));
  }
});

test('a replica that is cut off lapses, is evicted after the duration without a trace, and can join again', async () => {
  const { lease, join, pass } = onFakeTime();
  const a = await join('a');
  const b = await join('b');
  await pass(4000);
  const before = await annotationsOf(admin, lease);
  const { id } = JSON.parse(before['kinform.dev/shards']).replicas.find(({ identity }) => identity === 'a');
  const held = a.valid();
  const fault = cut(a);
  await pass(10_000);
  expect([counts(a, b), held[0].leaving.aborted]).toEqual([[0, 6], true]);
  expect(held[0].signal.reason).toBeInstanceOf(LeadershipLostError);
  await pass(2875);
  expect(counts(b)).toEqual([6]);
  await pass(4125);
  expect([counts(b), b.leads()]).toEqual([[SHARDS], true]);
  const stored = await admin.get(Lease, lease);
  expect(JSON.stringify(stored)).not.toContain(id);
  expect(stored.metadata.managedFields).toBeUndefined();

  fault.remove();
  await pass(4000);
  expect(counts(a, b)).toEqual([6, 6]);
  expect(JSON.stringify(await annotationsOf(admin, lease))).not.toContain(id);
});

test('after a lapse, a part is offered again only once its earlier holding has been released', async () => {
  const { join, pass } = onFakeTime();
  const a = await join('a');
  const slow = a.valid()[0];
  a.isSlow = (part) => part === slow.part;
  const fault = cut(a);
  await pass(10_000);
  fault.remove();
  await pass(8000);
  expect(a.shards()).toHaveLength(SHARDS - 1);
  expect(a.shards()).not.toContain(slow.part);
  slow.release();
  await pass(250);
  expect(a.shards()).toHaveLength(SHARDS);
});

test('shards that were drained for a joiner that died come back', async () => {
  const { join, pass } = onFakeTime();
  const a = await join('a');
  cut(await join('b'));
  await pass(4000);
  expect(counts(a)).toEqual([6]);
  await pass(13_000);
  expect(counts(a)).toEqual([SHARDS]);
});

test('lost answers cost a replica nothing', async () => {
  const { join, pass } = onFakeTime();
  const a = await join('a');
  let writes = 0;
  const fault = a.proxy.inject({ match: ({ method }) => method === 'PATCH' && writes++ % 2 === 0, dropResponse: true });
  const b = await join('b');
  await pass(12_000);
  expect([counts(a, b), a.gained.length]).toEqual([[6, 6], SHARDS + 1]);
  expect(fault.hits).toBeGreaterThan(3);
});

test('when the Lease is deleted, members stop, and found a new group only after the duration', async () => {
  const { lease, join, pass } = onFakeTime();
  const a = await join('a');
  const b = await join('b');
  await pass(4000);
  await admin.delete(Lease, lease);
  await pass(2000);
  expect(counts(a, b)).toEqual([0, 0]);
  expect(b.gained[0].signal.reason.message).toContain('the Lease was deleted');
  await pass(12_875);
  await expect(admin.get(Lease, lease)).rejects.toThrow(NotFoundError);
  await pass(7000);
  expect(counts(a, b)).toEqual([6, 6]);
});

test('a damaged table is reported and not trusted, and is replaced after the duration', async () => {
  const { lease, join, pass } = onFakeTime();
  const a = await join('a');
  await admin.patch(Lease, lease, { metadata: { annotations: { 'kinform.dev/shards': '{', other: 'kept' } } });
  await pass(2000);
  expect([counts(a), a.group.view.state]).toEqual([[0], 'disagrees']);
  expect(a.errors.map(String)).toEqual([expect.stringContaining('damaged')]);
  await pass(15_000);
  expect(counts(a)).toEqual([SHARDS]);
  expect(Object.keys(await annotationsOf(admin, lease))).toEqual([
    expect.stringContaining('kinform.dev/heartbeat-'),
    'kinform.dev/shards',
    'other',
  ]);
});

test('a replica that disagrees says so once, writes nothing, and founds a group when the other has gone', async () => {
  const { join, pass } = onFakeTime();
  const a = await join('a');
  const b = await join('b', { shards: 5 });
  await pass(20_000);
  expect(b.errors.map(String)).toEqual([expect.stringContaining('shards is 5 here and 12 in the group')]);
  expect(b.group.view).toMatchObject({ state: 'disagrees', leader: 'a', unassigned: 0 });
  expect(new Set(b.proxy.requests.map(({ method }) => method))).toEqual(new Set(['GET']));
  expect(counts(a, b)).toEqual([SHARDS, 0]);
  await a.stop();
  await pass(2000);
  expect(counts(b)).toEqual([5]);
});

test('a group and a plain elector under one name wait for each other', async () => {
  const { lease, start } = freshGroup();
  const campaign = async () => {
    const proxy = await plane.proxy();
    const { shards, ...timings } = PATIENT;
    const elector = new LeaderElector(await proxy.connect(), { ...lease, ...timings, identity: 'plain' });
    const controller = new AbortController();
    const running = elector.run(({ signal }) => once(signal, 'abort'), controller);
    const stop = () => {
      controller.abort();
      return running;
    };
    onTestFinished(stop);
    return { elector, proxy, stop };
  };
  const before = await campaign();
  await expect.poll(() => before.elector.isLeader).toBe(true);
  // It shares the plain leader's identity, as a pod of a StatefulSet would.
  const a = start(admin, 'plain');
  await expect.poll(() => a.group.view).toMatchObject({ state: 'waiting', leader: 'plain', unassigned: SHARDS });
  expect(a.gained).toEqual([]);
  await before.stop();
  await evenAmong(a);

  const after = await campaign();
  await expect.poll(() => after.proxy.requests.length).toBeGreaterThan(3);
  expect([after.elector.isLeader, after.elector.leader]).toEqual([false, expect.stringMatching(/^kinform-shards-/)]);
  await a.stop();
  await expect.poll(() => after.elector.isLeader).toBe(true);
});

test('heartbeats that are sent at the same moment do not conflict', async () => {
  const { start } = freshGroup();
  const proxy = await plane.proxy();
  const kube = await proxy.connect();
  const replicas = Array.from({ length: 6 }, (_, i) => start(kube, `r${i}`, { retryPeriodMs: 20 }));
  await evenAmong(...replicas);
  const isHeartbeat = ({ method, body, status }) => method === 'PATCH' && status && !body.includes('~1shards');
  await expect.poll(() => proxy.requests.filter(isHeartbeat).length).toBeGreaterThan(150);
  expect(new Set(proxy.requests.filter(isHeartbeat).map(({ status }) => status))).toEqual(new Set([200]));
});

test('a lost race is not logged, and any other refusal is', async () => {
  const { start } = freshGroup();
  const proxy = await plane.proxy();
  const warnings = [];
  const logger = { debug() {}, info() {}, warn: (...line) => warnings.push(line), error() {} };
  const kube = await proxy.connect({ logger });
  await evenAmong(...Array.from({ length: 6 }, (_, i) => start(kube, `r${i}`)));
  expect(proxy.requests.map(({ status }) => status)).toContain(422);
  expect(warnings).toEqual([]);
  const body = {
    kind: 'Status',
    code: 422,
    reason: 'Invalid',
    details: { causes: [{ message: 'denied by a policy' }] },
  };
  proxy.inject({ match: ({ method }) => method === 'PATCH', respond: { status: 422, body }, times: 1 });
  await expect.poll(() => warnings.length).toBe(1);
});

test('a late renewal can be waited for, and a shutdown ends although the server is down', async () => {
  const { start } = freshGroup();
  const proxy = await plane.proxy();
  const a = start(await proxy.connect(), 'a');
  await evenAmong(a);
  proxy.partition();
  await expect.poll(() => a.group.lateRenewal instanceof Promise).toBe(true);
  const { lateRenewal } = a.group;
  proxy.inject({ respond: { status: 503 } });
  proxy.heal();
  await lateRenewal;
  await a.stop();
  expect([a.group.lateRenewal, a.group.view.state]).toEqual([undefined, 'left']);
});

test('a missing permission or namespace is refused at once', async () => {
  const work = { onGained() {}, onError() {} };
  const stranger = await (await plane.addUser(uniqueName())).connect();
  await expect(new ShardGroup(stranger, { namespace, name: 'lock' }).run(work)).rejects.toThrow(ForbiddenError);
  await expect(new ShardGroup(admin, { namespace: uniqueName(), name: 'lock' }).run(work)).rejects.toThrow(
    NotFoundError,
  );
});

test('when the work throws, the replica leaves and then rejects', async () => {
  const { lease } = freshGroup();
  const error = new Error('cannot start');
  const onGained = () => {
    throw error;
  };
  await expect(new ShardGroup(admin, { ...PATIENT, ...lease }).run({ onGained, onError() {} })).rejects.toBe(error);
  expect((await admin.get(Lease, lease)).spec.holderIdentity).toBe('');
});

test('a guard reads the clock, so it throws in a process that was frozen before any timer has fired', async () => {
  const { start } = freshGroup();
  let now = 0;
  const clock = { now: () => Date.now(), monotonic: () => now, after: () => () => {} };
  const a = start(await plane.connect({ clock }), 'a');
  await evenAmong(a);
  now = PATIENT.renewDeadlineMs;
  expect(a.gained[0].guard).toThrow(LeadershipLostError);
  expect(a.gained[1].leaving.aborted).toBe(true);
});
