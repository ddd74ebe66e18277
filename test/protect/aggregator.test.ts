import { ForbiddenError, Namespace, Pod, UsageError } from 'kinform';
import { type AdmissionBucket, Aggregator, PodProtector } from 'kinform/protect';
import { FakeClock } from 'kinform/testing';
import { describe, expect, it } from 'vitest';
import { sharedPlane } from '../support/plane.ts';
import { eventually, SILENT_WATCH, Site } from './rig.ts';

/** Adds reservations as a webhook would. */
function reserve(site: Site, ...buckets: Partial<AdmissionBucket>[]) {
  const startTime = new Date().toISOString();
  const value = { buckets: buckets.map((bucket) => ({ startTime, ...bucket })) };
  const patch = [{ op: 'add', path: '/status/cells/0/admissionHistory', value }] as const;
  return site.kube.patch(PodProtector, site.ref('web'), patch, { subresource: 'status' });
}

const bucketsOf = async (site: Site) => (await site.protector()).status?.cells[0]?.admissionHistory?.buckets ?? [];
const uidOf = async (site: Site, name: string) => (await site.kube.get(Pod, site.ref(name))).metadata.uid;
const touch = (site: Site, name: string) =>
  site.kube.patch(Pod, site.ref(name), { metadata: { annotations: { touched: crypto.randomUUID() } } });

describe.concurrent('the aggregator', () => {
  it('counts each stage, writes only on a change, and follows a pod out of a selector', async (context) => {
    const site = await Site.open(context);
    await Promise.all([
      site.addReadyPods(3),
      site.addPod('pending', { inert: true, nodeName: undefined }),
      site.addPod('scheduled', { inert: true }),
      site.protect(1),
    ]);
    await site.remove('web-2');
    const writes: boolean[] = [];
    site.aggregator({ cellId: 'east', observer: { onReconcile: ({ wrote }) => writes.push(wrote) } });
    await site.counted(2);
    const counts = { totalReplicas: 4, scheduledReplicas: 3, runningReplicas: 2, readyReplicas: 2 };
    expect((await site.protector()).status?.cells).toMatchObject([{ cellID: 'east', aggregation: counts }]);
    await eventually(async () => {
      await touch(site, 'web-0');
      expect(writes.length).toBeGreaterThan(3);
    });
    expect(writes.filter(Boolean)).toHaveLength(1);
    await site.kube.patch(Pod, site.ref('web-0'), { metadata: { labels: { app: 'debug' } } });
    await site.counted(1);
  });

  it('counts a pod as available when minReadySeconds has passed, with no event', async (context) => {
    const site = await Site.open(context);
    const clock = new FakeClock();
    await Promise.all([site.addPod('web-0', { inert: true }), site.protect(1, { minReadySeconds: 3600 })]);
    await site.markReady('web-0', new Date(clock.now()));
    site.aggregator({ clock });
    await site.counted(0);
    await clock.advance(3_600_000);
    await site.counted(1);
  });

  it("gathers events for the protector's own rate, else for the default", async (context) => {
    const site = await Site.open(context);
    const clock = new FakeClock();
    await Promise.all([
      site.protect(1),
      site.protect(1, { admissionHistoryConfig: { aggregationRateMillis: 100 } }, 'quick'),
    ]);
    const woken: number[] = [];
    const observer = { onPodEvent: ({ matched }: { matched: number }) => woken.push(matched) };
    site.aggregator({ clock, observer, defaults: { aggregationRateMillis: 5000 } });
    await Promise.all([site.counted(0), site.counted(0, 0, 'quick')]);
    await site.addReadyPods(2);
    await eventually(() => expect(woken).toEqual([2, 2, 2, 2]));
    await clock.advance(2499);
    await site.counted(2, 0, 'quick');
    expect(await site.numbers()).toMatchObject({ available: 0 });
    await clock.advance(2501);
    await site.counted(2);
  });

  it('keeps to its selectors, and reports an invalid protector once without disturbing another', async (context) => {
    const site = await Site.open(context);
    await Promise.all([
      site.addReadyPods(2, { labels: { app: 'web', zone: 'a' } }),
      site.addReadyPods(1, { labels: { app: 'api', zone: 'a' } }, 'api'),
      site.addReadyPods(1, { labels: { app: 'web', zone: 'b' } }, 'far'),
      site.protect(1, { aggregationSelector: { matchExpressions: [{ key: 'app', operator: 'Exists' }] } }),
      site.protect(1, { selector: { matchExpressions: [{ key: 'app', operator: 'In' }] } }, 'invalid'),
      site.protect(1, {}, 'theirs'),
    ]);
    await site.kube.patch(PodProtector, site.ref('theirs'), { metadata: { labels: { shard: '2' } } });
    const invalid: string[] = [];
    const observer = { onInvalidProtector: ({ name }: { name: string }) => invalid.push(name) };
    site.aggregator({ podSelector: 'zone=a', protectorSelector: '!shard', observer });
    await site.counted(3);
    await site.kube.patch(PodProtector, site.ref('invalid'), { spec: { selector: { matchExpressions: null } } });
    await site.counted(3, 0, 'invalid');
    expect(invalid).toEqual(['invalid']);
    expect((await site.protector('theirs')).status).toBeUndefined();
  });

  it('releases unused and nameless reservations after the wait, and only with a read', async (context) => {
    const site = await Site.open(context);
    const clock = new FakeClock();
    const [{ proxy, kube }] = await Promise.all([site.proxy(), site.addReadyPods(2), site.protect(0)]);
    const errors: unknown[] = [];
    const observer = { onReconcile: ({ error }: { error?: Error }) => error && errors.push(error) };
    const options = { defaults: { aggregationRateMillis: 0 }, backoff: { baseMs: 1, maxMs: 1 } };
    const aggregator = site.aggregator({ worker: kube, clock, observer, ...options });
    await site.counted(2);
    await reserve(site, { podUID: await uidOf(site, 'web-0') }, { counter: 3 });
    await site.counted(2, 4);
    await clock.advance(60_000);
    expect(aggregator.nextEventPool).toEqual({ size: 1, latencyMs: 60_000 });
    const refusal = proxy.inject({ match: ({ watch }) => !watch, respond: { status: 403 } });
    await clock.advance(6001);
    await eventually(() => expect(errors).not.toEqual([]));
    expect(await bucketsOf(site)).toHaveLength(2);
    refusal.remove();
    await eventually(async () => {
      await clock.advance(100);
      expect(await bucketsOf(site)).toEqual([]);
    });
    expect(aggregator.nextEventPool.size).toBe(0);
  });

  it('counts from a read while the watch is stalled, and from the cache again once it has caught up', async (context) => {
    const site = await Site.open(context);
    const [{ proxy, kube }] = await Promise.all([site.proxy(), site.addReadyPods(3), site.protect(0)]);
    const stall = proxy.inject(SILENT_WATCH);
    site.aggregator({ worker: kube, requestDeadlineMs: 100 });
    await site.counted(3);
    await site.remove('web-0');
    await reserve(site, {});
    await site.counted(2);
    await site.protect(0, {}, 'later');
    await site.counted(2, 0, 'later');
    await site.remove('web-1');
    stall.remove();
    proxy.reset();
    await Promise.all([site.counted(1), site.counted(1, 0, 'later')]);
  });

  it('takes the first count of a new protector from the server, not from a stalled watch', async (context) => {
    const site = await Site.open(context);
    const [{ proxy, kube }] = await Promise.all([site.proxy(), site.addReadyPods(3), site.protect(0)]);
    proxy.inject(SILENT_WATCH);
    site.aggregator({ worker: kube });
    await site.counted(3);
    await site.remove('web-0');
    await site.protect(2, {}, 'later');
    await eventually(async () => expect((await site.numbers('later')).available).toBeDefined());
    expect(await site.numbers('later')).toEqual({ available: 2, reserved: 0 });
  });

  it('does not start, and neither does a webhook, without the right to write status', async (context) => {
    const site = await Site.open(context);
    const rules = [{ apiGroups: ['*'], resources: ['pods', 'podprotectors'], verbs: ['get', 'list', 'watch'] }];
    const core = await (await site.plane.addUser(site.namespace, { rules })).connect();
    const refusal = 'may not update podprotectors/status';
    await expect(new Aggregator({ core }).run()).rejects.toThrow(refusal);
    await expect(site.webhook({ core })).rejects.toThrow(refusal);
  });

  it('keeps the reservation of a pod that has only left the cell', async (context) => {
    const site = await Site.open(context);
    await Promise.all([site.addReadyPods(2, { labels: { app: 'web', zone: 'a' } }), site.protect(0)]);
    site.aggregator({ podSelector: 'zone=a' });
    await site.counted(2);
    await reserve(site, { podUID: await uidOf(site, 'web-0') }, { podUID: 'long-gone' });
    await site.kube.patch(Pod, site.ref('web-0'), { metadata: { labels: { zone: 'b' } } });
    await site.counted(1, 1);
  });

  it('relists from the server, past a stalled watch', async (context) => {
    const site = await Site.open(context);
    const [{ proxy, kube }] = await Promise.all([site.proxy(), site.addReadyPods(2), site.protect(0)]);
    proxy.inject(SILENT_WATCH);
    site.aggregator({ worker: kube, podRelistMs: 200, syncTime: 'clock' });
    await site.counted(2);
    await site.remove('web-0');
    await site.counted(1);
    await reserve(site, {});
    await eventually(async () => expect(await bucketsOf(site)).toEqual([]));
  });

  it.for([
    ['clock', 200, 1],
    ['observed', 409, 2],
  ] as const)(
    'under %s and a lagging watch, answers a second deletion with %i',
    async ([syncTime, code, left], context) => {
      const site = await Site.open(context);
      const [{ relay, kube }] = await Promise.all([site.lagging(), site.addReadyPods(3), site.protect(2)]);
      let drained = false;
      let recounted = false;
      const observer = { onPoolDrain: () => (drained = true), onReconcile: () => (recounted = drained) };
      const aggregator = site.aggregator({ worker: kube, syncTime, observer });
      await site.counted(3);
      relay.held = [];
      await touch(site, 'web-2');
      await eventually(() => expect(relay.held).not.toEqual([]));
      await site.register([await site.webhook()]);
      const unrelated = relay.held.splice(0);
      expect(await site.remove('web-0')).toBe(200);
      await eventually(() => expect(aggregator.nextEventPool.size).toBe(1));
      for (const send of unrelated) send();
      await eventually(() => expect(recounted).toBe(true));
      await site.counted(3, syncTime === 'clock' ? 0 : 1);
      await eventually(async () => expect(await site.remove('web-1')).toBe(code));
      expect(await site.live()).toHaveLength(left);
    },
  );

  it.for(['clock', 'status'] as const)(
    'under %s, settles a quiet cell by the update trigger',
    async (syncTime, context) => {
      const site = await Site.open(context);
      await site.kube.patch(Namespace, site.namespace, {
        metadata: { labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
      });
      await site.protect(0);
      site.aggregator({ syncTime, podSelector: 'zone=a', updateTrigger: { periodMs: 100, labels: { zone: 'a' } } });
      await site.counted(0);
      await reserve(site, { startTime: new Date(Date.now() + 1000).toISOString() });
      await eventually(async () => expect(await bucketsOf(site)).toEqual([]));
      const { spec } = await site.kube.get(Pod, site.ref('podseidon-update-trigger'));
      expect([spec?.schedulerName, spec?.nodeName]).toEqual(['do-not-schedule', undefined]);
    },
  );

  it("runs a user's algorithm on the fields that it selects, and holds no others", async (context) => {
    const site = await Site.open(context);
    await Promise.all([site.addReadyPods(1), site.protect(0)]);
    const seen: Pod[] = [];
    const timeOf = (pod: Pod) => (seen.push(pod) ? Date.parse(pod.metadata.annotations?.reached ?? '') : 0);
    site.aggregator({ syncTime: { select: ['metadata.annotations'], timeOf } });
    await site.counted(1);
    await reserve(site, { startTime: '2030-01-01T00:00:00Z' }, { startTime: '2032-01-01T00:00:00Z' });
    await site.counted(1, 2);
    await site.kube.patch(Pod, site.ref('web-0'), { metadata: { annotations: { reached: '2031-01-01T00:00:00Z' } } });
    await site.counted(1, 1);
    expect(seen[0]?.spec).toEqual({ nodeName: 'node-1' });
  });

  it('stands by, ready, until the leader stops', async (context) => {
    const site = await Site.open(context);
    const leaderElection = { ...site.ref('aggregator'), leaseDurationMs: 60_000, retryPeriodMs: 100 };
    await site.protect(0);
    const leader = site.aggregator({ leaderElection });
    await site.counted(0);
    const standby = site.aggregator({ leaderElection });
    await eventually(() => expect(standby.ready).toBe(true));
    expect([leader.leading, standby.leading]).toEqual([true, false]);
    await leader.stop();
    await site.addReadyPods(1);
    await site.counted(1);
    expect([leader.ready, leader.leading, standby.leading]).toEqual([false, false, true]);
  });

  it('ends when a client is closed, and rejects without its permissions', async (context) => {
    const site = await Site.open(context);
    const scope = { core: site.kube, protectorNamespaces: [site.namespace] };
    const worker = await site.connect();
    const aggregator = new Aggregator({ ...scope, worker });
    const running = aggregator.run();
    await eventually(() => expect(aggregator.ready).toBe(true));
    await worker.close();
    await running;
    const nobody = await (await site.plane.addUser(site.namespace)).connect();
    await expect(new Aggregator({ ...scope, worker: nobody }).run()).rejects.toThrow(ForbiddenError);
  });

  it.for([
    [{ cellID: 'a' }, 'no option "cellID"'],
    [{ cellId: 'a/b' }, 'a cell id has'],
    [{ syncTime: 'wall' }, 'syncTime is observed, clock, status'],
    [{ requestDeadlineMs: 0 }, 'requestDeadlineMs must be'],
    [{ rateJitter: { low: 1, high: 0.5 } }, 'rateJitter.high must be'],
    [{ liveness: { periodMs: 0 } }, 'liveness.periodMs must be'],
    [{ liveness: { period: 1000 } }, 'period'],
    [{ podSelector: 'zone=a', updateTrigger: {} }, 'would not be seen'],
  ] as const)('refuses %j', async ([options, message]) => {
    const core = await (await sharedPlane()).connect();
    const create = () => new Aggregator({ core, ...(options as object) });
    expect(create).toThrow(UsageError);
    expect(create).toThrow(message);
  });
});
