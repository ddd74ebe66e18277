import {
  ConfigMap,
  FenceError,
  ForbiddenError,
  LeadershipLostError,
  Lease,
  ValidatingAdmissionPolicyBinding,
} from 'kinform';
import { FakeClock } from 'kinform/testing';
import { describe, expect, test } from 'vitest';
import { extendGuard } from '../../src/core/abort.ts';
import { bindingOf, policyOf } from '../../src/election/fence/policy.ts';
import { ShardGroup } from '../../src/election/shards/group.ts';
import { freshNamespace } from '../support/plane.ts';
import { fencePlane } from './fence-support.ts';
import { annotationsOf, evenAmong, PATIENT, replicasOf, SHARDS } from './shards-support.ts';

const { plane, admin, hasPolicies } = await fencePlane();
const isProbe = ({ query }) => query.dryRun;

async function fencedLease() {
  const lease = { namespace: await freshNamespace(admin), name: 'lock' };
  for (const object of [policyOf(lease), bindingOf(lease)])
    await admin.create(await admin.resolve(object.kind), object);
  return lease;
}

async function fencedGroup() {
  const lease = await fencedLease();
  return { lease, start: replicasOf({ ...lease, fence: true }) };
}

/**
 * Sends one write for each part into a network that holds it until `deliver` is called, which gives the parts whose
 * writes were stored. The writes have passed their guards, so only the server can refuse them.
 */
async function holdWrites(kube, proxy, namespace, parts) {
  const write = ({ part }, options) =>
    kube.create(ConfigMap, { metadata: { namespace, name: `part-${part}` } }, { ...options, retry: false });
  // The dry runs leave a connection open for each write, so that the writes can leave while nothing answers.
  const slow = proxy.inject({ match: '/configmaps', delayMs: 500 });
  await Promise.all(parts.map((held) => write(held, { guard: held.guard, dryRun: true })));
  slow.remove();
  proxy.blackhole();
  let sent = 0;
  const writes = Promise.allSettled(parts.map((held) => write(held, { guard: extendGuard(held.guard, () => sent++) })));
  await expect.poll(() => sent).toBe(parts.length);
  return async function deliver(Refusal) {
    proxy.heal();
    const refusals = (await writes).filter(({ status }) => status === 'rejected');
    for (const { reason } of refusals) expect(reason).toBeInstanceOf(Refusal);
    const { items } = await admin.list(ConfigMap, { namespace });
    return items.map(({ metadata }) => metadata.name.replace('part-', '')).sort();
  };
}

/** A client whose requests for the Lease bypass `proxy`, so that the proxy can hold its other writes alone. */
async function withDirectLease(proxy, options) {
  const [kube, direct] = [await proxy.connect(options), await plane.connect(options)];
  for (const verb of ['get', 'patch']) kube[verb] = direct[verb].bind(direct);
  return kube;
}

describe.runIf(hasPolicies)('with a fence', () => {
  test('writes held past a handover are refused, and those for the shards that the replica kept are stored', async () => {
    const { lease, start } = await fencedGroup();
    const proxy = await plane.proxy();
    const kube = await withDirectLease(proxy);
    // The identity is the term of a shard that it hands over.
    const a = start(kube, `${SHARDS - 1}@1`);
    await evenAmong(a);
    const deliver = await holdWrites(kube, proxy, lease.namespace, a.valid());
    const b = start(admin, 'b');
    await evenAmong(a, b);
    expect(b.shards()).toContain(SHARDS - 1);
    expect(await deliver(LeadershipLostError)).toEqual([...a.shards().map(String), 'leader'].sort());
  });

  test('writes held past an eviction are refused, although their replica has noticed nothing', async () => {
    const { lease, start } = await fencedGroup();
    const proxy = await plane.proxy();
    const kube = await proxy.connect({ clock: new FakeClock() });
    // Its clock stands still, so its guards go on passing. That is an overlap, which `start` would not allow.
    const a = replicasOf({ ...lease, fence: true })(kube, 'a');
    await evenAmong(a);
    const deliver = await holdWrites(kube, proxy, lease.namespace, a.valid());
    const clock = new FakeClock();
    const b = start(await plane.connect({ clock }), 'b');
    await expect.poll(() => b.group.view.state).toBe('member');
    await clock.advance(PATIENT.leaseDurationMs);
    await expect.poll(() => clock.advance(PATIENT.retryPeriodMs).then(() => b.shards().length)).toBe(SHARDS);
    expect(await deliver(ForbiddenError)).toEqual([]);
    expect(a.shards()).toHaveLength(SHARDS);
  });

  test('parts are offered only once the server accepts their term, and heartbeats go on meanwhile', async () => {
    const { lease, start } = await fencedGroup();
    const a = start(admin, 'a');
    await evenAmong(a);
    a.isSlow = () => true;
    const proxy = await plane.proxy();
    const b = start(await proxy.connect(), 'b');
    await expect.poll(() => a.gained.filter(({ leaving }) => leaving.aborted).length).toBe(6);
    const outage = proxy.inject({ match: isProbe, respond: { status: 503 } });
    for (const held of a.gained) if (held.leaving.aborted) held.release();
    a.isSlow = () => false;
    await expect.poll(() => outage.hits).toBeGreaterThan(0);
    proxy.requests.length = 0;
    await expect.poll(() => proxy.requests.filter(({ method }) => method === 'PATCH').length).toBeGreaterThan(3);
    expect(b.gained).toEqual([]);

    // What it must hand on in the meantime goes without ever being offered.
    const c = start(admin, 'c');
    await expect.poll(() => c.shards().length).toBe(4);
    outage.remove();
    await evenAmong(a, b, c);
    expect([b.gained.length, (await annotationsOf(admin, lease))['kinform.dev/shards']]).toEqual([
      4,
      expect.stringContaining('"fence":true'),
    ]);
  });

  // Each waits for some seconds before it gives up.
  describe.concurrent('a fence that is not in force', () => {
    const run = (group, gained) => group.run({ onGained: (parts) => gained.push(...parts), onError() {} });

    test('fails the start, before the replica has joined', async ({ expect }) => {
      const lease = { namespace: await freshNamespace(admin), name: 'lock' };
      const group = new ShardGroup(admin, { ...PATIENT, ...lease, fence: true });
      await expect(run(group, [])).rejects.toThrow(FenceError);
      expect((await admin.list(Lease, { namespace: lease.namespace })).items).toEqual([]);
    });

    test('fails a later gain, and the replica leaves', async ({ expect }) => {
      const lease = await fencedLease();
      const group = new ShardGroup(admin, { ...PATIENT, ...lease, fence: true });
      await group.proveFence();
      await admin.delete(ValidatingAdmissionPolicyBinding, bindingOf(lease).metadata.name);
      const gained = [];
      await expect(run(group, gained)).rejects.toThrow(FenceError);
      expect([gained, (await admin.get(Lease, lease)).spec.holderIdentity]).toEqual([[], '']);
    });
  });
});
