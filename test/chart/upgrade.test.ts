import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { Deployment, Event } from 'kinform';
import { PodProtector } from 'kinform/protect';
import { startControlPlane } from 'kinform/testing';
import { inject, it } from 'vitest';
import { find, logOf, P, workloadDraft } from '../generator/support.ts';
import { codeOf, Site } from '../protect/rig.ts';
import { kinformCli, ROOT, type Spawned } from '../support/process.ts';
import { HELM, helm, NAMESPACE, runPod, startService } from './release.ts';

/** The last release whose chart has no liveness Leases. A shallow clone lacks it; `.ci/run` requires the full history. */
const EARLIER = '60bba73ebc18f91a09190a0e5105b82fe73165dd';
const EARLIER_CHART = join(inject('plane').dir, 'earlier-chart.tgz');
const archived = spawnSync('git', ['archive', '--output', EARLIER_CHART, EARLIER, 'chart'], { cwd: ROOT }).status === 0;

it.skipIf(!HELM || !archived)(
  "runs under the earlier chart's Roles with one warning each, and upgrades with that chart's values",
  { timeout: 240_000 },
  async (context) => {
    const { expect, onTestFinished } = context;
    const [plane, service] = await Promise.all([startControlPlane(), startService()]);
    onTestFinished(() => plane.stop());
    onTestFinished(service.close);
    const site = await Site.open(context, plane, 'shop');
    const { kube } = site;
    const start = async (...webhookArgs: string[]) => {
      const others = await Promise.all([runPod(plane, kube, 'aggregator'), runPod(plane, kube, 'generator')]);
      // The webhook comes last, so that its first view has the counts.
      await expect.poll(() => find(kube, PodProtector, 'shop/deployment-web')).toHaveProperty('status.cells');
      const webhook = await runPod(plane, kube, 'webhook', webhookArgs);
      await service.route(webhook);
      return [webhook, ...others] satisfies [Spawned, ...Spawned[]];
    };
    const stop = async (children: Spawned[]) =>
      (await Promise.all(children.map((child) => child.kill()))).map((outcome) =>
        logOf(outcome, 'warn', 'error').map(({ msg }) => msg),
      );
    const status = () => kinformCli(['protect', 'status'], plane).exited;
    const evict = (name: string) => codeOf(kube.evict(site.ref(name), { retry: false }));
    const events = async () => (await kube.list(Event, { namespace: 'shop' })).items.map(({ reason }) => reason);

    const url = `--set=webhook.url=${service.url}`;
    await helm(['install', 'protect', EARLIER_CHART, '--create-namespace', url], plane.kubeconfig);
    await site.addReadyPods(4);
    await kube.create(Deployment, workloadDraft('shop', 'web', { [`${P}/protect`]: 'true' }, { replicas: 4 }));
    // With this timeout, a webhook that took the missing right for silence would deny everything.
    const before = await start('--webhook-silent-cell-timeout=1ms');
    expect([await evict('web-0'), await evict('web-1')]).toEqual([200, 429]);
    expect(await status()).toMatchObject({ code: 1, stdout: expect.stringContaining('silent-cell') });
    expect(await stop(before)).toEqual(Array(3).fill([expect.stringContaining('for want of a right')]));
    expect(await events()).toEqual([]);

    await helm(['upgrade', 'protect', 'chart', '--reuse-values'], plane.kubeconfig);
    const after = await start();
    expect(after[0].child.spawnargs).toEqual(
      expect.arrayContaining(['--webhook-silent-cell-timeout=1m', `--liveness-namespace=${NAMESPACE}`]),
    );
    await expect.poll(status).toMatchObject({ code: 0, stdout: expect.stringContaining('3/3 available, alive') });
    expect(await evict('web-1')).toBe(429);
    await expect.poll(events).toEqual(['DeletionDenied']);
    expect(await stop(after)).toEqual([[], [], []]);
  },
);
