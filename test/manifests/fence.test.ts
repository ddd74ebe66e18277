import { ConfigMap, FenceError, Manager, offlineClient, PreflightError } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { candidate, fencePlane, TERM_HEADER, until } from '../election/fence-support.ts';
import { freshNamespace } from '../support/plane.ts';
import { recordingLogger } from '../webhook/support.ts';

const { plane, admin, hasPolicies, deploy, applyYaml } = await fencePlane();
const WHERE = { name: 'op', namespace: 'ops', image: 'example.invalid/op:1' };
const rulesOf = (manifests, kind) =>
  manifests
    .find((object) => object.kind === kind)
    .rules.map(
      ({ resources, resourceNames = [], verbs }) => `${[...resources, ...resourceNames].join(' ')}: ${verbs.join(' ')}`,
    );
const manifestsWith = (options) => new Manager(offlineClient(), options).add(() => {}).manifests(WHERE);

function fenced(kube, namespace) {
  const leaderElection = {
    identity: 'pod-0',
    namespace,
    name: 'lock',
    fence: true,
    leaseDurationMs: 120_000,
    retryPeriodMs: 100,
  };
  return new Manager(kube, { namespaces: [namespace], leaderElection, logger: recordingLogger() });
}

function run(manager) {
  const controller = new AbortController();
  const running = manager.run({ signal: controller.signal, handleSignals: false });
  onTestFinished(() => {
    controller.abort();
    return running.catch(() => {});
  });
  return running;
}

test('a fence adds its policy ahead of the Deployment, and the right to impersonate nobody but the operator', async () => {
  const manifests = await manifestsWith({ leaderElection: { name: 'lock', fence: true } });
  expect(manifests.slice(-4).map(({ kind, metadata }) => `${kind} ${metadata.name}`)).toEqual([
    'ValidatingAdmissionPolicy kinform-fence.ops.lock',
    'ValidatingAdmissionPolicyBinding kinform-fence.ops.lock',
    'Deployment op',
    'PodDisruptionBudget op',
  ]);
  expect(rulesOf(manifests, 'Role')).toEqual([
    'leases lock: get update',
    'leases: create',
    'serviceaccounts op: impersonate',
  ]);
  expect(rulesOf(manifests, 'ClusterRole')).toEqual([
    'userextras/kinform.dev/term: impersonate',
    'validatingadmissionpolicies kinform-fence.ops.lock: get',
    'validatingadmissionpolicybindings kinform-fence.ops.lock: get',
  ]);
});

test('sharding has the same policy and Deployment as an election, and may also patch its Lease', async () => {
  const lease = { name: 'lock', fence: true };
  const [elected, sharded] = [await manifestsWith({ leaderElection: lease }), await manifestsWith({ sharding: lease })];
  const notRole = ({ kind }) => kind !== 'Role';
  expect(sharded.filter(notRole)).toEqual(elected.filter(notRole));
  expect(rulesOf(sharded, 'Role')[0]).toBe('leases lock: get update patch');
});

describe.runIf(hasPolicies)('a fenced manager', () => {
  test("names its term on each write of a context and of a leader's task, under the rights in its manifests", async () => {
    const declare = (manager, kube, namespace) => {
      manager.needs(ConfigMap, ['create', 'patch', 'delete']);
      manager.add(({ guard }) => kube.create(ConfigMap, { metadata: { namespace, name: 'task' } }, { guard }));
      manager
        .controller(ConfigMap, { filter: ({ metadata }) => metadata.name === 'task' })
        .reconcile(async (_, ctx) => {
          const made = await ctx.create(ConfigMap, { metadata: { namespace, name: 'made' } });
          await ctx.patch(ConfigMap, made, { data: { a: 'b' } }, { guard: () => {} });
          await ctx.delete(ConfigMap, made);
          ctx.event({ reason: 'Done', message: 'done' });
        });
    };
    const { user, namespace } = await deploy({ declare });
    const proxy = await plane.proxy({ user });
    const kube = await proxy.connect();
    const manager = fenced(kube, namespace);
    declare(manager, kube, namespace);
    const running = run(manager);
    const writes = () =>
      proxy.requests
        .filter(
          ({ method, path, query, status }) =>
            method !== 'GET' && !query.dryRun && path.startsWith('/api/v1') && status < 300,
        )
        .map(({ method, path, headers }) => `${method} ${path.split('/')[5]} ${TERM_HEADER in headers}`);
    await Promise.race([running, until(() => writes().length >= 5)]);
    expect(writes()).toEqual([
      'POST configmaps true',
      'POST configmaps true',
      'PATCH configmaps true',
      'DELETE configmaps true',
      'POST events true',
    ]);
  });

  test("has a context's write refused, which the network held until another process led", async () => {
    const { user, namespace, lease } = await deploy({
      declare: (manager) => manager.needs(ConfigMap, ['list', 'watch', 'create']),
    });
    const proxy = await plane.proxy({ user });
    const manager = fenced(await proxy.connect(), namespace);
    const late = { metadata: { namespace, name: 'late' } };
    let hasLeft = false;
    manager.controller(ConfigMap).reconcile(async (_, ctx) => {
      if (hasLeft) return;
      // This leaves a connection open for the write that follows.
      await ctx.create(ConfigMap, late, { dryRun: true });
      proxy.partition();
      await ctx.create(ConfigMap, late, { guard: () => (hasLeft = true) });
    });
    await admin.create(ConfigMap, { metadata: { namespace, name: 'first' } });
    await Promise.race([run(manager), until(() => hasLeft)]);
    // Under the same identity, it need not wait for the Lease to expire.
    const next = candidate(await user.connect(), lease, { identity: 'pod-0' });
    onTestFinished(next.stop);
    await next.term();
    proxy.heal();
    const arrived = () => proxy.requests.find(({ body, query }) => body.includes('"late"') && !query.dryRun)?.status;
    expect(await until(arrived)).toBe(403);
    expect((await admin.list(ConfigMap, { namespace })).items.map(({ metadata }) => metadata.name)).toEqual(['first']);
  });

  test("with sharding has an evicted replica's write refused, and names no term to another cluster", async () => {
    const namespace = await freshNamespace(admin);
    const sharding = { namespace, name: 'lock', fence: true, leaseDurationMs: 6000, retryPeriodMs: 200 };
    const operator = (kube, reconcile) => {
      const manager = new Manager(kube, { namespaces: [namespace], sharding, logger: recordingLogger() });
      manager.needs(ConfigMap, ['create']).controller(ConfigMap, { labelSelector: 'first' }).reconcile(reconcile);
      return manager;
    };
    const manifests = await operator(offlineClient(), () => {}).manifests({ ...WHERE, name: namespace, namespace });
    const user = await plane.deploy(manifests);
    const [proxy, far] = [await plane.proxy({ user }), await plane.proxy()];
    const create = (ctx, name, options) => ctx.create(ConfigMap, { metadata: { name } }, { owner: false, ...options });
    let hasLeft = false;
    // Its clock stands still, so it notices nothing and keeps the connection of its write open.
    const clock = new FakeClock();
    const kube = await proxy.connect({ clock });
    const old = operator(kube, async (_, ctx) => {
      if (hasLeft) return;
      await create(ctx.in('east'), 'far');
      // This leaves a connection open for the write that follows.
      await create(ctx, 'in-time');
      proxy.partition();
      await create(ctx, 'late', { guard: () => (hasLeft = true) });
    });
    old.addCluster('east', await far.connect());
    await admin.create(ConfigMap, { metadata: { namespace, name: 'first', labels: { first: '' } } });
    await Promise.race([run(old), until(() => hasLeft)]);
    const names = async () => (await admin.list(ConfigMap, { namespace })).items.map(({ metadata }) => metadata.name);
    void run(operator(await user.connect(), (_, ctx) => create(ctx, 'next')));
    await expect.poll(names).toContain('next');

    proxy.heal();
    expect(await until(() => proxy.requests.find(({ body }) => body.includes('"late"'))?.status)).toBe(403);
    expect(await names()).toEqual(['far', 'first', 'in-time', 'next']);
    expect(far.requests.filter(({ headers }) => TERM_HEADER in headers)).toEqual([]);
    await kube.close();
    await clock.advance(60_000);
  });

  test('under the manifests from before the fence fails its preflight, with all that it needs', async () => {
    const { user, namespace } = await deploy({ fence: false });
    const kube = await user.connect();
    const error = await run(fenced(kube, namespace)).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(PreflightError);
    expect(error.message).toContain('may not impersonate serviceaccounts');
    await applyYaml(error.manifest);
    // The authorizer learns of roles in order.
    await Promise.all([user.grant([]), user.grant([], { namespace })]);
    const manager = fenced(kube, namespace);
    await Promise.race([run(manager), until(() => manager.isLeader)]);
    expect(manager.isLeader).toBe(true);
  });

  test('is never ready without its policy', async () => {
    const { user, namespace } = await deploy({
      edit: (all) => all.filter(({ kind }) => !kind.startsWith('Validating')),
    });
    const manager = fenced(await user.connect(), namespace);
    let wasReady = false;
    manager.add(() => (wasReady = true), { group: 'replicas' });
    await expect(run(manager)).rejects.toThrow(FenceError);
    expect(wasReady).toBe(false);
  });

  test('gets its policy from the test kit, also for a Lease with the longest name', async () => {
    const leaderElection = { namespace: await freshNamespace(admin), name: 'a'.repeat(253), fence: true };
    const manager = new Manager(await plane.connect(), { leaderElection, logger: recordingLogger() });
    const running = await plane.run(manager);
    onTestFinished(() => running.stop());
    await expect.poll(() => manager.isLeader).toBe(true);
  });
});
