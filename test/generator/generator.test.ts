import { Deployment, EventsV1Event, ForbiddenError, type Kube, Lease, ReplicaSet, StatefulSet } from 'kinform';
import {
  deployments,
  type GeneratorOptions,
  PodProtector,
  ProtectorGenerator,
  statefulSets,
  type WorkloadKind,
} from 'kinform/protect';
import { type ControlPlaneHandle, FakeClock } from 'kinform/testing';
import { beforeAll, describe, it, type TestContext } from 'vitest';
import { recordingLogger } from '../protect/rig.ts';
import { freshNamespace, sharedPlane, uniqueName } from '../support/plane.ts';
import { FINALIZER, find, OUR_CRD, P, PODSEIDON_RULES, READ, workloadDraft } from './support.ts';

/** What the first released chart lets its generator do, apart from its election. */
const RELEASED_RULES = [
  { apiGroups: ['apps'], resources: ['deployments', 'statefulsets'], verbs: [...READ, 'patch'] },
  { apiGroups: [P], resources: ['podprotectors'], verbs: [...READ, 'create', 'patch', 'delete'] },
  { apiGroups: [P], resources: ['podprotectors/status'], verbs: ['update'] },
  { apiGroups: ['events.k8s.io'], resources: ['events'], verbs: ['create'] },
];

let plane: ControlPlaneHandle;
let kube: Kube;

beforeAll(async () => {
  plane = await sharedPlane();
  kube = await plane.connect();
  await plane.installCrd(OUR_CRD);
});

/** A namespace of its own, and helpers for the Deployment `web` in it. */
async function scene({ expect, onTestFinished }: TestContext) {
  const namespace = await freshNamespace(kube);
  const [web, ppr] = [`${namespace}/web`, `${namespace}/deployment-web`];
  const reconciles: { actions: readonly string[]; error?: Error }[] = [];
  const start = (options: Partial<GeneratorOptions> = {}) => {
    const stopper = new AbortController();
    const generator = new ProtectorGenerator({
      core: kube,
      namespaces: [namespace],
      selector: 'protect=true',
      observer: { onReconcile: (event) => reconciles.push(event) },
      ...options,
    });
    const running = generator.run({ signal: stopper.signal });
    const stop = () => {
      stopper.abort();
      return running;
    };
    onTestFinished(stop);
    return { generator, stop };
  };
  // Paused, so that the controller manager makes no pods.
  const deploy = (spec = {}, labels = { protect: 'true' }) =>
    kube.create(Deployment, workloadDraft(namespace, 'web', labels, { replicas: 8, paused: true, ...spec }));
  const protector = () => find(kube, PodProtector, ppr);
  const minimum = async () => (await protector())?.spec.minAvailable;
  const protect = async (options?: Partial<GeneratorOptions>) => {
    const started = start(options);
    await deploy();
    await expect.poll(minimum).toBe(6);
    return started;
  };
  const warnings = async () => {
    const { items } = await kube.list(EventsV1Event, { namespace, fieldSelector: `reportingController=${FINALIZER}` });
    return items.map(({ reason, regarding }) => `${reason} ${regarding?.kind}`);
  };
  return { expect, namespace, web, ppr, reconciles, start, deploy, protector, minimum, protect, warnings };
}

describe.concurrent('the generator', () => {
  it('gives a selected Deployment the protector of the contract, and follows it', async (context) => {
    const { expect, web, start, deploy, protector, minimum, reconciles } = await scene(context);
    start();
    const { metadata } = await deploy({ minReadySeconds: 7 });
    await expect.poll(minimum).toBe(6);
    const made = await protector();
    expect(made?.spec).toEqual({ minAvailable: 6, minReadySeconds: 7, selector: { matchLabels: { app: 'web' } } });
    expect(made?.metadata).toMatchObject({
      finalizers: [FINALIZER],
      ownerReferences: [
        { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web', uid: metadata.uid, controller: true },
      ],
      labels: {
        [`${P}/source-name`]: 'web',
        [`${P}/source-group`]: 'apps',
        [`${P}/source-kind`]: 'Deployment',
        [`${P}/source-resource`]: 'deployments',
      },
    });
    expect((await kube.get(Deployment, web)).metadata.finalizers).toEqual([FINALIZER]);

    await kube.patch(Deployment, web, { spec: { replicas: 10, strategy: { rollingUpdate: { maxUnavailable: 1 } } } });
    await expect.poll(() => reconciles.flatMap(({ actions }) => actions)).toEqual(['hold-workload', 'create', 'sync']);
    expect(await minimum()).toBe(9);
  });

  it('protects a StatefulSet and a Deployment of one name apart', async (context) => {
    const { expect, namespace, protect, minimum } = await scene(context);
    await protect();
    const set = await kube.create(StatefulSet, workloadDraft(namespace, 'web', { protect: 'true' }, { replicas: 3 }));
    const own = () => find(kube, PodProtector, `${namespace}/statefulset-web`);
    await expect.poll(own).toMatchObject({ spec: { minAvailable: 2 } });
    await kube.delete(StatefulSet, set);
    await expect.poll(() => find(kube, StatefulSet, `${namespace}/web`)).toBeUndefined();
    expect([await own(), await minimum()]).toEqual([undefined, 6]);
  });

  it("protects a user's own kind, under the longest name", async (context) => {
    const { expect, namespace, start } = await scene(context);
    const replicaSets: WorkloadKind<ReplicaSet> = {
      resource: ReplicaSet,
      select: ['spec.selector'],
      describe: ({ spec }) => ({ replicas: 5, maxUnavailable: 2, minReadySeconds: 0, selector: spec?.selector }),
    };
    start({ kinds: [replicaSets] });
    const draft = workloadDraft(namespace, 'web', { protect: 'true' }, { replicas: 0 });
    const set = await kube.create(ReplicaSet, { ...draft, metadata: { ...draft.metadata, name: 'w'.repeat(253) } });
    const minimums = async () => (await kube.list(PodProtector, { namespace })).items.map((p) => p.spec.minAvailable);
    await expect.poll(minimums).toEqual([3]);
    await kube.delete(ReplicaSet, set);
    await expect.poll(minimums).toEqual([]);
  });

  it("undoes edits to what it generates, and keeps the user's settings", async (context) => {
    const { expect, ppr, protect, protector, minimum } = await scene(context);
    await protect();
    const own = { admissionHistoryConfig: { maxConcurrentLag: 3 }, aggregationSelector: { matchLabels: { a: 'b' } } };
    await kube.patch(PodProtector, ppr, {
      metadata: { labels: { team: 'shop', [`${P}/source-kind`]: null }, ownerReferences: null },
      spec: { minAvailable: 0, selector: { matchLabels: { nothing: 'matches' } }, ...own },
    });
    await expect.poll(minimum).toBe(6);
    const { spec, metadata } = (await protector()) as PodProtector;
    expect(spec).toEqual({ minAvailable: 6, minReadySeconds: 0, selector: { matchLabels: { app: 'web' } }, ...own });
    expect(metadata.labels).toMatchObject({ team: 'shop', [`${P}/source-kind`]: 'Deployment' });
    expect(metadata.ownerReferences).toHaveLength(1);
  });

  it('keeps a deleted protector up to date, and replaces one that is forced out', async (context) => {
    const { expect, web, ppr, protect, protector, minimum } = await scene(context);
    await protect();
    const deleted = await kube.delete(PodProtector, ppr);
    await kube.patch(Deployment, web, { spec: { replicas: 4 } });
    await expect.poll(minimum).toBe(3);
    expect((await protector())?.metadata.uid).toBe(deleted?.metadata.uid);
    await kube.patch(PodProtector, ppr, { metadata: { finalizers: null } });
    await expect.poll(minimum).toBe(3);
    expect((await protector())?.metadata.deletionTimestamp).toBeUndefined();
  });

  it("releases a deselected workload, and leaves another's finalizer", async (context) => {
    const { expect, web, protect, protector } = await scene(context);
    await protect();
    await kube.patch(Deployment, web, { metadata: { labels: null, finalizers: [FINALIZER, 'example.com/other'] } });
    await expect.poll(async () => (await kube.get(Deployment, web)).metadata.finalizers).toEqual(['example.com/other']);
    expect(await protector()).toBeUndefined();
  });

  it.for(['Background', 'Foreground', 'Orphan'] as const)(
    'finishes a %s deletion that was made while it was down',
    async (propagationPolicy, context) => {
      const { expect, web, start, protect, protector } = await scene(context);
      await (await protect()).stop();
      await kube.delete(Deployment, web, { propagationPolicy });
      expect(await protector()).toBeDefined();
      start();
      await expect.poll(() => find(kube, Deployment, web)).toBeUndefined();
      expect(await protector()).toBeUndefined();
    },
  );

  it('keeps the protector of a workload that vanishes, for the next of its name', async (context) => {
    const { expect, web, start, deploy, protect, protector, minimum, warnings } = await scene(context);
    await (await protect()).stop();
    const uid = (await protector())?.metadata.uid;
    await kube.patch(Deployment, web, { metadata: { finalizers: null } });
    await kube.delete(Deployment, web);
    start();
    await expect.poll(warnings).toEqual(['WorkloadVanished PodProtector']);
    const next = await deploy({ replicas: 4 });
    await expect.poll(minimum).toBe(3);
    expect((await protector())?.metadata).toMatchObject({ uid, ownerReferences: [{ uid: next.metadata.uid }] });
  });

  it('holds a deleted workload until it is scaled to zero, under protectNonZero', async (context) => {
    const { expect, web, protect, protector, minimum } = await scene(context);
    await protect({ protectNonZero: true });
    await kube.delete(Deployment, web);
    await kube.patch(Deployment, web, { spec: { replicas: 4 } });
    await expect.poll(minimum).toBe(3);
    await kube.patch(Deployment, web, { spec: { replicas: 0 } });
    await expect.poll(() => find(kube, Deployment, web)).toBeUndefined();
    expect(await protector()).toBeUndefined();
  });

  it('leaves a hand-made protector alone, and warns of it and of Recreate', async (context) => {
    const { expect, namespace, ppr, start, deploy, minimum, warnings } = await scene(context);
    const spec = { minAvailable: 1, minReadySeconds: 0, selector: {} };
    await kube.create(PodProtector, { metadata: { namespace, name: 'deployment-web' }, spec });
    start();
    await deploy({ strategy: { type: 'Recreate' } });
    await expect.poll(warnings).toEqual(['ProtectorNameTaken Deployment']);
    expect(await minimum()).toBe(1);
    await kube.delete(PodProtector, ppr);
    await expect.poll(warnings).toContain('ProtectionConflict Deployment');
    expect(await minimum()).toBe(6);
  });

  it('warns that no drain can finish with maxUnavailable 0', async (context) => {
    const { expect, namespace, start, deploy, minimum, warnings } = await scene(context);
    start();
    await deploy({ strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } } });
    await expect.poll(warnings).toEqual(['ProtectionConflict Deployment']);
    const { items } = await kube.list(EventsV1Event, { namespace, fieldSelector: 'reason=ProtectionConflict' });
    expect([items[0]?.note, await minimum()]).toEqual([expect.stringContaining('no drain can finish'), 8]);
  });

  it("protects Deployments under Podseidon's rights, which allow no patch, with one warning", async (context) => {
    const { expect, namespace, web, ppr, protect, protector, minimum } = await scene(context);
    const { logger, complaints } = recordingLogger();
    const core = await (await plane.addUser(uniqueName(), { rules: PODSEIDON_RULES })).connect({ logger });
    const { generator } = await protect({ core, leaderElection: { namespace, name: 'generator' } });
    expect([generator.ready, generator.leading]).toEqual([true, true]);
    await kube.patch(Deployment, web, { spec: { replicas: 4 } });
    await expect.poll(minimum).toBe(3);

    const summary = { totalReplicas: 0, aggregatedAvailableReplicas: 0, estimatedAvailableReplicas: 0 };
    const cells = [{ cellID: 'a' }, { cellID: 'b' }];
    await kube.patch(PodProtector, ppr, { status: { cells, summary } }, { subresource: 'status' });
    await kube.patch(PodProtector, ppr, { metadata: { annotations: { [`${P}/remove-cell-once`]: 'a', k: 'v' } } });
    await expect.poll(async () => (await protector())?.metadata.annotations).toEqual({ k: 'v' });
    expect((await protector())?.status?.cells).toMatchObject([{ cellID: 'b' }]);

    await kube.delete(Deployment, web);
    await expect.poll(() => find(kube, Deployment, web)).toBeUndefined();
    expect(await protector()).toBeUndefined();
    expect(complaints().map(({ message }) => message)).toEqual([expect.stringContaining('only Deployments')]);
  });

  it('protects, warns and releases under the first released Role, which allows no update', async (context) => {
    const { expect, web, protect, protector, minimum, warnings } = await scene(context);
    const { logger, complaints } = recordingLogger();
    await protect({ core: await (await plane.addUser(uniqueName(), { rules: RELEASED_RULES })).connect({ logger }) });
    await kube.patch(Deployment, web, { spec: { strategy: { rollingUpdate: { maxUnavailable: 0 } } } });
    await expect.poll(warnings).toEqual(['ProtectionConflict Deployment']);
    expect(await minimum()).toBe(8);
    await kube.delete(Deployment, web);
    await expect.poll(() => find(kube, Deployment, web)).toBeUndefined();
    expect(await protector()).toBeUndefined();
    expect(complaints()).toMatchObject([{ reason: 'ProtectionConflict' }]);
  });

  it("refuses to start under Podseidon's rights if StatefulSets were asked for", async ({ expect }) => {
    const core = await (await plane.addUser(uniqueName(), { rules: PODSEIDON_RULES })).connect();
    const generator = new ProtectorGenerator({ core, namespaces: [uniqueName()], kinds: [deployments, statefulSets] });
    await expect(generator.run()).rejects.toThrow(/statefulsets/);
  });

  it("drops the named cells once, and keeps the others' counts and reservations", async (context) => {
    const { expect, ppr, protect, protector } = await scene(context);
    await protect();
    const cells = ['a', 'b', 'c'].map((cellID) => ({
      cellID,
      aggregation: { totalReplicas: 4, availableReplicas: 3 },
      admissionHistory: { buckets: [{ startTime: '2025-01-01T00:00:00.000000Z', podUID: cellID }] },
    }));
    const summary = { totalReplicas: 12, aggregatedAvailableReplicas: 9, estimatedAvailableReplicas: 6 };
    await kube.patch(PodProtector, ppr, { status: { cells, summary } }, { subresource: 'status' });
    await kube.patch(PodProtector, ppr, { metadata: { annotations: { [`${P}/remove-cell-once`]: 'a, c,x', k: 'v' } } });
    await expect.poll(async () => (await protector())?.metadata.annotations).toEqual({ k: 'v' });
    expect((await protector())?.status).toMatchObject({
      cells: [cells[1]],
      summary: { totalReplicas: 4, aggregatedAvailableReplicas: 3, estimatedAvailableReplicas: 2 },
    });
  });

  it('strands no protector when its watch of protectors is stalled', async (context) => {
    const { expect, web, start, deploy, protector, minimum } = await scene(context);
    const proxy = await plane.proxy();
    const stall = proxy.inject({
      match: ({ path, watch, query }) => watch && path.endsWith('/podprotectors') && !query.sendInitialEvents,
      respond: { status: 200, body: '', keepOpen: true },
    });
    start({ core: await proxy.connect() });
    await deploy();
    await expect.poll(minimum).toBe(6);
    await kube.delete(Deployment, web);
    await expect.poll(() => find(kube, Deployment, web)).toBeUndefined();
    expect([await protector(), stall.hits > 0]).toEqual([undefined, true]);
  });

  it('holds the workload for as long as its protector cannot be deleted', async (context) => {
    const { expect, web, protect, protector, reconciles } = await scene(context);
    const proxy = await plane.proxy();
    await protect({ core: await proxy.connect(), backoff: { baseMs: 20, maxMs: 50 } });
    const refusal = proxy.inject({ match: ({ method }) => method === 'DELETE', respond: { status: 403 } });
    await kube.delete(Deployment, web);
    await expect.poll(() => reconciles.filter(({ error }) => error).length).toBeGreaterThan(1);
    expect((await kube.get(Deployment, web)).metadata.finalizers).toEqual([FINALIZER]);
    refusal.remove();
    await expect.poll(() => find(kube, Deployment, web)).toBeUndefined();
    expect(await protector()).toBeUndefined();
  });

  it('works only as the leader, and hands over when it stops', async (context) => {
    const { expect, namespace, web, start, protect, minimum } = await scene(context);
    const leaderElection = { namespace, name: 'generator', retryPeriodMs: 100 };
    const first = await protect({ leaderElection: { ...leaderElection, identity: 'first' } });
    const standby = start({ leaderElection: { ...leaderElection, identity: 'second' } }).generator;
    await expect.poll(() => standby.ready).toBe(true);
    expect([first.generator.leading, standby.leading]).toEqual([true, false]);
    await first.stop();
    await kube.patch(Deployment, web, { spec: { replicas: 4 } });
    await expect.poll(minimum).toBe(3);
    expect((await kube.get(Lease, `${namespace}/generator`)).spec?.holderIdentity).toBe('second');
    expect([first.generator.ready, standby.leading]).toEqual([false, true]);
  });

  it('ends when its client is closed', async ({ expect }) => {
    const core = await plane.connect();
    const generator = new ProtectorGenerator({ core, namespaces: [uniqueName()] });
    const running = generator.run();
    await expect.poll(() => generator.leading).toBe(true);
    await core.close();
    await expect(running).resolves.toBeUndefined();
  });

  it('waits out a core cluster that is away at the start, however long', async ({ expect, onTestFinished }) => {
    const [clock, proxy] = [new FakeClock(), await plane.proxy()];
    onTestFinished(() => proxy.stop());
    const outage = proxy.inject({ respond: { status: 503 } });
    const core = await proxy.connect({ clock });
    const generator = new ProtectorGenerator({ core, namespaces: [uniqueName()] });
    const running = generator.run().catch((error) => error);
    await clock.advance(3_600_000);
    outage.remove();
    await expect.poll(() => Promise.race([running, generator.leading])).toBe(true);
    await core.close();
  });

  it('logs an observer that rejects', async (context) => {
    const { expect, protect } = await scene(context);
    const errors: string[] = [];
    const logger = { ...kube.logger, error: (_: object, message: string) => void errors.push(message) };
    await protect({ logger, observer: { onReconcile: () => Promise.reject(new Error('broken')) } });
    await expect.poll(() => errors).toContain('an observer failed');
  });

  it('refuses a misspelt option, which would select every workload', ({ expect }) => {
    const options = { core: kube, labelSelector: 'protect=true' };
    expect(() => new ProtectorGenerator(options)).toThrow('no option "labelSelector"');
  });

  it('refuses to start without its permissions', async ({ expect }) => {
    const core = await (await plane.addUser(uniqueName())).connect();
    await expect(new ProtectorGenerator({ core }).run()).rejects.toThrow(ForbiddenError);
  });
});
