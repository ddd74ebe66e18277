import { ConfigMap, Deployment, ForbiddenError, LeadershipLostError, Lease } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { extendGuard } from '../../src/core/abort.ts';
import { TermFence } from '../../src/election/fence/fence.ts';
import { candidate, fencePlane, TERM_HEADER, until } from './fence-support.ts';

const { plane, admin, hasPolicies, deploy } = await fencePlane();
const named = (namespace, name, data) => ({ metadata: { namespace, name }, data });
const isLate = ({ path }) => !path.includes('/leases');

/** A leader behind a proxy, on a clock that stands still: it neither renews nor notices a takeover until the test says. */
async function stillLeader({ user, lease }, options) {
  const clock = new FakeClock();
  const proxy = await plane.proxy({ user });
  const kube = await proxy.connect({ clock });
  const leader = candidate(kube, lease, options);
  onTestFinished(leader.stop);
  return { ...leader, clock, proxy, kube, term: await leader.term() };
}

/** A second candidate, whose clock runs on until the Lease has expired for it. */
async function takeOver({ user, lease }, options) {
  const clock = new FakeClock();
  const next = candidate(await user.connect({ clock }), lease, options);
  onTestFinished(next.stop);
  await until(() => next.elector.leader && clock.pending === 1);
  await clock.advance(120_000);
  await next.term();
}

/** Sends one write of each kind into a network that holds them until another process leads. */
async function lateWrites(fence) {
  const operator = await deploy({
    fence,
    declare: (manager) =>
      manager
        .needs(ConfigMap, ['create', 'update', 'patch', 'delete', 'deletecollection'])
        .needs(Deployment, ['patch'], { subresource: 'status' }),
  });
  const { namespace } = operator;
  const old = await stillLeader(operator, { fence });
  const { kube, proxy } = old;
  const [updated, patched, deleted] = await Promise.all(
    ['updated', 'patched', 'deleted'].map((name) => admin.create(ConfigMap, named(namespace, name))),
  );
  await admin.create(ConfigMap, { metadata: { namespace, name: 'swept', labels: { sweep: 'yes' } } });
  const deployment = operator.manifests.find(({ kind }) => kind === 'Deployment');
  const late = { late: 'yes' };
  const writes = [
    (how) => kube.create(ConfigMap, named(namespace, 'created', late), how),
    (how) => kube.apply(ConfigMap, named(namespace, 'applied', late), how),
    (how) => kube.update(ConfigMap, { ...updated, data: late }, how),
    (how) => kube.patch(ConfigMap, patched, { data: late }, how),
    (how) =>
      kube.patch(Deployment, deployment.metadata, { status: { replicas: 7 } }, { ...how, subresource: 'status' }),
    (how) => kube.delete(ConfigMap, deleted, { ...how, retry: false }),
    (how) => kube.deleteCollection(ConfigMap, { ...how, namespace, labelSelector: 'sweep' }),
  ];
  // The dry runs leave a connection open for each write, so that the writes can leave while nothing answers.
  const slow = proxy.inject({ match: isLate, delayMs: 500 });
  await Promise.all(writes.map((write) => write({ guard: old.term.guard, dryRun: true })));
  slow.remove();
  proxy.requests.length = 0;

  proxy.partition();
  let sent = 0;
  const guard = extendGuard(old.term.guard, () => sent++);
  const results = Promise.allSettled(writes.map((write) => write({ guard })));
  await until(() => sent === writes.length);
  await takeOver(operator, { fence });
  await old.clock.advance(120_000);
  expect(old.term.guard).toThrow(LeadershipLostError);
  proxy.heal();

  const errors = (await results).map(({ reason }) => reason?.name);
  const { items } = await admin.list(ConfigMap, { namespace });
  const { status } = await admin.get(Deployment, deployment.metadata);
  return {
    errors,
    codes: proxy.requests.filter(isLate).map(({ status }) => status),
    stored: Object.fromEntries(items.map(({ metadata, data }) => [metadata.name, data?.late ?? 'no'])),
    replicas: status.replicas,
  };
}

test('without the fence, writes that the network held until after a takeover are stored', async () => {
  expect(await lateWrites(false)).toMatchObject({
    errors: Array(7).fill(undefined),
    stored: { created: 'yes', applied: 'yes', updated: 'yes', patched: 'yes' },
    replicas: 7,
  });
});

describe.runIf(hasPolicies)('with the fence', () => {
  test('the server refuses each of them, and the caller hears that the leadership is lost', async () => {
    expect(await lateWrites(true)).toEqual({
      errors: Array(7).fill('LeadershipLostError'),
      codes: Array(7).fill(403),
      stored: { updated: 'no', patched: 'no', deleted: 'no', swept: 'no' },
      replicas: undefined,
    });
  });

  test('a restart under the same identity ends the term before it', async () => {
    const operator = await deploy();
    const old = await stillLeader(operator, { identity: 'pod-0' });
    const next = candidate(await operator.user.connect(), operator.lease, { identity: 'pod-0' });
    onTestFinished(next.stop);
    await next.term();
    const write = old.kube.create(ConfigMap, named(operator.namespace, 'a'), { ...old.term, retry: false });
    await expect(write).rejects.toThrow('the term of this write is not the one in its Lease');
  });

  test('a write of a released term is refused, although nobody leads', async () => {
    const operator = await deploy();
    const old = await stillLeader(operator);
    const { holderIdentity: holder, acquireTime } = (await admin.get(Lease, operator.lease)).spec;
    const fence = new TermFence(old.kube, operator.lease);
    await fence.prove();
    const how = { guard: fence.bind(() => {}, { holder, acquireTime }), retry: false, dryRun: true };
    const write = () => old.kube.create(ConfigMap, named(operator.namespace, 'a'), how).catch((error) => error);
    expect(await write()).toMatchObject({ kind: 'ConfigMap' });
    await old.stop();
    await expect.poll(write).toBeInstanceOf(ForbiddenError);
  });

  test('in 30 takeovers, no first write of a new term is refused, and every write of the one before is', async () => {
    const { user, lease, namespace } = await deploy();
    const kube = await user.connect();
    const fence = new TermFence(kube, lease);
    await fence.prove();
    const write = (name, guard) => kube.create(ConfigMap, named(namespace, name), { guard, retry: false });
    let before = null;
    for (let round = 0; round < 30; round++) {
      const leader = candidate(kube, lease);
      const { guard } = await leader.term();
      await Promise.all([
        write(`new-${round}`, guard),
        before && expect(write(`old-${round}`, before)).rejects.toThrow(ForbiddenError),
      ]);
      const { holderIdentity: holder, acquireTime } = (await admin.get(Lease, lease)).spec;
      before = fence.bind(() => {}, { holder, acquireTime });
      await leader.stop();
    }
    expect((await admin.list(ConfigMap, { namespace })).items).toHaveLength(30);
  });

  test('a write that is refused while its term holds is sent again, past the usual number of retries', async () => {
    const operator = await deploy();
    const { kube, term, proxy } = await stillLeader(operator, { identity: 'ours' });
    const draft = named(operator.namespace, 'a');
    // To the policy, this is what a cache that lags behind the takeover looks like.
    await admin.patch(Lease, operator.lease, { spec: { holderIdentity: 'the one before' } });
    const probe = () => kube.create(ConfigMap, draft, { ...term, dryRun: true, retry: false }).catch((error) => error);
    await expect.poll(probe).toBeInstanceOf(ForbiddenError);
    proxy.requests.length = 0;
    const write = kube.create(ConfigMap, draft, term);
    await until(() => proxy.requests.filter(({ status }) => status === 403).length >= 6);
    await admin.patch(Lease, operator.lease, { spec: { holderIdentity: 'ours' } });
    expect((await write).metadata.name).toBe('a');
  });

  test('a new leader keeps its Lease, and starts no work, until the policy sees its term', async () => {
    const { user, lease, namespace } = await deploy();
    const proxy = await plane.proxy({ user });
    const message = `ValidatingAdmissionPolicy 'kinform-fence.${namespace}.lock' denied request: not yet`;
    // The cache of a real server cannot be made to lag.
    const lag = proxy.inject({
      match: ({ headers }) => headers[TERM_HEADER]?.endsWith(Buffer.from('ours').toString('hex')),
      respond: { status: 403, body: { kind: 'Status', code: 403, message, details: { causes: [{ message }] } } },
    });
    const leader = candidate(await proxy.connect(), lease, { identity: 'ours' });
    onTestFinished(leader.stop);
    await until(() => lag.hits >= 3 || leader.terms.length > 0);
    const { acquireTime } = (await admin.get(Lease, lease)).spec;
    await expect.poll(async () => (await admin.get(Lease, lease)).spec.renewTime).not.toBe(acquireTime);
    expect(leader.terms).toEqual([]);
    lag.remove();
    expect((await leader.term()).guard).not.toThrow();
  });

  test('only guarded writes through the client of the election name the term', async () => {
    const operator = await deploy();
    const { kube, term, proxy, clock } = await stillLeader(operator);
    const { namespace } = operator;
    const other = await proxy.connect();
    proxy.requests.length = 0;
    await kube.create(ConfigMap, named(namespace, 'fenced'), term);
    await kube.withLogger(kube.logger).create(ConfigMap, named(namespace, 'fenced-too'), term);
    await kube.get(ConfigMap, { namespace, name: 'fenced' }, term);
    await kube.can({ verb: 'get', resource: ConfigMap }, term);
    await kube.create(ConfigMap, named(namespace, 'unguarded'));
    await other.create(ConfigMap, named(namespace, 'other-client'), term);
    await clock.advance(100);
    await until(() => proxy.requests.at(-1).method === 'PUT');
    const impersonated = proxy.requests.map(({ headers }) => headers['impersonate-user']);
    expect(impersonated).toEqual([operator.user.name, operator.user.name, ...Array(5).fill(undefined)]);
  });

  test('a policy leaves alone other users and the terms of other Leases, also while its own Lease is missing', async () => {
    const operator = await deploy();
    const { namespace } = operator;
    await new TermFence(admin, operator.lease).prove();
    // This name starts with the other's.
    const neighbour = await deploy({ name: 'lock.2', namespace });
    const { kube, term } = await stillLeader(neighbour);
    await kube.create(ConfigMap, named(namespace, 'neighbour'), { ...term, retry: false });
    await admin.create(ConfigMap, named(namespace, 'admin'));

    await admin.delete(Lease, neighbour.lease);
    const late = await plane.connect({
      impersonate: { username: neighbour.user.name, extra: { 'kinform.dev/term': [`${namespace}/lock.2/over//00`] } },
    });
    // The documented gap: with no Lease there is nothing to compare a term with.
    await until(() => late.create(ConfigMap, named(namespace, 'late')).catch(() => false));
    await admin.create(ConfigMap, named(namespace, 'admin-again'));
  });

  test('an identity may be any text', async () => {
    const operator = await deploy();
    const identity = ' zoë/"a\'\r\nimpersonate-group: x, %41 🙂 ';
    const { kube, term } = await stillLeader(operator, { identity });
    const write = () => kube.create(ConfigMap, named(operator.namespace, 'a'), { ...term, dryRun: true, retry: false });
    await write();
    await admin.patch(Lease, operator.lease, { spec: { holderIdentity: identity.trim() } });
    await expect.poll(() => write().catch((error) => error)).toBeInstanceOf(ForbiddenError);
  });

  test('the term of a shard holds only while the annotation has it', async () => {
    const { user, lease, namespace } = await deploy();
    const kube = await user.connect();
    const fence = new TermFence(kube, lease);
    await fence.prove();
    const group = { holder: 'kinform-shards-a', acquireTime: '2030-01-02T03:04:05.000000Z' };
    const publish = async (...parts) => {
      const annotations = { 'kinform.dev/shards': JSON.stringify({ parts }) };
      const spec = { holderIdentity: group.holder, acquireTime: group.acquireTime };
      await admin.patch(Lease, lease, { metadata: { annotations }, spec });
      await fence.accepted({ ...group, part: parts[0] });
    };
    const admits = (part, more) => {
      const how = { guard: fence.bind(() => {}, { ...group, part, ...more }), dryRun: true, retry: false };
      return kube.create(ConfigMap, named(namespace, 'a'), how).then(Boolean, (error) => error.code);
    };
    await publish('17@42', 'leader@7');
    expect(await Promise.all(['17@42', 'leader@7', '7@42', '17@4'].map((part) => admits(part)))).toEqual([
      true,
      true,
      403,
      403,
    ]);
    expect(await admits('17@42', { holder: 'kinform-shards-b' })).toBe(403);
    await publish('17@43', 'leader@7');
    expect([await admits('17@42'), await admits('leader@7')]).toEqual([403, true]);
  });

  test('a fenced write keeps the name and the groups of its user', async () => {
    const operator = await deploy();
    const review = { path: '/apis/authentication.k8s.io/v1/selfsubjectreviews', body: {} };
    const { kube, term } = await stillLeader(operator);
    const plain = (await kube.request(review)).status.userInfo;
    const fenced = (await kube.request({ ...review, ...term })).status.userInfo;
    expect([fenced.username, fenced.groups.toSorted()]).toEqual([plain.username, plain.groups.toSorted()]);
    expect(Object.keys(fenced.extra)).toEqual(['kinform.dev/term']);
  });
});
