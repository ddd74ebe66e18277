import { ForbiddenError, Lease, NotFoundError, Pod, UsageError } from 'kinform';
import { Aggregator, PodProtector } from 'kinform/protect';
import { FakeClock, type ProxiedRequest } from 'kinform/testing';
import { describe, expect, it, type TestContext, vi } from 'vitest';
import { eventually, P, SILENT_WATCH, Site } from './rig.ts';

const isRenewal = ({ method, path }: ProxiedRequest) => method === 'PATCH' && path.includes('/leases/kinform-cell-');
const isStatusWrite = ({ method, path }: ProxiedRequest) => method === 'PUT' && path.endsWith('/status');
const isAboutPods = ({ path }: ProxiedRequest) => path.endsWith('/pods');
const statesOf = ({ caches }: Aggregator) => caches.map(({ freshness }) => freshness.state);
const electionIn = (site: Site) => ({ ...site.ref('aggregator'), leaseDurationMs: 600_000, retryPeriodMs: 100 });

/** Three pods and their protector, with one proxy as the core cluster and another as the worker. */
async function setUp(context: TestContext) {
  const site = await Site.open(context);
  const [core, worker] = await Promise.all([site.proxy(), site.proxy(), site.addReadyPods(3), site.protect(0)]);
  const options = {
    core: core.kube,
    worker: worker.kube,
    leaderElection: electionIn(site),
    liveness: { namespace: site.namespace, periodMs: 100 },
    backoff: { baseMs: 10, maxMs: 100 },
  };
  return { site, core: core.proxy, worker: worker.proxy, options };
}

async function lead(site: Site) {
  const leader = site.aggregator({ leaderElection: electionIn(site), liveness: false });
  await eventually(() => expect(leader.leading && leader.ready).toBe(true));
  return leader;
}

describe.concurrent('an aggregator with a core and a worker cluster', () => {
  it('sends each request to its own cluster', async (context) => {
    const { site, core, worker, options } = await setUp(context);
    await site.protect(0, { selector: { matchExpressions: [{ key: 'app', operator: 'in' }] } }, 'invalid');
    site.aggregator(options);
    await eventually(async () => {
      expect(await site.events()).toMatchObject([{ reportingComponent: 'kinform.dev/aggregator' }]);
      expect(core.requests.some(isRenewal)).toBe(true);
    });
    const resources = ({ requests }: typeof core) =>
      new Set(requests.map(({ path }) => /namespaces\/[^/]+\/([a-z]+)/.exec(path)?.[1] ?? path.split('/').at(-1)));
    expect(resources(core)).toEqual(new Set(['podprotectors', 'selfsubjectaccessreviews', 'leases', 'events']));
    expect(resources(worker)).toEqual(new Set(['pods', 'leases']));
    expect(core.requests.filter(({ path }) => path.endsWith('/leases/aggregator'))).toEqual([]);
  });

  it('takes the first counts from its first list of pods', async (context) => {
    const { site, worker, options } = await setUp(context);
    site.aggregator(options);
    await site.counted(3);
    // An informer's own lists name a version, or ask for one item to learn it.
    const isExtraList = ({ watch, query }: ProxiedRequest) => !watch && !query.resourceVersion && query.limit !== '1';
    expect(worker.requests.filter(isAboutPods).filter(isExtraList)).toEqual([]);
  });

  it('counts nothing while it waits for its first list of pods', async (context) => {
    const { site, core, worker, options } = await setUp(context);
    const leader = await lead(site);
    await site.counted(3);
    await leader.stop();
    const outage = worker.inject({ match: isAboutPods, respond: { status: 503 } });
    const recounts: unknown[] = [];
    site.aggregator({ ...options, observer: { onReconcile: (event) => recounts.push(event) } });
    await eventually(() => expect(outage.hits).toBeGreaterThan(4));
    expect([core.requests.filter(isStatusWrite), recounts]).toEqual([[], []]);
    outage.remove();
    await eventually(() => expect(recounts[0]).toMatchObject({ wrote: false }));
  });

  it('keeps the lead while the core is down, from its start or later, and counts when it is back', async (context) => {
    const { site, core, worker, options } = await setUp(context);
    const errors: unknown[] = [];
    const observer = { onReconcile: ({ error }: { error?: Error }) => error && errors.push(error) };
    let outage = core.inject({ respond: { status: 503 } });
    const aggregator = site.aggregator({ ...options, observer });
    await eventually(() => expect([aggregator.leading, outage.hits > 2]).toEqual([true, true]));
    // Pods that were listed now would be older than the protectors.
    expect([aggregator.ready, worker.requests.filter(isAboutPods)]).toEqual([false, []]);
    outage.remove();
    await site.counted(3);

    outage = core.inject({ respond: { status: 503 } });
    core.reset();
    await site.finish('web-0');
    await eventually(() => expect([statesOf(aggregator), errors.length > 0]).toEqual([['stale', 'synced'], true]));
    expect([aggregator.leading, aggregator.ready]).toEqual([true, false]);
    outage.remove();
    await site.counted(2);
    expect((await site.kube.get(Lease, site.ref('aggregator'))).spec?.leaseTransitions).toBe(0);
  });

  it('stands down while the worker is down, and begins a new term when it is back', async (context) => {
    const { site, worker, options } = await setUp(context);
    const leaderElection = { ...electionIn(site), leaseDurationMs: 5000, renewDeadlineMs: 4000 };
    const aggregator = site.aggregator({ ...options, leaderElection });
    await site.counted(3);
    const outage = worker.inject({ respond: { status: 503 } });
    worker.reset();
    await site.finish('web-0');
    await eventually(() => expect([aggregator.leading, aggregator.caches]).toEqual([false, []]));
    outage.remove();
    await site.counted(2);
  });

  it('counts from its own writes while the watch of protectors is stalled', async (context) => {
    const { site, core, options } = await setUp(context);
    core.inject(SILENT_WATCH);
    site.aggregator(options);
    await site.counted(3);
    await site.finish('web-0');
    await site.counted(2);
    await site.addReadyPods(1, {}, 'new');
    await site.counted(3);
    expect(core.requests.filter(({ status }) => status === 409)).toEqual([]);
  });

  it('does not speak for a protector while the outcome of its last write cannot be learnt', async (context) => {
    const { site, core, options } = await setUp(context);
    const failing = async () => {
      const { items } = await site.kube.list(Lease, {
        namespace: site.namespace,
        labelSelector: 'protect.kinform.dev/liveness',
      });
      return items.map(({ metadata }) => metadata.annotations?.['protect.kinform.dev/failing']);
    };
    site.aggregator(options);
    await eventually(async () => expect(await failing()).toEqual([undefined]));
    const match = ({ path, watch }: ProxiedRequest) => path.includes('/podprotectors') && !watch;
    const outage = core.inject({ match, respond: { status: 500 } });
    await site.finish('web-0');
    await eventually(async () => expect(await failing()).toEqual([`${site.namespace}/web`]));
    outage.remove();
    await site.counted(2);
    await eventually(async () => expect(await failing()).toEqual([undefined]));
  });
});

describe.concurrent('a standby aggregator', () => {
  it('holds no pods, and at a takeover counts the protectors that its cache lacked before it shows life', async (context) => {
    const { site, core, worker, options } = await setUp(context);
    await site.kube.delete(PodProtector, site.ref('web'));
    const leader = await lead(site);
    core.inject(SILENT_WATCH);
    const standby = site.aggregator(options);
    await eventually(() =>
      expect(standby.ready && core.requests.some(({ watch, query }) => watch && !query.sendInitialEvents)).toBe(true),
    );
    await site.protect(0);
    await site.counted(3);
    expect([standby.caches, worker.requests.filter(isAboutPods)]).toEqual([[], []]);

    // The standby's view of the core stays behind for a while after the takeover.
    const slow = core.inject({ match: ({ path }) => path.endsWith('/podprotectors'), respond: { status: 503 } });
    await leader.stop();
    await site.finish('web-0');
    await eventually(() => expect([standby.leading, slow.hits > 3]).toEqual([true, true]));
    expect([standby.ready, core.requests.filter(isRenewal), worker.requests.filter(isAboutPods)]).toEqual([
      false,
      [],
      [],
    ]);
    slow.remove();
    await eventually(() => expect(core.requests.some(isRenewal)).toBe(true));
    const stored = core.requests.slice(0, core.requests.findIndex(isRenewal)).filter(isStatusWrite);
    expect(stored.map(({ body }) => JSON.parse(body).status.summary.aggregatedAvailableReplicas)).toEqual([2]);
  });

  it('begins the wait for an unused reservation at the takeover', async (context) => {
    const { site, options } = await setUp(context);
    const leader = await lead(site);
    await site.counted(3);
    const bucket = {
      startTime: new Date().toISOString(),
      podUID: (await site.kube.get(Pod, site.ref('web-0'))).metadata.uid,
    };
    const patch = [{ op: 'add', path: '/status/cells/0/admissionHistory', value: { buckets: [bucket] } }] as const;
    await site.kube.patch(PodProtector, site.ref('web'), patch, { subresource: 'status' });
    const clock = new FakeClock();
    const standby = site.aggregator({ ...options, clock, defaults: { aggregationRateMillis: 0 } });
    await eventually(() => expect(standby.ready).toBe(true));
    await clock.advance(60_000);
    await leader.stop();
    await eventually(() => expect(standby.nextEventPool.size).toBe(1));
    await clock.advance(60_000);
    await site.finish('web-2');
    await site.counted(2, 1);
    await clock.advance(6001);
    await site.counted(2, 0);
  });

  it('rejects at a takeover if it has lost the right to list protectors', async (context) => {
    const site = await Site.open(context);
    const [{ user, kube }, leader] = await Promise.all([site.limited([]), lead(site)]);
    await user.grant([{ apiGroups: [P], resources: ['podprotectors/status'], verbs: ['update'] }]);
    const revoke = await user.grant([{ apiGroups: [P], resources: ['podprotectors'], verbs: ['list', 'watch'] }]);
    let lists = 0;
    kube.onRequest(({ method, code }) => method === 'GET' && code === 200 && lists++);
    const scope = { protectorNamespaces: [site.namespace], leaderElection: electionIn(site) };
    const standby = new Aggregator({ core: kube, worker: site.kube, ...scope });
    const running = standby.run().catch((error) => error);
    await eventually(() => expect(standby.ready && lists > 0).toBe(true));
    await revoke();
    await leader.stop();
    expect(await running).toBeInstanceOf(ForbiddenError);
  });
});

describe('an aggregator as a library', () => {
  it('adds no signal handler, opens no port and writes nothing to stderr, and can run again', async (context) => {
    const { site, options } = await setUp(context);
    // A manager that heeded this would refuse to start.
    vi.stubEnv('KINFORM_PROBES_PORT', 'none');
    const stderr = vi.spyOn(process.stderr, 'write');
    context.onTestFinished(() => stderr.mockRestore());
    const handlers = () => [process.listenerCount('SIGTERM'), process.listenerCount('SIGINT')];
    const before = handlers();
    const aggregator = new Aggregator({ ...options, protectorNamespaces: [site.namespace] });
    for (const available of [2, 1]) {
      await site.finish(`web-${available}`);
      const stop = new AbortController();
      const running = aggregator.run({ signal: stop.signal });
      await site.counted(available);
      await expect(aggregator.run()).rejects.toThrow('already running');
      expect(handlers()).toEqual(before);
      stop.abort();
      await running;
    }
    expect(stderr.mock.calls).toEqual([]);
  });

  it('refuses a bad election when it is made, rejects without the CRD, and ends with its core client', async (context) => {
    const { site, core, options } = await setUp(context);
    expect(() => new Aggregator({ ...options, leaderElection: { ...electionIn(site), retryPeriodMs: -1 } })).toThrow(
      UsageError,
    );
    const aggregator = new Aggregator({ ...options, protectorNamespaces: [site.namespace] });
    const missing = core.inject({ match: P, respond: { status: 404 } });
    await expect(aggregator.run()).rejects.toThrow(NotFoundError);
    missing.remove();
    const running = aggregator.run();
    await site.counted(3);
    await options.core.close();
    await running;
    expect((await site.kube.get(Lease, site.ref('aggregator'))).spec?.holderIdentity).toBeFalsy();
  });
});
