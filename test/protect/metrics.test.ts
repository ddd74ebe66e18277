import { readFile } from 'node:fs/promises';
import { Command } from 'commander';
import { PodProtector } from 'kinform/protect';
import { describe, it } from 'vitest';
import { metrics } from '../../src/cli/protect/flags.ts';
import { MAX_CELLS } from '../../src/cli/protect/metrics/registry.ts';
import type { Spawned } from '../support/process.ts';
import { ago, INVALID, openCommands, scrape, writeCells } from './metrics-rig.ts';

const TOTALS = 'generator_monitor_workloads_';

/** The series of these processes whose names start with `prefix`, keyed by the rest of their spelling. */
async function read(prefix: string, ...children: Spawned[]) {
  const series = (await Promise.all(children.map(scrape))).flatMap(Object.entries);
  return Object.fromEntries(
    series.filter(([name]) => name.startsWith(prefix)).map(([name, value]) => [name.slice(prefix.length), value]),
  );
}

describe.concurrent('the metrics of kinform protect', () => {
  it('follow invalid protectors, stale caches and a silent cell, and their recovery', async (context) => {
    const { expect } = context;
    const { site, start, breakWatches } = await openCommands(context);
    await Promise.all([site.addReadyPods(2), site.protect(1), site.protect(1, { selector: INVALID }, 'typo')]);
    const all = [start('aggregator'), start('webhook'), start('generator')] as const;
    const invalid = async () => Object.values(await read('kinform_protect_invalid_protectors', ...all));
    const alive = () => read('kinform_protect_cell_alive', ...all);
    const east = (webhook: number, monitor?: number) => ({
      '{component="webhook",cell="east"}': webhook,
      '{component="monitor",cell="east"}': monitor,
    });
    const stale = async (metric = 'kinform_cache_stale') =>
      Object.entries(await read(`${metric}{`, ...all)).flatMap(([labels, value]) => (value > 0 ? labels : []));

    await expect.poll(invalid).toEqual([1, 1, 1]);
    await site.kube.delete(PodProtector, site.ref('typo'));
    await expect.poll(invalid).toEqual([0, 0, 0]);
    await expect.poll(alive).toEqual(east(1, 1));
    await expect.poll(stale).toEqual([]);

    // The aggregator runs and leads, but its counts may be old.
    const pods = breakWatches('pods');
    await expect.poll(stale).toEqual(['component="aggregator",resource="pods"}']);
    await expect.poll(() => stale('kinform_cache_stale_seconds')).toEqual(['component="aggregator",resource="pods"}']);
    await expect.poll(alive).toEqual(east(0, 0));
    pods.remove();
    await expect.poll(alive).toEqual(east(1, 1));
    await expect.poll(stale).toEqual([]);

    // The webhook distrusts a cell that it cannot hear. The monitor must not blame the cell.
    breakWatches('leases');
    await expect
      .poll(stale)
      .toEqual(['webhook', 'monitor'].map((name) => `component="${name}",resource="leases.coordination.k8s.io"}`));
    await expect.poll(alive).toEqual(east(0));
  });

  it("include the gauges of Podseidon's monitor, from the leader alone", async (context) => {
    const { expect } = context;
    const { site, start } = await openCommands(context);
    await Promise.all([site.protect(8, {}, 'a'), site.protect(2, {}, 'b'), site.protect(0, {}, 'c')]);
    const summaries = {
      a: { totalReplicas: 10, aggregatedScheduled: 8, aggregatedRunning: 7, aggregatedReady: 6 },
      b: { totalReplicas: 5, aggregatedScheduled: 1, aggregatedRunning: 1, aggregatedReady: 1 },
    };
    const rest = {
      a: { aggregatedAvailableReplicas: 4, estimatedAvailableReplicas: 1, maxLatencyMillis: 30 },
      b: { aggregatedAvailableReplicas: 1, estimatedAvailableReplicas: 1, maxLatencyMillis: 12 },
    };
    for (const name of ['a', 'b'] as const) {
      const status = { cells: [], summary: { ...summaries[name], ...rest[name] } };
      await site.kube.patch(PodProtector, site.ref(name), { status }, { subresource: 'status' });
    }
    const stage = (name: string, workloads: number, pods: number, shares: number) => ({
      [`num_${name}_workloads`]: workloads,
      [`proportion_${name}_workloads`]: workloads / 3,
      [`current_aggregated_${name}_pods`]: pods,
      [`proportion_${name}_pods`]: pods / 10,
      [`sum_${name}_proportion`]: shares,
      [`avg_${name}_proportion_ppm`]: shares / 2,
    });
    // The names and meanings are those of generator/observer/metrics.go in Podseidon.
    const totals = {
      ...{ num_workloads: 3, num_non_zero_workloads: 2, min_available: 10, sum_latency_millis: 42 },
      ...{ current_estimated_available_replicas: 2, total_outstanding_history: 3 },
      ...stage('created', 3, 15, 1 + 1),
      ...stage('scheduled', 2, 9, 1 + 1 / 2),
      ...stage('running', 1, 8, 7 / 8 + 1 / 2),
      ...stage('ready', 1, 7, 6 / 8 + 1 / 2),
      ...stage('available', 1, 5, 4 / 8 + 1 / 2),
    };
    const leader = start('generator');
    await expect.poll(() => read(TOTALS, leader)).toEqual(totals);

    const standby = start('generator', '--generator-leader-elector-retry-period=100ms');
    await expect.poll(async () => Object.values(await read('kinform_cache_stale{', standby))).toEqual([0, 0, 0, 0, 0]);
    expect([await read(TOTALS, standby), await read('kinform_protect', standby)]).toEqual([{}, {}]);
    await leader.kill();
    await expect.poll(() => read(TOTALS, standby)).toEqual(totals);
  });

  it('give series to a limited number of protectors, and count them all', async (context) => {
    const { expect } = context;
    const { site, start, review } = await openCommands(context);
    const aggregation = { totalReplicas: 2, availableReplicas: 2 };
    const admissionHistory = { buckets: [{ startTime: ago(100), podName: 'a-9' }] };
    for (const [app, minimum] of Object.entries({ a: 1, b: 2, c: 2, troubled: 3 })) {
      await site.protect(minimum, { selector: { matchLabels: { app } } }, app);
      await writeCells(site, [{ cellID: 'east', aggregation, ...(app === 'a' && { admissionHistory }) }], app);
    }
    const generator = start('generator', '--metrics-max-protectors=2');
    const webhook = start('webhook', '--metrics-max-protectors=2', '--webhook-silent-cell-timeout=0');
    const of = (name: string) => `{protector="${site.namespace}/${name}"`;
    await expect
      .poll(() => read('kinform_protector_', generator))
      .toEqual({
        ...{ [`min_available${of('a')}}`]: 1, [`min_available${of('troubled')}}`]: 3 },
        ...{ [`available${of('a')}}`]: 2, [`available${of('troubled')}}`]: 2 },
        ...{ [`reserved${of('a')}}`]: 1, [`reserved${of('troubled')}}`]: 0 },
        [`oldest_reservation_seconds${of('a')}}`]: expect.toSatisfy((age) => age >= 100 && age < 300),
        [`oldest_reservation_seconds${of('troubled')}}`]: 0,
      });
    expect(await scrape(generator)).toMatchObject({
      kinform_protect_omitted_protectors: 2,
      [`${TOTALS}num_workloads`]: 4,
      'kinform_protect_problems{problem="below-minimum"}': 1,
    });

    await review(webhook, 'troubled', { dryRun: true });
    for (const app of ['b', 'a', 'c', 'troubled', 'b']) await review(webhook, app);
    expect(await read('kinform_protect_denials_total', webhook)).toEqual({
      [`${of('b')},reason="at-minimum",enforced="true"}`]: 2,
      [`${of('a')},reason="quota-reserved",enforced="true"}`]: 1,
      '{protector="(other)",reason="at-minimum",enforced="true"}': 2,
    });
  });

  it("give series to a limited number of cells, and keep a cell's name as text", async (context) => {
    const { expect } = context;
    const { site, start } = await openCommands(context);
    await site.protect(1);
    const counted = (cellID: string, seconds: number) => ({
      cellID,
      aggregation: { totalReplicas: 1, availableReplicas: 1, lastEventTime: ago(seconds) },
    });
    const live = Array.from({ length: MAX_CELLS }, (_, index) => counted(`cell-${index}`, 0));
    await writeCells(site, [...live, counted('a"} 1\nup{b="\\', 7200)]);
    const webhook = start('webhook', '--webhook-silent-cell-timeout=1h');
    const cells = () => read('kinform_protect_cell_alive', webhook);
    const escaped = String.raw`{component="webhook",cell="a\"} 1\nup{b=\"\\"}`;
    await expect.poll(cells).toMatchObject({ [escaped]: 0 });
    expect(Object.keys(await cells())).toHaveLength(MAX_CELLS);
  });

  it('have their limits stated in the docs', async ({ expect }) => {
    const command = new Command();
    metrics.addTo(command);
    const manual = await readFile(new URL('../../docs/protection-flags.md', import.meta.url), 'utf8');
    expect(manual).toContain(`At most ${metrics.read(command)['max-protectors']} protectors get series`);
    expect(manual).toContain(`The limit is ${MAX_CELLS}.`);
  });
});
