import { Deployment, Event, Lease, Pod, StatefulSet } from 'kinform';
import { type CellStatus, PodProtector } from 'kinform/protect';
import { type ControlPlane, startControlPlane } from 'kinform/testing';
import { afterAll, beforeAll, describe, it } from 'vitest';
import { OUR_CRD, workloadDraft } from '../generator/support.ts';
import { uniqueName } from '../support/plane.ts';
import { kinformCli } from '../support/process.ts';
import { ago, INVALID, writeCells } from './metrics-rig.ts';
import { ask, deletionReview } from './reviews.ts';
import { eventually, P, Site } from './rig.ts';

// It has a cluster of its own, because the command looks in every namespace by default.
let plane: ControlPlane;

beforeAll(async () => {
  plane = await startControlPlane();
});
afterAll(() => plane?.stop());

const status = (args: string[], kubeconfig = plane.kubeconfig) =>
  kinformCli(['protect', 'status', ...args], { kubeconfig }).exited;

async function json(args: string[], kubeconfig?: string) {
  const { code, stdout, stderr } = await status([...args, '-o', 'json'], kubeconfig);
  return { code, stderr, ...JSON.parse(stdout) };
}

/** Starts an aggregator whose Lease lasts four minutes, and waits for that Lease. */
async function aggregate(site: Site, cellId = 'east', podSelector = '') {
  const { namespace, kube } = site;
  const aggregator = site.aggregator({ cellId, podSelector, liveness: { namespace, periodMs: 60_000 } });
  const lease = await eventually(async () => {
    const { items } = await kube.list(Lease, { namespace });
    return items.find(({ metadata }) => metadata.name.includes(cellId)) ?? Promise.reject(new Error('no Lease'));
  });
  return { aggregator, lease };
}

describe('kinform protect status, on a new cluster', () => {
  it('says that the CRD is missing, and then that there are no protectors', async ({ expect }) => {
    const missing = await status([]);
    expect(missing).toMatchObject({ code: 1, stdout: '' });
    expect(missing.stderr).toMatch(/^error: .*podprotectors.*CRD/);
    await plane.installCrd(OUR_CRD);
    expect(await status([])).toMatchObject({
      code: 1,
      stdout: '',
      stderr: 'error: there are no PodProtectors, so nothing is protected\n',
    });
  });

  it('looks in every namespace, unless it is given some, a selector or names', async (context) => {
    const { expect } = context;
    await plane.installCrd(OUR_CRD);
    const [sound, uncounted] = [await Site.open(context, plane, 'a'), await Site.open(context, plane, 'b')];
    await Promise.all([sound.addReadyPods(1), sound.protect(1), uncounted.protect(1, {}, 'api')]);
    await sound.kube.patch(PodProtector, 'a/web', { metadata: { labels: { team: 'shop' } } });
    await aggregate(sound);
    const shown = async (...args: string[]) => {
      const { code, protectors } = await json(args);
      return [code, ...protectors.map(({ name }: { name: string }) => name)];
    };
    expect(
      await Promise.all([shown(), shown('-n', 'a'), shown('-An', 'a'), shown('-l', 'team=shop'), shown('api')]),
    ).toEqual([
      [1, 'web', 'api'],
      [0, 'web'],
      [1, 'web', 'api'],
      [0, 'web'],
      [1, 'api'],
    ]);
    expect(await status(['web', 'wbe'])).toMatchObject({
      code: 1,
      stderr: 'error: there is no PodProtector named "wbe"\n',
    });
  });
});

describe.concurrent('kinform protect status', () => {
  beforeAll(() => plane.installCrd(OUR_CRD));

  it("shows counts, reservations and each cell's liveness, and fails once a cell is silent", async (context) => {
    const { expect } = context;
    const site = await Site.open(context, plane);
    const { namespace } = site;
    await Promise.all([
      site.addReadyPods(3, { labels: { app: 'web', cell: 'east' } }, 'east'),
      site.addReadyPods(2, { labels: { app: 'web', cell: 'west' } }, 'west'),
      site.addPod('starting', { labels: { app: 'web', cell: 'west' }, inert: true }),
      site.protect(3),
    ]);
    const [east, west] = await Promise.all([
      aggregate(site, 'east', 'cell=east'),
      aggregate(site, 'west', 'cell=west'),
    ]);
    await site.counted(5);
    // Their Leases outlast the test, and nothing releases the reservation.
    await Promise.all([east.aggregator.stop(), west.aggregator.stop()]);
    const { uid } = (await site.kube.get(Pod, site.ref('east-0'))).metadata;
    await ask(site, await site.webhook(), deletionReview(namespace, 'east-0', { uid }), { path: '/east' });

    const healthy = await status(['-n', namespace]);
    expect(healthy).toMatchObject({ code: 0, stderr: '' });
    expect(
      healthy.stdout
        .replace(/\d+s ago/g, 'Ns ago')
        .split('\n')
        .toSorted(),
    ).toEqual(
      [
        'PROTECTOR              MINIMUM   AVAILABLE   RESERVED   SPARE   STATE',
        `${namespace}/web   3         5/6         1          1       ok`,
        '  cell east: 3/3 available, alive, last seen Ns ago',
        '  cell west: 2/3 available, alive, last seen Ns ago',
        '  reserved: east-0 in cell east, Ns ago',
        '',
      ].toSorted(),
    );

    await site.kube.patch(Lease, west.lease, { spec: { renewTime: ago(600) } });
    const [text, data, patient] = await Promise.all([
      status(['-n', namespace]),
      json(['-n', namespace]),
      status(['-n', namespace, '--silent-cell-timeout=1h']),
    ]);
    expect([text.code, data.code, patient.code]).toEqual([1, 1, 0]);
    expect(text.stdout).toContain('  cell west: 2/3 available, silent, last seen 10m ago\n');
    expect(text.stdout).toMatch(/ silent-cell\n.*problem: cell "west" has been silent for 6\d\d s/s);
    expect(data).toMatchObject({ ok: false, unprotectedWorkloads: [], unchecked: [] });
    expect(data.protectors).toEqual([
      {
        ...{ namespace, name: 'web', minAvailable: 3, total: 6, available: 5, reserved: 1, spare: 0 },
        cells: expect.arrayContaining([
          { cell: 'east', liveness: 'alive', lastSeenSeconds: expect.any(Number), total: 3, available: 3, reserved: 1 },
          {
            cell: 'west',
            liveness: 'silent',
            lastSeenSeconds: expect.any(Number),
            total: 3,
            available: 2,
            reserved: 0,
          },
        ]),
        reservations: [{ cell: 'east', pod: 'east-0', count: 1, ageSeconds: expect.any(Number) }],
        problems: [{ reason: 'silent-cell', critical: true, message: expect.stringContaining('"west"') }],
      },
    ]);
  });

  it('names each problem, and fails for those that leave pods unprotected', async (context) => {
    const { expect } = context;
    const site = await Site.open(context, plane);
    await Promise.all([
      site.addReadyPods(2),
      site.protect(3, {}, 'below-minimum'),
      site.protect(0, {}, 'zero-minimum'),
      site.protect(1, { selector: { matchLabels: { app: 'wbe' } } }, 'no-pods'),
      site.protect(1, {}, 'invalid-selector'),
      site.protect(1, {}, 'stuck-reservation'),
    ]);
    const { aggregator } = await aggregate(site);
    await site.counted(2, 0, 'invalid-selector');
    await site.kube.patch(PodProtector, site.ref('invalid-selector'), { spec: { selector: INVALID } });
    // What kubectl shows: the column Available, and the Event under `describe`.
    await site.counted(0, 0, 'invalid-selector');
    await eventually(async () =>
      expect((await site.kube.list(Event, { namespace: site.namespace })).items).toMatchObject([
        { type: 'Warning', reason: 'InvalidSelector', involvedObject: { name: 'invalid-selector' } },
      ]),
    );
    await aggregator.stop();
    await site.protect(1, {}, 'not-counted');
    const counted = (await site.protector('stuck-reservation')).status?.cells?.[0] as CellStatus;
    const buckets = Array.from({ length: 12 }, (_, index) => ({
      startTime: ago(7200 - index),
      podName: `gone-${index}`,
    }));
    await writeCells(site, [{ ...counted, admissionHistory: { buckets } }], 'stuck-reservation');

    const notes = ['below-minimum', 'stuck-reservation', 'zero-minimum'];
    const failures = ['invalid-selector', 'no-pods', 'not-counted'];
    const [noted, ...failed] = await Promise.all(
      [notes, ...failures.map((name) => [name])].map((names) => status(['-n', site.namespace, ...names])),
    );
    expect([noted?.code, ...failed.map(({ code }) => code)]).toEqual([0, 1, 1, 1]);
    for (const name of notes) expect(noted?.stdout).toMatch(new RegExp(`/${name} .* ${name}\n(  .*\n)*  note: `));
    for (const [index, name] of failures.entries()) {
      expect(failed[index]?.stdout).toMatch(new RegExp(`/${name} .* ${name}\n(  .*\n)*  problem: `));
    }
    expect(failed[0]?.stdout).toMatch(/problem: spec.selector is invalid, so no pod is guarded: .*"in"/);
    expect(noted?.stdout).toContain('  reserved: gone-0 in cell east, 2h ago\n');
    expect(noted?.stdout).toMatch(/gone-9 .*\n {2}reserved: 2 more\n/);
  });

  it('fails for a workload that is selected and has no protector', async (context) => {
    const site = await Site.open(context, plane);
    const { namespace, kube } = site;
    const selected = { [`${P}/protect`]: 'true' };
    const leaving = workloadDraft(namespace, 'leaving', selected);
    await Promise.all([
      kube.create(Deployment, workloadDraft(namespace, 'web', selected)),
      kube.create(Deployment, workloadDraft(namespace, 'other', {})),
      kube.create(Deployment, { ...leaving, metadata: { ...leaving.metadata, finalizers: ['example.com/hold'] } }),
      kube.create(StatefulSet, workloadDraft(namespace, 'web', selected, { serviceName: 'web' })),
      site.protect(0, {}, 'deployment-web'),
    ]);
    await Promise.all([kube.delete(Deployment, site.ref('leaving')), aggregate(site)]);
    const [text, data] = await Promise.all([status(['-n', namespace]), json(['-n', namespace])]);
    context
      .expect(text.stdout)
      .toContain(`\nproblem: StatefulSet ${namespace}/web is selected for protection and has no`);
    context
      .expect(data)
      .toMatchObject({ code: 1, unprotectedWorkloads: [{ kind: 'StatefulSet', namespace, name: 'web' }] });
  });

  it('says what it could not check for want of rights, and never takes an unknown cell for alive', async (context) => {
    const { expect } = context;
    const site = await Site.open(context, plane);
    const { namespace } = site;
    await Promise.all([site.addReadyPods(1), site.protect(1)]);
    await aggregate(site);
    const user = await plane.addUser(uniqueName('on-call'));
    const refused = await status(['-n', namespace], user.kubeconfig);
    expect(refused).toMatchObject({ code: 1, stdout: '' });
    expect(refused.stderr).toMatch(/^error: .*cannot list.*podprotectors/);

    const rules = [{ apiGroups: [P, 'coordination.k8s.io'], resources: ['podprotectors', 'leases'], verbs: ['list'] }];
    await user.grant(rules, { namespace });
    const [blind, sighted] = await Promise.all([
      status(['-n', namespace], user.kubeconfig),
      json(['-n', namespace, '--liveness-namespace', namespace], user.kubeconfig),
    ]);
    expect(blind.code).toBe(1);
    expect(blind.stdout).toMatch(/ unknown\n {2}cell east: 1\/1 available, liveness unknown\n/);
    expect(blind.stderr).toMatch(/^warning: the cells' liveness is unknown \(--liveness-namespace/m);
    expect(sighted).toMatchObject({
      code: 0,
      unchecked: [expect.stringMatching(/^Deployments were not/), expect.stringMatching(/^StatefulSets were not/)],
    });
  });

  it('prints control characters in names as escapes', async (context) => {
    const site = await Site.open(context, plane);
    const odd = 'a\u001b[2J\u009b\u202e\nok';
    await site.protect(1, { selector: { matchExpressions: [{ key: 'app', operator: odd }] } as never });
    await writeCells(site, [{ cellID: odd, admissionHistory: { buckets: [{ startTime: ago(1), podName: odd }] } }]);
    const [text, data] = await Promise.all([
      status(['-n', site.namespace]),
      status(['-n', site.namespace, '-o', 'json']),
    ]);
    context.expect(text.stdout).toContain(String.raw`  cell a\u001b[2J\u009b\u202e\u000aok: 0/0`);
    context.expect(text.stdout + data.stdout).toMatch(/^[ -~\n]+$/);
    context.expect(text.stdout).not.toMatch(/^ok/m);
    context.expect(JSON.parse(data.stdout).protectors[0].reservations).toMatchObject([{ cell: odd, pod: odd }]);
  });

  it('fails, and prints no table, if the server is down or does not answer', async ({ expect }) => {
    const [down, mute] = await Promise.all([plane.proxy(), plane.proxy()]);
    mute.inject({ respond: { status: 200, body: '', keepOpen: true } });
    await down.stop();
    const [refused, unanswered] = await Promise.all([
      status([], down.kubeconfig),
      status(['--timeout=1s'], mute.kubeconfig),
    ]);
    expect(refused).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('ECONNREFUSED') });
    expect(unanswered).toMatchObject({
      code: 3,
      stdout: '',
      stderr: expect.stringContaining('gave no answer in 1000 ms'),
    });
  });

  it.for(['--liveness-namespace=a/b', '--timeout=0', '--selector=a in b', '--output=xml'])(
    'refuses %s',
    async (flag, { expect }) => {
      expect(await status([flag])).toMatchObject({ code: 2, stderr: expect.stringContaining(`${flag.split('=')[0]}`) });
    },
  );
});
