// Runs the protection commands on a test's namespace, and reads their metrics.
import { type CellStatus, PodProtector } from 'kinform/protect';
import type { TestContext } from 'vitest';
import { formatMicros } from '../../src/protect/model/micro-time.ts';
import { statusOf } from '../../src/protect/model/status.ts';
import { FREE_PORTS, OUR_CRD, page, portOf } from '../generator/support.ts';
import { kinformCli, type Spawned } from '../support/process.ts';
import { deletionReview } from './reviews.ts';
import { Site } from './rig.ts';

export const INVALID = { matchExpressions: [{ key: 'app', operator: 'in', values: ['web'] }] } as never;

export const ago = (seconds: number) => formatMicros((Date.now() - seconds * 1000) * 1000);

export async function writeCells(site: Site, cells: CellStatus[], name = 'web') {
  const { metadata } = await site.protector(name);
  await site.kube.patch(PodProtector, metadata, { status: statusOf(cells) }, { subresource: 'status' });
}

/** Each series, spelt as in the page, and its value. */
export type Scrape = Record<string, number>;

export async function scrape(child: Spawned): Promise<Scrape> {
  const { text } = await page(child, '/metrics');
  return Object.fromEntries([...text.matchAll(/^(\w.*) (\S+)$/gm)].map(([, series, value]) => [series, Number(value)]));
}

/** Every command reaches the cluster through `proxy`. The cell is `east`, and is silent after two seconds. */
export async function openCommands(context: TestContext) {
  const site = await Site.open(context);
  const { namespace, plane } = site;
  await plane.installCrd(OUR_CRD);
  const { proxy } = await site.proxy();
  const own = {
    aggregator: [
      ...['--aggregator-cell-id=east', '--aggregator-liveness-period=500ms'],
      ...[`--aggregator-leader-elector-namespace=${namespace}`, '--aggregator-worker-backoff-max=200ms'],
      '--default-admission-history-config-aggregation-rate=20ms',
    ],
    webhook: ['--webhook-port=0', '--webhook-silent-cell-timeout=2s', '--webhook-worker-client-provider=single'],
    generator: [`--generator-leader-elector-namespace=${namespace}`],
  };
  const shared = [...FREE_PORTS, `--core-kube-target-namespace=${namespace}`, `--liveness-namespace=${namespace}`];
  return {
    site,
    proxy,
    start(component: keyof typeof own, ...args: string[]) {
      const child = kinformCli(['protect', component, ...shared, ...own[component], ...args], proxy);
      context.onTestFinished(async () => void (await child.kill('SIGKILL')));
      return child;
    },
    /** Ends the watches of these resources, and refuses new ones. Leader election goes on. */
    breakWatches(...plurals: string[]) {
      const fault = proxy.inject({
        match: ({ method, path }) => method === 'GET' && plurals.some((plural) => path.endsWith(`/${plural}`)),
        respond: { status: 503 },
      });
      proxy.reset();
      return fault;
    },
    /** Asks a webhook to delete a ready pod with the label `app`. Resolves with the body of its answer. */
    async review(webhook: Spawned, app: string, { cell = 'east', dryRun = false } = {}) {
      const body = JSON.stringify(deletionReview(namespace, `${app}-0`, { labels: { app } }, { dryRun }));
      const url = `http://127.0.0.1:${await portOf(webhook, 'webhook')}/${cell}`;
      return (await fetch(url, { method: 'POST', body })).text();
    },
  };
}
