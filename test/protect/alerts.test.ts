import { readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { PodProtector } from 'kinform/protect';
import { describe, expect, inject, it } from 'vitest';
import which from 'which';
import { parse, stringify } from 'yaml';
import { uniqueName } from '../support/plane.ts';
import { ROOT, Spawned } from '../support/process.ts';
import { ago, INVALID, openCommands, type Scrape, scrape, writeCells } from './metrics-rig.ts';
import { eventually } from './rig.ts';

interface Rule {
  alert: string;
  expr: string;
  annotations: { summary: string; runbook: string };
}

const FILES = ['core', 'worker'].map((role) => join(ROOT, `chart/rules/${role}.yaml`));
const RULES: Rule[] = FILES.flatMap((file) => parse(readFileSync(file, 'utf8')).groups[0].rules);
const PROMTOOL = which.sync('promtool', { nothrow: process.env.KINFORM_REQUIRE_PROMTOOL !== '1' } as { nothrow: true });

async function promtool(...args: string[]) {
  const { code, stdout, stderr } = await new Spawned(`${PROMTOOL}`, args).exited;
  if (code !== 0) throw new Error(`promtool ${args[0]}: ${stdout}${stderr}`);
}

/**
 * Has promtool check that exactly these alerts fire, if a state lasts for `minutes`. Each alert is its name, with the
 * labels that its rule keeps. A counter grows in each minute as it did between the process's two scrapes.
 */
async function checkFiring(scrapes: [before: Scrape, after: Scrape][], alerts: string[], minutes: number) {
  const series = scrapes.flatMap(([before, after], instance) =>
    Object.entries(after)
      .filter(([name, value]) => Number.isFinite(value) && !/^nodejs_|_bucket\{/.test(name))
      .map(([name, value]) => {
        const step = /^(\w+_(total|count)|webhook_http_error)\b/.test(name) ? value - (before[name] ?? 0) : 0;
        const [, metric, labels = ''] = name.match(/^(\w+)(?:\{(.*)\})?$/) ?? [];
        return { series: `${metric}{instance="${instance}",${labels}}`, values: `${value}+${step}x${minutes}` };
      }),
  );
  const check = {
    expr: 'count without (alertstate, severity, elector_name) (ALERTS{alertstate="firing"})',
    eval_time: `${minutes}m`,
    exp_samples: alerts.map((alert) => ({ labels: alert.replace(/^(\w+) ?(.*)/, '{alertname="$1",$2}'), value: 1 })),
  };
  const file = join(inject('plane').dir, `${uniqueName('alerts')}.yaml`);
  const tests = [{ interval: '1m', input_series: series, promql_expr_test: [check] }];
  await writeFile(file, stringify({ rule_files: FILES, evaluation_interval: '5m', tests }));
  await promtool('test', 'rules', file);
}

/** The metrics and labels that a rule uses and that no series has. */
function unknownNames({ expr, annotations }: Rule, series: string[]) {
  const all = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, found]) => `${found}`);
  const metrics = all(expr.replace(/\{.*?\}|by \(.*?\)/g, ''), /(\w+_\w+)/g);
  const labels = [
    ...all(expr, /(\w+)[=!]~?=?"/g),
    ...all(expr, /by \((.*?)\)/g).flatMap((list) => list.split(', ')),
    ...all(annotations.summary, /\$labels\.(\w+)/g),
  ];
  expect(metrics).not.toEqual([]);
  return metrics.flatMap((metric) => {
    const own = series.filter((name) => name.split('{')[0] === metric);
    return own.length === 0 ? metric : labels.filter((label) => !own.some((name) => name.match(`[{,]${label}="`)));
  });
}

describe("the chart's alerts", () => {
  it('each have an entry in the runbook, which has no others', () => {
    const runbook = readFileSync(join(ROOT, 'docs/protection-runbook.md'), 'utf8');
    const entries = [...runbook.matchAll(/^### (Kinform\w+)\n\n[^#]/gm)].map(([, name]) => name);
    expect(entries.toSorted()).toEqual(RULES.map(({ alert }) => alert).toSorted());
    for (const { alert, annotations } of RULES) {
      expect(annotations.runbook).toBe(`docs/protection-runbook.md#${alert.toLowerCase()}`);
    }
  });

  it.skipIf(!PROMTOOL)('fire on scrapes of what is broken, and on no others', { timeout: 240_000 }, async (context) => {
    await promtool('check', 'rules', '--lint-fatal', ...FILES);
    const { site, proxy, start, breakWatches, review } = await openCommands(context);
    const [seen, fired] = [new Set<string>(), new Set<string>()];
    /** Waits until scrapes of the processes, before and after `traffic`, make exactly these alerts fire. */
    const expectAlerts = (processes: Spawned[], alerts: string[], traffic?: () => Promise<unknown>, minutes = 45) =>
      eventually(async () => {
        const before = await Promise.all(processes.map(scrape));
        await traffic?.();
        const after = await Promise.all(processes.map(scrape));
        await checkFiring(
          after.map((each, index) => [before[index] as Scrape, each]),
          alerts,
          minutes,
        );
        for (const series of after.flatMap(Object.keys)) seen.add(series);
        for (const alert of alerts) fired.add(`${alert.split(' ')[0]}`);
      });
    const protector = (name: string) => `protector="${site.namespace}/${name}"`;
    const OVER_A_DAY = 25 * 60;

    // Healthy: a workload at its minimum, one with a pod to spare, and a denial that is not repeated.
    const api = { app: 'api' };
    await Promise.all([site.addReadyPods(2), site.addReadyPods(2, { labels: api }, 'api')]);
    await Promise.all([site.protect(2), site.protect(1, { selector: { matchLabels: api } }, 'api')]);
    const all = [start('aggregator'), start('webhook'), start('generator')];
    const [aggregator, webhook, generator] = all as [Spawned, Spawned, Spawned];
    await eventually(async () => expect(await review(webhook, 'web')).toContain('has no pod to spare ('));
    const admit = async () => expect(await review(webhook, 'api')).toContain('"allowed":true');
    await expectAlerts(all, [], admit, OVER_A_DAY);
    await site.kube.delete(PodProtector, site.ref('api'));

    await expectAlerts([aggregator], ['KinformWebhookAbsent', 'KinformMonitorAbsent']);
    await expectAlerts(
      all,
      [`KinformDeletionsDenied ${protector('web')}`, 'KinformWebhookRefusesRequests error="UnknownCell"'],
      () => Promise.all([review(webhook, 'web'), review(webhook, 'web', { cell: '' })]),
    );

    const trial = start('webhook', '--webhook-dry-run');
    const tolerate = async () => expect(await review(trial, 'web')).toContain('not enforced');
    await expectAlerts([aggregator, trial, generator], ['KinformDryRunLeftOn'], tolerate, OVER_A_DAY);
    await trial.kill();

    await site.protect(1, { selector: INVALID }, 'typo');
    await site.protect(1, { selector: { matchLabels: { app: 'wbe' } } }, 'empty');
    const broken = ['typo', 'empty'];
    await expectAlerts(all, [
      'KinformProtectorInvalid',
      'KinformProtectorIneffective problem="no-pods"',
      ...broken.map((name) => `KinformBelowMinimum ${protector(name)}`),
    ]);
    for (const name of broken) await site.kube.delete(PodProtector, site.ref(name));

    const refusal = proxy.inject({ match: /podprotectors\/new\/status/, respond: { status: 403 } });
    await site.protect(0, {}, 'new');
    const retried = () => {
      const { hits } = refusal;
      return expect.poll(() => refusal.hits).toBeGreaterThan(hits + 1);
    };
    await expectAlerts(
      all,
      ['KinformRecountsFailing error="ForbiddenError"', 'KinformProtectorIneffective problem="not-counted"'],
      retried,
    );
    await site.kube.delete(PodProtector, site.ref('new'));

    await aggregator.kill('SIGKILL');
    const cell = (await site.protector()).status?.cells?.[0];
    await writeCells(site, [{ ...cell, cellID: 'east', admissionHistory: { buckets: [{ startTime: ago(600) }] } }]);
    await expectAlerts(
      [webhook, generator],
      [
        'KinformAggregatorAbsent',
        'KinformCellSilent cell="east"',
        'KinformCellCountedAsEmpty cell="east"',
        `KinformReservationStuck ${protector('web')}`,
      ],
    );

    breakWatches('podprotectors');
    const stale = (component: string) => `component="${component}",resource="podprotectors.podseidon.kubewharf.io"`;
    await expectAlerts(
      [webhook, generator],
      [
        ...['KinformAggregatorAbsent', 'KinformCellCountedAsEmpty cell="east"'],
        ...['KinformMonitorAbsent', 'KinformWebhookErrors', `KinformWorkerCacheStale ${stale('webhook')}`],
        ...['generator', 'monitor'].map((component) => `KinformCoreCacheStale ${stale(component)}`),
      ],
      () => review(webhook, 'web'),
    );

    expect([...fired].toSorted()).toEqual(RULES.map(({ alert }) => alert).toSorted());
    expect(RULES.flatMap((rule) => unknownNames(rule, [...seen]))).toEqual([]);
  });
});
