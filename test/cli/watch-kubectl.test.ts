// Compares the first rows of `kinform watch` with what the real `kubectl get` prints for the same arguments.
import { type Kube, Pod } from 'kinform';
import type { ControlPlaneHandle } from 'kinform/testing';
import { beforeAll, expect, test } from 'vitest';
import { freshNamespace, podDraft, sharedPlane } from '../support/plane.ts';
import { kinformCli, Spawned } from '../support/process.ts';
import { widgets } from '../testing/widgets.ts';

let plane: ControlPlaneHandle;
let kube: Kube;
let namespace: string;
const [bare, printed] = [widgets(), widgets()];

/** Far enough back, and far enough from the next whole day, that the text of its age stays put. */
const daysAgo = (days) => new Date(Date.now() - (days + 0.5) * 86_400_000).toISOString().replace(/\.\d+/, '');

async function kubectl(args: string[], input = '') {
  const run = new Spawned(plane.binaries.kubectl, [...args, '--cache-dir', `${plane.dir}/kubectl-cache`], plane);
  run.child.stdin.end(input);
  const { code, stdout, stderr } = await run.exited;
  expect(code, stderr).toBe(0);
  return stdout;
}

beforeAll(async () => {
  plane = await sharedPlane();
  kube = await plane.connect();
  const column = (name, type, jsonPath, priority = 0) => ({ name, type, jsonPath, priority });
  const additionalPrinterColumns = [
    column('Phase', 'string', '.status.phase'),
    column('Ready Replicas', 'integer', '.status.ready'),
    column('Ratio', 'number', '.status.ratio', 1),
    column('Paused', 'boolean', '.status.paused'),
    column('Hosts', 'string', '.status.hosts', 1),
    column('Renewed', 'date', '.status.renewed'),
  ];
  Object.assign(printed.crd.spec.versions[0], { additionalPrinterColumns });
  [namespace] = await Promise.all([freshNamespace(kube), plane.installCrd(bare.crd), plane.installCrd(printed.crd)]);

  const labels = { suite: namespace };
  const object = (apiVersion, kind, name, rest = {}, own = {}) => ({
    apiVersion,
    kind,
    metadata: { name, labels: { ...labels, ...own } },
    ...rest,
  });
  const selector = { matchLabels: { app: 'none' } };
  const containers = [{ name: 'app', image: 'example.invalid/app:1' }];
  const template = { metadata: { labels: selector.matchLabels }, spec: { containers } };
  const job = { suspend: true, template: { spec: { containers, restartPolicy: 'Never' } } };
  const status = { phase: 'Up and running', ready: 1e7, ratio: 0.25, paused: false, hosts: ['a', 'b'] };
  const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const items = [
    object('v1', 'ConfigMap', 'large', { data: { size: '1Gi', text: 'v3' } }, { 'example.com/tier': 'web' }),
    object('v1', 'ConfigMap', 'medium', { data: { size: '900Mi', text: 'v1' } }, { zone: 'a' }),
    object('v1', 'ConfigMap', 'small', { data: { size: '1500k', text: 'v2' } }),
    object('v1', 'ConfigMap', 'unsized'),
    object('v1', 'Secret', 'token', { stringData: { token: 'secret' } }),
    object('v1', 'Service', 'web', { spec: { selector: { app: 'none' }, ports: [{ port: 80 }] } }),
    object('v1', 'ServiceAccount', 'app'),
    object('v1', 'PersistentVolumeClaim', 'data', { spec: claim }),
    object('v1', 'Event', 'web.1', {
      involvedObject: { kind: 'Pod', namespace, name: 'web' },
      type: 'Warning',
      reason: 'BackOff',
      message: 'Back-off restarting failed container\nsecond line',
      source: { component: 'kubelet', host: 'node-1' },
      count: 7,
      firstTimestamp: daysAgo(30),
      lastTimestamp: daysAgo(20),
    }),
    object('apps/v1', 'Deployment', 'web', { spec: { replicas: 0, selector, template } }),
    object('apps/v1', 'StatefulSet', 'db', { spec: { serviceName: 'db', replicas: 0, selector, template } }),
    object('apps/v1', 'DaemonSet', 'agent', { spec: { selector, template } }),
    object('batch/v1', 'Job', 'migrate', { spec: job }),
    object('batch/v1', 'CronJob', 'nightly', {
      spec: { schedule: '0 0 * * *', suspend: true, jobTemplate: { spec: job } },
    }),
    object('networking.k8s.io/v1', 'Ingress', 'web', { spec: { rules: [{ host: 'example.com' }] } }),
    object('coordination.k8s.io/v1', 'Lease', 'leader', { spec: { holderIdentity: 'one' } }),
    object('rbac.authorization.k8s.io/v1', 'Role', 'reader'),
    object(bare.Widget.apiVersion, 'Widget', 'plain'),
    object(printed.Widget.apiVersion, 'Widget', 'full', { status: { ...status, renewed: daysAgo(12) } }),
    object(printed.Widget.apiVersion, 'Widget', 'empty'),
  ];
  await kubectl(['create', '-n', namespace, '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));

  const draft = podDraft(namespace, 'web', { labels, inert: true });
  const pod = await kube.create(Pod, {
    ...draft,
    spec: { containers, initContainers: [{ name: 'init', image: 'i' }] },
  });
  const init = {
    ...{ name: 'init', image: 'i', imageID: '', ready: false, restartCount: 4 },
    state: { waiting: { reason: 'CrashLoopBackOff' } },
    lastState: { terminated: { exitCode: 1, finishedAt: daysAgo(10) } },
  };
  const patch = JSON.stringify({ status: { initContainerStatuses: [init] } });
  await kubectl(['patch', 'pod', pod.metadata.name, '-n', namespace, '--subresource=status', '-p', patch]);
});

/** The cells of each line, cut where the titles above them start. The ages of new objects differ from run to run. */
function cellsOf(text: string, headers: boolean): string[][] {
  const young = (cell) => cell.trim().replace(/^(\d+m)?\d+[ms]$/, 'young');
  return text
    .trimEnd()
    .split('\n\n')
    .flatMap((table) => {
      const lines = table.split('\n');
      const starts = [...lines[0].matchAll(/(?<=^| {3})\S/g)].map(({ index }) => index);
      const cut = (line) => (headers ? starts.map((at, i) => line.slice(at, starts[i + 1])) : line.split(/ {3,}/));
      return lines.map((line) => cut(line).map(young));
    });
}

/** kubectl's tables as a pipe gets them: with `-` for an empty cell, and no time of the last restart. */
function forScripts(rows: string[][]): string[][] {
  return rows.map((cells) => cells.map((cell) => cell.replace(/ \(\w+ ago\)$/, '') || '-'));
}

/** Returns the rows that both printed. */
async function compare(args: string[]) {
  const headers = !(args.includes('--no-headers') || args.includes('-o=name'));
  const cli = kinformCli(['watch', ...args], plane);
  const expected = forScripts(cellsOf(await kubectl(['get', ...args]), headers));
  await cli.waitFor('synced');
  const withoutEvent = () => cli.stdout.replace(/^(EVENT|ADDED) +/gm, '');
  await expect.poll(() => cellsOf(withoutEvent(), headers)).toEqual(expected);
  await cli.kill();
  return expected.map((cells) => cells.join(' | '));
}

const KINDS = 'po,cm,secrets,svc,sa,pvc,deploy,sts,ds,jobs,cj,ing,leases,roles';

test.each([[[]], [['-o=wide']]])('16 kinds in one watch, with %j', async (flags) => {
  const kinds = [KINDS, bare.crd.metadata.name, printed.crd.metadata.name].join();
  const rows = await compare([kinds, `-n=${namespace}`, `-l=suite=${namespace}`, ...flags]);
  expect(rows.filter((row) => row.startsWith('NAME '))).toHaveLength(16);
  expect(rows[1]).toMatch(/^pod\/web \| 0\/1 \| Init:CrashLoopBackOff \| 4 \| young/);
  expect(rows.at(-1)).toMatch(/full \| Up and running \| 10000000 .* 12d$/);
});

test.each([[[]], [['-o=wide']]])("an Event's line has its name, and then kubectl's columns, with %j", async (flags) => {
  const args = ['events', `-n=${namespace}`, `-l=suite=${namespace}`, ...flags];
  const cli = kinformCli(['watch', ...args], plane);
  const [titles, cells] = forScripts(cellsOf(await kubectl(['get', ...args]), true));
  // With `-o wide`, kubectl has the name last.
  const end = titles.indexOf('NAME') < 0 ? undefined : -1;
  await expect
    .poll(() => cellsOf(cli.stdout, true))
    .toEqual([
      ['EVENT', 'NAME', ...titles.slice(0, end)],
      ['ADDED', 'web.1', ...cells.slice(0, end)],
    ]);
  expect(cli.lines[1]).toMatch(/ 20d +Warning +BackOff +pod\/web .* Back-off restarting failed container\.\.\./);
  await cli.kill();
});

test.each([
  'nodes -o wide',
  'cm -A -l suite=NS -L example.com/tier,zone -L missing --show-labels=true',
  'cm -n NS --no-headers --sort-by .data.size',
  'cm -n NS --show-kind --sort-by={.data.text}',
  'cm,deploy -n NS -o=name',
  'cm/large svc/web -n NS',
  'all -n NS -l suite=NS',
])('%s', async (line) => {
  expect((await compare(line.replaceAll('NS', namespace).split(' '))).length).toBeGreaterThan(3);
});
