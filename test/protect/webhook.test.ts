import { Node, Pod, ReplicaSet } from 'kinform';
import { PodProtector, type WebhookOptions } from 'kinform/protect';
import { describe, expect, it, type TestContext } from 'vitest';
import { Spawned } from '../support/process.ts';
import { ask, deletionReview } from './reviews.ts';
import { codeOf, eventually, P, SILENT_WATCH, Site, tally } from './rig.ts';

const isWrite = ({ method }: { method: string }) => method === 'PUT';

/** Counted pods and a registered webhook. The aggregator has stopped, so reservations stay to be seen. */
async function setUp(context: TestContext, pods: number, minimum: number, options?: Partial<WebhookOptions>) {
  const site = await Site.open(context);
  const [{ proxy, kube }] = await Promise.all([site.proxy(), site.addReadyPods(pods), site.protect(minimum)]);
  const aggregator = site.aggregator();
  await site.counted(pods);
  await aggregator.stop();
  const port = await site.webhook({ core: kube, ...options });
  await site.register([port]);
  return { site, port, proxy };
}

describe.concurrent('the webhook', () => {
  it('denies with the protector, its numbers and when to retry', async (context) => {
    const { site } = await setUp(context, 3, 2);
    const { kube, namespace } = site;
    expect(await site.remove('web-0')).toBe(200);
    await expect(kube.delete(Pod, site.ref('web-1'))).rejects.toMatchObject({
      code: 409,
      retryAfterMs: 1000,
      message: expect.stringContaining(
        `PodProtector ${namespace}/web has its spare pods reserved (3 available, 1 reserved for deletion, minAvailable 2)`,
      ),
    });
    expect(await codeOf(kube.evict(site.ref('web-1')))).toBe(429);
    site.aggregator();
    await site.counted(2);
    await eventually(async () => expect(await site.remove('web-1')).toBe(429));
  });

  it('guards evictions, forced grace periods and the deletion of a collection', async (context) => {
    const { site } = await setUp(context, 6, 3);
    const { kube, namespace } = site;
    await kube.evict(site.ref('web-0'));
    await kube.delete(Pod, site.ref('web-1'), { gracePeriodSeconds: 0 });
    await expect(kube.deleteCollection(Pod, { namespace })).rejects.toThrow(/PodProtector/);
    expect(await site.live()).toHaveLength(3);
    expect(await site.numbers()).toEqual({ available: 6, reserved: 3 });
  });

  it('keeps the minimum when a ReplicaSet is deleted by mistake', async (context) => {
    const site = await Site.open(context);
    const labels = { app: 'web' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'example.invalid/app' }] } };
    const spec = { replicas: 5, selector: { matchLabels: labels }, template };
    const [owner] = await Promise.all([
      site.kube.create(ReplicaSet, { metadata: site.ref('web'), spec }),
      site.protect(3),
    ]);
    const statuses: string[] = [];
    site.aggregator();
    await site.counted(5);
    await site.register([await site.webhook({ observer: { onReview: ({ status }) => statuses.push(status) } })]);
    await site.kube.delete(ReplicaSet, owner);
    await site.counted(3);
    await eventually(() => expect(tally(statuses).Rejected).toBeGreaterThan(2));
    expect(await site.live()).toHaveLength(3);
  });

  it('keeps kubectl drain trying until a pod can be spared', async (context) => {
    const site = await Site.open(context);
    const { kube, plane, namespace: node } = site;
    await Promise.all([kube.create(Node, { metadata: { name: node } }), site.protect(1)]);
    context.onTestFinished(async () => void (await kube.delete(Node, node)));
    await site.addPod('web-0', { nodeName: node });
    site.aggregator();
    await site.counted(1);
    let denials = 0;
    await site.register([
      await site.webhook({ observer: { onReview: ({ allowed }) => (denials += Number(!allowed)) } }),
    ]);
    const args = ['drain', node, '--force', `--cache-dir=${plane.dir}/kubectl`];
    const drain = new Spawned(plane.binaries.kubectl as string, args, { kubeconfig: plane.kubeconfig });
    await eventually(() => expect(denials).toBeGreaterThan(1));
    await site.addPod('web-1');
    expect(await drain.exited).toMatchObject({ code: 0 });
    expect(await site.live()).toEqual(['web-1']);
  });

  it('spends no quota on any kind of dry run, and still gives the true answer', async (context) => {
    const { site, proxy } = await setUp(context, 3, 2);
    const { kube, namespace } = site;
    const ref = site.ref('web-0');
    const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: ref };
    const dryRuns = () =>
      Promise.all(
        [
          kube.delete(Pod, ref, { dryRun: true }),
          kube.deleteCollection(Pod, { namespace, dryRun: true }),
          kube.evict(ref, { dryRun: true }),
          kube.subresource(Pod, ref, 'eviction', { body: eviction, query: { dryRun: 'All' } }),
        ].map(codeOf),
      );
    expect(await dryRuns()).toEqual([200, 200, 200, 200]);
    expect(proxy.requests.filter(isWrite)).toEqual([]);
    expect(await site.remove('web-1')).toBe(200);
    expect(await dryRuns()).toEqual([409, 409, 429, 429]);
  });

  it('lets go of pods that are unmatched, unready, terminating or absent', async (context) => {
    const { site, proxy } = await setUp(context, 2, 1);
    await Promise.all([site.addReadyPods(1, { labels: {} }, 'other'), site.addPod('unready', { inert: true })]);
    await site.remove('web-0');
    expect(await Promise.all(['other-0', 'unready'].map((name) => site.remove(name)))).toEqual([200, 200]);
    expect(await codeOf(site.kube.evict(site.ref('web-0')))).toBe(200);
    expect(await codeOf(site.kube.evict(site.ref('absent')))).toBe(404);
    expect(await codeOf(site.kube.evict(site.ref('web-1'), { preconditions: { uid: 'earlier' } }))).toBe(409);
    expect(proxy.requests.filter(isWrite)).toHaveLength(1);
  });

  it('takes the health criterion from the Eviction, else from the pod', async (context) => {
    const { site, port } = await setUp(context, 1, 1);
    const annotations = (value: string) => ({ annotations: { [`${P}/health-criterion`]: value } });
    await site.addPod('starting', { inert: true, ...annotations('Scheduled') });
    const evict = (metadata: object) => {
      const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: 'starting', ...metadata } };
      return site.kube.subresource(Pod, site.ref('starting'), 'eviction', { body });
    };
    await expect(evict({})).rejects.toThrow('1 scheduled');
    expect(await site.remove('starting')).toBe(429);
    const misspelt = await ask(site, port, deletionReview(site.namespace, 'x', annotations('Redy')));
    expect(misspelt).toMatchObject({ allowed: false, warnings: [expect.stringContaining('using Available')] });
    await evict(annotations('ready '));
  });

  it('accounts for a forced deletion, and allows it', async (context) => {
    const { site, port } = await setUp(context, 2, 2);
    const denied = await ask(site, port, deletionReview(site.namespace, 'x'));
    expect(denied.auditAnnotations).toEqual({ 'reject-by-podprotector': 'web' });
    await site.kube.patch(Pod, site.ref('web-0'), { metadata: { annotations: { [`${P}/force-delete`]: '' } } });
    expect(await site.remove('web-0')).toBe(200);
    expect(await site.numbers()).toEqual({ available: 2, reserved: 1 });
  });

  it('in dry-run mode, says what it would have denied', async (context) => {
    const { site, port } = await setUp(context, 1, 1, { dryRun: true });
    expect(await ask(site, port, deletionReview(site.namespace, 'x'))).toEqual({
      uid: 'review-x',
      allowed: true,
      warnings: [expect.stringMatching(/^not enforced: PodProtector/)],
      auditAnnotations: { 'reject-by-podprotector': 'web', 'dry-run': '1' },
    });
    expect(await site.numbers()).toEqual({ available: 1, reserved: 1 });
  });

  it('holds a deleted protector while it has a finalizer, whatever an invalid one beside it does', async (context) => {
    const { site } = await setUp(context, 1, 1);
    await site.protect(9, { selector: { matchExpressions: [{ key: 'app', operator: 'Near' }] } }, 'invalid');
    await site.kube.patch(PodProtector, site.ref('web'), { metadata: { finalizers: ['example.com/hold'] } });
    await site.kube.delete(PodProtector, site.ref('web'));
    await site.register([await site.webhook()]);
    expect(await site.remove('web-0')).toBe(429);
    await site.kube.patch(PodProtector, site.ref('web'), { metadata: { finalizers: [] } });
    await eventually(async () => expect(await site.remove('web-0')).toBe(200));
  });

  it('leaves no reservation in one protector when another denies', async (context) => {
    const site = await Site.open(context);
    await Promise.all([site.addReadyPods(3), site.protect(0, {}, 'a'), site.protect(2, {}, 'b')]);
    const aggregator = site.aggregator();
    await Promise.all([site.counted(3, 0, 'a'), site.counted(3, 0, 'b')]);
    await aggregator.stop();
    const { proxy, kube } = await site.proxy();
    // This replica never hears of the other's reservation, so it finds the denial only after it has written.
    proxy.inject(SILENT_WATCH);
    const [fresh, behind] = await Promise.all([site.webhook(), site.webhook({ core: kube })]);
    const review = (port: number, name: string) => ask(site, port, deletionReview(site.namespace, name));
    expect(await review(fresh, 'x')).toMatchObject({ allowed: true });
    const before = await site.protector('a');
    expect(await review(fresh, 'y')).toMatchObject({ allowed: false });
    expect(await site.protector('a')).toEqual(before);
    expect(await review(behind, 'y')).toMatchObject({ auditAnnotations: { 'reject-by-podprotector': 'b' } });
    const after = await site.protector('a');
    expect(after.metadata.resourceVersion).not.toBe(before.metadata.resourceVersion);
    expect(after.status).toEqual(before.status);
  });
});

describe.concurrent('the webhook, when a cluster fails it', () => {
  it('denies until its cache is synced, even a pod that seems to match nothing', async (context) => {
    const site = await Site.open(context);
    const [{ proxy, kube }] = await Promise.all([site.proxy(), site.addReadyPods(1)]);
    proxy.partition();
    const webhook = await site.newWebhook({ core: kube });
    const started = webhook.start();
    await eventually(() => expect(webhook.ports.https).toBeDefined());
    await site.register([webhook.ports.https as number]);
    expect([webhook.ready, await site.remove('web-0')]).toEqual([false, 503]);
    expect(await codeOf(site.kube.evict(site.ref('web-0')))).toBe(429);
    proxy.heal();
    await started;
    expect([webhook.ready, await site.remove('web-0')]).toEqual([true, 200]);
  });

  it('denies while cut off from the core, but for a forced deletion, and recovers', async (context) => {
    const { site, proxy } = await setUp(context, 3, 0);
    await site.kube.patch(Pod, site.ref('web-1'), { metadata: { annotations: { [`${P}/force-delete`]: 'yes' } } });
    const outage = proxy.inject({ respond: { status: 502, body: '<html>' } });
    await expect(site.kube.delete(Pod, site.ref('web-0'))).rejects.toMatchObject({ code: 503, retryAfterMs: 1000 });
    proxy.reset();
    await eventually(() => expect(site.kube.delete(Pod, site.ref('web-0'))).rejects.toThrow('protectors is stale'));
    expect(await site.remove('web-1')).toBe(200);
    outage.remove();
    await eventually(async () => expect(await site.remove('web-0')).toBe(200));
  });

  it('allows an unmatched pod on its last view while cut off from the core, and stays ready', async (context) => {
    const site = await Site.open(context);
    const [{ proxy, kube }] = await Promise.all([
      site.proxy(),
      site.addReadyPods(1),
      site.addReadyPods(2, { labels: { app: 'other' } }, 'other'),
      site.protect(0),
    ]);
    site.aggregator();
    await site.counted(1);
    const webhook = await site.newWebhook({ core: kube, silentAfterMs: 60_000 });
    await webhook.start();
    await site.register([webhook.ports.https as number]);
    proxy.inject({ respond: { status: 502 } });
    proxy.reset();
    await eventually(() => expect(webhook.caches.map(({ freshness }) => freshness.state)).toEqual(['stale', 'stale']));
    expect([await site.remove('other-0'), await codeOf(site.kube.evict(site.ref('other-1')))]).toEqual([200, 200]);
    await expect(site.kube.delete(Pod, site.ref('web-0'), { retry: false })).rejects.toThrow('protectors is stale');
    expect(webhook.ready).toBe(true);
  });

  it("does not take a proxy's 404 for the end of a protector or a pod", async (context) => {
    const site = await Site.open(context);
    const [{ proxy, kube }] = await Promise.all([site.proxy(), site.addReadyPods(1), site.protect(0)]);
    site.aggregator();
    await site.counted(1);
    await site.register([await site.webhook({ core: kube, workers: kube })]);
    proxy.inject({ match: ({ watch }) => !watch, respond: { status: 404, body: 'no route' } });
    expect([await site.remove('web-0'), await codeOf(site.kube.evict(site.ref('web-0')))]).toEqual([503, 429]);
  });

  it("denies before the caller's timeout, and takes back a reservation that was stored too late", async (context) => {
    const site = await Site.open(context);
    const [{ relay, kube }] = await Promise.all([site.lagging(), site.addReadyPods(2), site.protect(1)]);
    site.aggregator();
    await site.counted(2);
    const port = await site.webhook({ core: kube });
    relay.held = [];
    const { metadata } = await site.kube.get(Pod, site.ref('web-0'));
    const answer = await ask(site, port, deletionReview(site.namespace, 'web-0', metadata), {
      path: '/default?timeout=1s',
    });
    expect(answer).toMatchObject({ allowed: false, status: { code: 503, message: expect.stringContaining('800 ms') } });
    await site.counted(2, 1);
    relay.release();
    await site.counted(2, 0);
  });

  it('reserves once when the answer to its write is lost', async (context) => {
    const { site, proxy } = await setUp(context, 2, 1);
    const lost = proxy.inject({ match: isWrite, times: 1, dropResponse: true });
    expect([await site.remove('web-0'), lost.hits]).toEqual([200, 1]);
    expect(await site.numbers()).toEqual({ available: 2, reserved: 1 });
  });

  it('denies an eviction in a cell that has no worker client', async (context) => {
    const { site } = await setUp(context, 1, 0, { workers: new Map() });
    await expect(site.kube.evict(site.ref('web-0'))).rejects.toThrow('cell "default" has no worker client');
  });
});
