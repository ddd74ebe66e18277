import { Lease, Pod } from 'kinform';
import { type AggregatorOptions, PodProtector, type WebhookOptions } from 'kinform/protect';
import type { ProxiedRequest } from 'kinform/testing';
import { describe, expect, it } from 'vitest';
import { systemClock } from '../../src/core/clock.ts';
import { ask, deletionReview } from './reviews.ts';
import { eventually, jumpingClock, SILENT_WATCH, Site, skewed } from './rig.ts';

const PERIOD_MS = 100;
/** Only a jump of the webhook's clock makes a cell silent, however slow the machine is. */
const SILENT_AFTER_MS = 600_000;
const HOUR = 3_600_000;

const isRenewal = ({ method, path }: ProxiedRequest) => method === 'PATCH' && path.includes('/leases/kinform-cell-');
const leasesOf = async ({ kube, namespace }: Site) =>
  (await kube.list(Lease, { namespace, labelSelector: 'protect.kinform.dev/liveness' })).items;
const stateOf = ({ caches }: { caches: readonly { freshness: { state: string } }[] }) =>
  caches.map(({ freshness }) => freshness.state);

function aggregate(site: Site, options: Partial<AggregatorOptions> = {}) {
  return site.aggregator({ liveness: { namespace: site.namespace, periodMs: PERIOD_MS }, ...options });
}

/** Waits for a few renewals of a cell that nothing disturbs, so that any other cell has had its turn too. */
async function severalPeriods(site: Site) {
  const { proxy, kube } = await site.proxy();
  const witness = aggregate(site, { core: kube, cellId: 'witness', protectorSelector: 'none=none' });
  await eventually(() => expect(proxy.requests.filter(isRenewal).length).toBeGreaterThan(5));
  await witness.stop();
}

/** A webhook that distrusts silent cells, and its answer to a dry run in any namespace. */
async function distrusting(site: Site, options: Partial<WebhookOptions> = {}) {
  const clock = jumpingClock();
  const livenessNamespace = site.namespace;
  const webhook = await site.newWebhook({ silentAfterMs: SILENT_AFTER_MS, livenessNamespace, clock, ...options });
  await webhook.start();
  const port = webhook.ports.https as number;
  const answer = ({ namespace } = site) => ask(site, port, deletionReview(namespace, 'x', {}, { dryRun: true }));
  return { webhook, port, clock, answer, silence: () => Object.fromEntries(webhook.cellIsSilent) };
}

describe.concurrent("an aggregator's liveness Lease", () => {
  it('has the documented format, and adds no field to a protector', async (context) => {
    const site = await Site.open(context);
    await Promise.all([site.addReadyPods(1), site.protect(1)]);
    aggregate(site, { cellId: 'East_1', protectorSelector: '!skip', liveness: { namespace: site.namespace } });
    await eventually(async () => expect(await leasesOf(site)).toHaveLength(1));
    const [lease] = await leasesOf(site);
    expect(lease?.metadata.name).toMatch(/^kinform-cell-east-1-[0-9a-f]{8}$/);
    expect(lease?.metadata.annotations).toEqual({
      'protect.kinform.dev/cell': 'East_1',
      'protect.kinform.dev/namespaces': site.namespace,
      'protect.kinform.dev/selector': '!skip',
    });
    expect(lease?.spec).toEqual({
      holderIdentity: expect.any(String),
      leaseDurationSeconds: 20,
      renewTime: expect.any(String),
    });
    const { metadata, status } = await site.protector();
    expect([metadata.annotations, metadata.labels]).toEqual([undefined, undefined]);
    expect(Object.keys(status?.cells[0] ?? {}).sort()).toEqual(['admissionHistory', 'aggregation', 'cellID']);
  });

  it('is not renewed while the pod watch is stale, nor after it until the new counts are stored', async (context) => {
    const site = await Site.open(context);
    const [core, worker] = await Promise.all([site.proxy(), site.proxy(), site.addReadyPods(8), site.protect(6)]);
    const options = { defaults: { aggregationRateMillis: HOUR }, backoff: { baseMs: 1, maxMs: 1 } };
    const aggregator = aggregate(site, { core: core.kube, worker: worker.kube, ...options });
    await eventually(() => expect(core.proxy.requests.filter(isRenewal).length).toBeGreaterThan(1));
    const outage = worker.proxy.inject({ respond: { status: 503 } });
    worker.proxy.reset();
    await eventually(() => expect(stateOf(aggregator)).toEqual(['synced', 'stale']));
    await Promise.all([0, 1, 2, 3].map((index) => site.finish(`web-${index}`)));
    await severalPeriods(site);
    core.proxy.requests.length = 0;
    await severalPeriods(site);
    expect(core.proxy.requests.filter(isRenewal)).toEqual([]);

    // The watch resumes and brings nothing yet, and the first writes of the new count fail.
    worker.proxy.inject(SILENT_WATCH);
    core.proxy.inject({ match: ({ method }) => method === 'PUT', times: 2, delayMs: 300, respond: { status: 500 } });
    outage.remove();
    await eventually(() => expect(core.proxy.requests.some(isRenewal)).toBe(true));
    const before = core.proxy.requests.slice(0, core.proxy.requests.findIndex(isRenewal));
    const stored = before.filter(({ method, status }) => method === 'PUT' && status === 200);
    expect(stored.map(({ body }) => JSON.parse(body).status.summary.aggregatedAvailableReplicas)).toEqual([4]);
  });

  it('is not renewed while the watch of protectors is stale, even as the pod watch recovers', async (context) => {
    const site = await Site.open(context);
    const [core, worker] = await Promise.all([site.proxy(), site.proxy(), site.protect(1)]);
    const aggregator = aggregate(site, { core: core.kube, worker: worker.kube });
    await eventually(() => expect(core.proxy.requests.some(isRenewal)).toBe(true));
    const podOutage = worker.proxy.inject({ respond: { status: 503 } });
    worker.proxy.reset();
    await eventually(() => expect(stateOf(aggregator)).toEqual(['synced', 'stale']));
    await severalPeriods(site);

    // The relist that follows a long outage is still being tried when the other watch fails.
    const hasResumed = () => worker.proxy.requests.some(({ watch, status }) => watch && status === 200);
    worker.proxy.requests.length = 0;
    const relistOutage = worker.proxy.inject({ match: hasResumed, respond: { status: 502 } });
    podOutage.remove();
    await eventually(() => expect(worker.proxy.requests.some(({ status }) => status === 502)).toBe(true));
    const protectorOutage = core.proxy.inject({ match: ({ watch }) => watch, respond: { status: 503 } });
    core.proxy.reset();
    await eventually(() => expect(stateOf(aggregator)[0]).toBe('stale'));
    core.proxy.requests.length = 0;
    relistOutage.remove();
    await eventually(() => expect(stateOf(aggregator)).toEqual(['stale', 'synced']));
    await severalPeriods(site);
    expect(core.proxy.requests.filter(isRenewal)).toEqual([]);
    protectorOutage.remove();
    await eventually(() => expect(core.proxy.requests.some(isRenewal)).toBe(true));
  });

  it('does not speak for a protector whose count cannot be stored, from the start or later', async (context) => {
    const [shop, bank] = await Promise.all([Site.open(context), Site.open(context)]);
    const namespaces = [shop.namespace, bank.namespace];
    const { proxy, kube } = await shop.proxy();
    await Promise.all([shop, bank].flatMap((site) => [site.addReadyPods(8), site.protect(6)]));
    await shop.protect(0, {}, 'broken');
    const failing = async () => (await leasesOf(shop))[0]?.metadata.annotations['protect.kinform.dev/failing'];
    const broken = proxy.inject({ match: '/broken/status', respond: { status: 422 } });
    aggregate(shop, { core: kube, protectorNamespaces: namespaces, backoff: { baseMs: 10, maxMs: 100 } });
    await eventually(async () => expect(await failing()).toBe(`${shop.namespace}/broken`));
    broken.remove();
    await eventually(async () => expect(await failing()).toBeUndefined());

    const { clock, answer } = await distrusting(shop, { namespaces });
    const refusal = proxy.inject({ match: `${bank.namespace}/podprotectors/web/status`, respond: { status: 500 } });
    await Promise.all([4, 5, 6, 7].map((index) => bank.finish(`web-${index}`)));
    await eventually(async () => expect(await failing()).toBe(`${bank.namespace}/web`));
    clock.jump(SILENT_AFTER_MS);
    await eventually(async () => {
      expect((await answer(shop)).allowed).toBe(true);
      expect((await answer(bank)).status?.message).toMatch(/counted as empty: default$/);
    });
    refusal.remove();
    await eventually(async () => expect((await answer(bank)).status.message).toContain('no pod to spare (4 available'));
  });

  it('is not renewed while more than 100 protectors cannot be written', async (context) => {
    const site = await Site.open(context);
    const { proxy, kube } = await site.proxy();
    await Promise.all(Array.from({ length: 101 }, (_, index) => site.protect(1, {}, `web-${index}`)));
    const failures = new Map();
    proxy.inject({ match: '/status', respond: { status: 422 } });
    const onReconcile = ({ name }) => failures.set(name, (failures.get(name) ?? 0) + 1);
    // Retries are limited to ten a second, so 600 of them need a faster clock.
    const after = (ms: number, callback: () => void) => systemClock.after(ms / 10, callback);
    const clock = { now: Date.now, monotonic: () => 10 * performance.now(), after };
    aggregate(site, { core: kube, clock, backoff: { baseMs: 10, maxMs: 500 }, observer: { onReconcile } });
    await eventually(() => expect([...failures.values()].filter((count) => count > 6)).toHaveLength(101));
    expect(proxy.requests.filter(isRenewal)).toEqual([]);
    await site.kube.delete(PodProtector, site.ref('web-0'));
    await eventually(() => expect(proxy.requests.some(isRenewal)).toBe(true));
  });

  it('is renewed by the leader alone, and by nobody under `liveness: false`', async (context) => {
    const site = await Site.open(context);
    const [{ proxy, kube }] = await Promise.all([site.proxy(), site.protect(1)]);
    const leaderElection = { ...site.ref('aggregator'), leaseDurationMs: 600_000, retryPeriodMs: 100 };
    const leader = aggregate(site, { leaderElection });
    await eventually(async () => expect(await leasesOf(site)).toHaveLength(1));
    const standby = aggregate(site, { core: kube, leaderElection });
    const unseen = aggregate(site, { core: kube, cellId: 'unseen', liveness: false });
    await eventually(() => expect([standby.ready, unseen.ready]).toEqual([true, true]));
    await severalPeriods(site);
    expect(proxy.requests.filter(isRenewal)).toEqual([]);
    const [{ metadata }] = (await leasesOf(site)) as [Lease];
    await leader.stop();
    await eventually(() => expect(proxy.requests.find(isRenewal)?.path).toContain(metadata.name));
  });
});

describe.concurrent('a webhook with silentAfterMs', () => {
  it('stops trusting the count of a dead aggregator, and trusts its successor', async (context) => {
    const site = await Site.open(context);
    await Promise.all([site.addReadyPods(8), site.protect(6)]);
    const aggregator = aggregate(site);
    await eventually(async () => expect(await leasesOf(site)).toHaveLength(1));
    await aggregator.stop();
    await severalPeriods(site);
    const { port, clock, answer, silence } = await distrusting(site);
    await site.register([port]);
    expect([(await answer()).allowed, silence()]).toEqual([true, { default: false }]);
    await Promise.all([4, 5, 6, 7].map((index) => site.finish(`web-${index}`)));
    clock.jump(SILENT_AFTER_MS);
    await expect(site.kube.delete(Pod, site.ref('web-0'), { retry: false })).rejects.toMatchObject({
      code: 429,
      message: expect.stringMatching(/0 available.*Silent cells, counted as empty: default/),
    });
    expect([await site.numbers(), silence()]).toEqual([{ available: 8, reserved: 0 }, { default: true }]);
    // Without the option, the last count stands.
    const trusting = await distrusting(site, { silentAfterMs: 0, clock });
    expect([(await trusting.answer()).allowed, trusting.silence()]).toEqual([true, {}]);

    aggregate(site);
    await eventually(async () => expect((await answer()).status.message).toContain('no pod to spare (4 available'));
    await site.addReadyPods(3, {}, 'new');
    await eventually(async () => expect(await site.remove('web-0')).toBe(200));
  });

  it('tells two cells apart, and two aggregators that share a cell id in different namespaces', async (context) => {
    const [shop, bank] = await Promise.all([Site.open(context), Site.open(context)]);
    const namespaces = [shop.namespace, bank.namespace];
    for (const site of [shop, bank]) {
      const add = (zone: string) => site.addReadyPods(2, { labels: { app: 'web', zone } }, zone);
      await Promise.all([add('east'), add('west'), site.protect(2)]);
    }
    const start = (cellId: string, protectorNamespaces: string[]) =>
      aggregate(shop, { cellId, podSelector: `zone=${cellId}`, protectorNamespaces });
    start('east', namespaces);
    start('west', [shop.namespace]);
    const doomed = start('west', [bank.namespace]);
    await eventually(async () => expect(await leasesOf(shop)).toHaveLength(3));
    await doomed.stop();
    await severalPeriods(shop);
    const { clock, answer, silence } = await distrusting(shop, { namespaces });
    expect((await answer(bank)).allowed).toBe(true);
    clock.jump(SILENT_AFTER_MS);
    await eventually(async () => {
      expect((await answer(shop)).allowed).toBe(true);
      expect((await answer(bank)).status.message).toMatch(/2 available.*counted as empty: west$/);
    });
    expect(silence()).toEqual({ east: false, west: true });
  });

  it.for([-HOUR, HOUR])("goes by its own clock, when the aggregator's is off by %i ms", async (skewMs, context) => {
    const site = await Site.open(context);
    await Promise.all([site.addReadyPods(2), site.protect(1)]);
    const aggregator = aggregate(site, { clock: skewed(skewMs) });
    await site.counted(2);
    const { clock, answer } = await distrusting(site);
    clock.jump(SILENT_AFTER_MS);
    await eventually(async () => expect((await answer()).allowed).toBe(true));
    await aggregator.stop();
    await severalPeriods(site);
    clock.jump(SILENT_AFTER_MS);
    expect((await answer()).allowed).toBe(false);
  });

  it('does not take the renewals that it missed in an outage for new ones', async (context) => {
    const site = await Site.open(context);
    const [{ proxy, kube }] = await Promise.all([site.proxy(), site.addReadyPods(2), site.protect(1)]);
    const aggregator = aggregate(site);
    await eventually(async () => expect(await leasesOf(site)).toHaveLength(1));
    const { webhook, clock, answer } = await distrusting(site, { core: kube });
    const outage = proxy.inject({ respond: { status: 503 } });
    proxy.reset();
    await eventually(() => expect(stateOf(webhook)).toEqual(['stale', 'stale']));
    await severalPeriods(site);
    await aggregator.stop();
    clock.jump(SILENT_AFTER_MS);
    // A cell that counts and renews after that, so its being heard shows that the watch has caught up.
    aggregate(site, { cellId: 'later', podSelector: 'none=none', clock });
    await eventually(async () => expect((await site.protector()).status?.cells).toHaveLength(2));
    outage.remove();
    await eventually(async () => {
      expect(stateOf(webhook)).toEqual(['synced', 'synced']);
      expect((await answer()).status?.message).toMatch(/counted as empty: default$/);
    });
    await severalPeriods(site);
    expect((await answer()).allowed).toBe(false);
  });

  it('denies until it has read the Leases', async (context) => {
    const site = await Site.open(context);
    const [{ proxy, kube }] = await Promise.all([site.proxy(), site.addReadyPods(2), site.protect(1)]);
    aggregate(site);
    await site.counted(2);
    const outage = proxy.inject({ match: '/leases', respond: { status: 503 } });
    const options = { core: kube, silentAfterMs: SILENT_AFTER_MS, livenessNamespace: site.namespace };
    const webhook = await site.newWebhook(options);
    const started = webhook.start();
    await eventually(() => expect(stateOf(webhook)).toEqual(['synced', 'syncing']));
    const answer = () => ask(site, webhook.ports.https as number, deletionReview(site.namespace, 'x'));
    expect([webhook.ready, (await answer()).status?.code]).toEqual([false, 503]);
    outage.remove();
    await started;
    expect([webhook.ready, (await answer()).allowed]).toEqual([true, true]);
  });
});
