import { setTimeout } from 'node:timers/promises';
import { Lease, Pod } from 'kinform';
import { PodProtector, type PodProtectorSpec, type WebhookOptions } from 'kinform/protect';
import { type ControlPlane, startControlPlane } from 'kinform/testing';
import { afterAll, beforeAll, describe, expect, it, type TestContext } from 'vitest';
import { httpsOptions } from '../../scripts/local-webhook.ts';
import { sharedData, sharedPlane } from '../support/plane.ts';
import { ROOT, spawnTs } from '../support/process.ts';
import { eventually, Site, skewed } from './rig.ts';

const PODSEIDON_CRD = sharedData('podseidon-crd.yaml');

let second: ControlPlane;

beforeAll(async () => {
  second = await startControlPlane({ crds: [PODSEIDON_CRD ?? `${ROOT}/chart/crds/podprotectors.yaml`] });
});
afterAll(() => second?.stop());

const CORES = [
  { crd: 'our CRD', plane: sharedPlane, other: async () => second },
  ...(PODSEIDON_CRD ? [{ crd: "Podseidon's CRD", plane: async () => second, other: sharedPlane }] : []),
];

describe.each(CORES)('200 ready pods and a minimum of 150, on $crd', ({ plane, other }) => {
  async function setUp(context: TestContext, spec: Partial<PodProtectorSpec> = {}) {
    const site = await Site.open(context, await plane());
    await Promise.all([site.addReadyPods(200), site.protect(150, spec)]);
    return site;
  }

  /** Two replicas behind one address. Returns how many reviews each has answered. */
  async function twoWebhooks(site: Site, ...options: Partial<WebhookOptions>[]) {
    const reviews = [0, 0];
    const start = (_: number, i: number) => site.webhook({ observer: { onReview: () => reviews[i]++ }, ...options[i] });
    await site.register(await Promise.all(reviews.map(start)));
    return reviews;
  }

  async function expectExactly150(site: Site) {
    await site.counted(150);
    expect(await site.storm(10)).toEqual({ 429: 10 });
    expect(await site.live()).toHaveLength(150);
  }

  function doomed(site: Site, component: string, signal: string, options: object) {
    const args = [component, signal, JSON.stringify(options)];
    return spawnTs('test/protect/doomed.ts', args, { kubeconfig: site.plane.kubeconfig });
  }

  it('leaves 150 of 200 concurrent deletions through two replicas, with clocks a minute apart', async (context) => {
    const site = await setUp(context);
    site.aggregator({ clock: skewed(60_000) });
    await site.counted(200);
    const reviews = await twoWebhooks(site, {}, { clock: skewed(-60_000) });
    expect((await site.storm())[200]).toBe(50);
    expect(Math.min(...reviews)).toBeGreaterThan(1);
    await expectExactly150(site);
  });

  it("leaves 150 with the aggregator's watch 5 s late, and a budget past compactThreshold", async (context) => {
    const site = await setUp(context, { admissionHistoryConfig: { compactThreshold: 10 } });
    const { relay, kube } = await site.lagging();
    site.aggregator({ worker: kube });
    await site.counted(200);
    await twoWebhooks(site);
    relay.held = [];
    // The event that, under `clock`, would clear the reservations made after it.
    await site.kube.patch(Pod, site.ref('web-0'), { metadata: { annotations: { touched: 'yes' } } });
    await eventually(() => expect(relay.held).not.toEqual([]));
    const early = relay.held.splice(0);
    const late = setTimeout(5000);
    expect((await site.storm())[200]).toBe(50);
    const buckets = (await site.protector()).status?.cells[0]?.admissionHistory?.buckets ?? [];
    expect(buckets.map(({ counter = 1 }) => counter)).toEqual([40, ...Array(10).fill(1)]);
    for (const send of early) send();
    do expect(await site.storm(5)).toEqual({ 409: 5 });
    while (await Promise.race([late, setTimeout(500, true)]));
    relay.release();
    await expectExactly150(site);
  });

  it.for(['SIGKILL', 'SIGSTOP'])('leaves 150 when the leading aggregator gets %s midway', async (signal, context) => {
    const site = await setUp(context);
    const lease = site.ref('aggregator');
    // A short Lease could lapse on a busy machine, and the deletions would fall between two terms.
    const leaderElection = { ...lease, leaseDurationMs: 600_000, retryPeriodMs: 200 };
    const leader = doomed(site, 'aggregator', signal, { protectorNamespaces: [site.namespace], leaderElection });
    await Promise.all([site.counted(200), twoWebhooks(site)]);
    const storm = site.storm();
    await leader.waitFor('struck');
    await site.kube.patch(Lease, lease, { spec: { leaseDurationSeconds: 1 } });
    const successor = site.aggregator({ leaderElection });
    expect((await storm)[200]).toBe(50);
    await expectExactly150(site);
    expect(successor.leading).toBe(true);
    if (signal === 'SIGKILL') return;
    const { resourceVersion } = (await site.protector()).metadata;
    leader.child.kill('SIGCONT');
    await leader.waitFor(/struck.*lost the leadership/s);
    expect((await leader.kill()).stdout).not.toContain('wrote');
    expect((await site.protector()).metadata.resourceVersion).toBe(resourceVersion);
  });

  it.for(['SIGKILL', 'SIGSTOP'])('leaves 150 when a webhook gets %s after its write', async (signal, context) => {
    const site = await setUp(context);
    const https = await httpsOptions(site.plane);
    const replica = doomed(site, 'webhook', signal, { namespaces: [site.namespace], https });
    site.aggregator();
    const [survivor, [, port]] = await Promise.all([site.webhook(), replica.waitFor(/port (\d+)/), site.counted(200)]);
    const relay = await site.register([Number(port)]);
    const first = site.storm();
    await replica.waitFor('struck');
    relay.targets = [survivor];
    const retried = site.storm();
    await eventually(async () => {
      const { available = 0, reserved = 0 } = await site.numbers();
      expect(available - reserved).toBe(150);
    });
    if (signal === 'SIGSTOP') replica.child.kill('SIGCONT');
    await Promise.all([first, retried]);
    // A pod's second review may come after the pod was counted out. It holds quota for a moment, and others must retry.
    await eventually(async () => {
      await site.storm(5);
      expect(await site.live()).toHaveLength(150);
    });
    await expectExactly150(site);
    await replica.kill('SIGKILL');
  });

  it("holds one budget over two worker clusters, and keeps a third cell's status", async (context) => {
    const core = await Site.open(context, await plane());
    const sites = { east: core, west: await core.twin(await other()) };
    const protector = await core.protect(150);
    // As Podseidon writes it. Its 3 reservations take up its 3 pods.
    const [startTime, endTime] = ['2020-01-01T00:00:00.000001Z', '2020-01-01T00:00:01.000002Z'];
    const foreign = {
      cellID: 'north',
      aggregation: { totalReplicas: 4, availableReplicas: 3, lastEventTime: startTime },
      admissionHistory: {
        buckets: [
          { startTime, endTime, counter: 2 },
          { startTime, podUID: 'u' },
        ],
      },
    };
    const summary = { totalReplicas: 0, aggregatedAvailableReplicas: 0, estimatedAvailableReplicas: 0 };
    await core.kube.update(
      PodProtector,
      { ...protector, status: { cells: [foreign], summary } },
      { subresource: 'status' },
    );
    const ports = await Promise.all([core.webhook(), core.webhook()]);
    for (const [cell, site] of Object.entries(sites)) {
      await Promise.all([site.addReadyPods(100), site.register(ports, { cell, ca: core.plane.ca })]);
      core.aggregator({ cellId: cell, worker: site.kube });
    }
    await core.counted(203, 3);
    await Promise.all([sites.east.storm(), sites.west.storm()]);
    await core.counted(153, 3);
    const [east, west] = await Promise.all([sites.east.live(), sites.west.live()]);
    expect(east.length + west.length).toBe(150);
    const cells = Object.fromEntries((await core.protector()).status?.cells.map((cell) => [cell.cellID, cell]) ?? []);
    expect(cells.north).toEqual(foreign);
    expect([cells.east, cells.west].map((cell) => cell?.aggregation?.totalReplicas)).toEqual([
      east.length,
      west.length,
    ]);
  });
});
