import { ConfigMap, type Kube, Pod } from 'kinform';
import type { ControlPlaneHandle } from 'kinform/testing';
import { beforeAll, expect, test } from 'vitest';
import { freshNamespace, podDraft, sharedPlane, uniqueName } from '../support/plane.ts';
import { kinformCli, type Spawned } from '../support/process.ts';
import { widgets } from '../testing/widgets.ts';

let plane: ControlPlaneHandle;
let kube: Kube;

beforeAll(async () => {
  plane = await sharedPlane();
  kube = await plane.connect();
});

const watch = (args: string[], { kubeconfig }: { kubeconfig: string } = plane) =>
  kinformCli(['watch', ...args], { kubeconfig });
const create = (namespace, name, labels = {}, data = {}) =>
  kube.create(ConfigMap, { metadata: { namespace, name, labels }, data });
const events = (cli: Spawned) =>
  cli.lines.map((line) => JSON.parse(line)).map(({ type, object }) => `${type} ${object.metadata.name}`);

test('prints a JSON line an event, says when it is stale and why, and misses nothing', async () => {
  const [one, two, other] = await Promise.all([1, 2, 3].map(() => freshNamespace(kube)));
  const labels = { tier: 'web' };
  const first = await create(one, 'first', labels, { text: '\u001b[2J\u009b\u202e\u2028☃' });
  await Promise.all([create(other, 'elsewhere', labels), create(one, 'unlabelled')]);
  const proxy = await plane.proxy();
  const cli = watch(['cm', '-n', one, '-n', two, '-l', 'tier in (web)', '-o', 'json'], proxy);
  await cli.waitFor('synced: 1 object');
  await expect.poll(() => events(cli)).toEqual(['ADDED first']);
  const { managedFields: _, ...metadata } = first.metadata;
  expect(JSON.parse(cli.lines[0])).toEqual({ type: 'ADDED', object: { ...first, metadata } });
  expect(cli.lines[0]).not.toMatch(/[\p{Cc}\u202e\u2028]/u);

  const second = await create(two, 'second', labels);
  await expect.poll(() => events(cli)).toContain('ADDED second');
  await kube.patch(ConfigMap, second, { data: { changed: 'yes' } });
  await expect.poll(() => events(cli)).toContain('MODIFIED second');
  const outage = proxy.inject({ respond: { status: 503 } });
  proxy.reset();
  await cli.waitFor(/stale: .*Service Unavailable/);
  await kube.delete(ConfigMap, first);
  outage.remove();
  await expect.poll(() => events(cli)).toEqual(['ADDED first', 'ADDED second', 'MODIFIED second', 'DELETED first']);
  await cli.waitFor(/stale: .*\nsynced/s);
  expect(await cli.kill('SIGINT')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining(`namespaces "${one}", "${two}"`),
  });
});

test("with no terminal, prints rows for one object in the context's namespace, and ends quietly when the reader goes", async () => {
  const namespace = await freshNamespace(kube);
  const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['list', 'watch'] }];
  const cli = watch(['po/web', '-o', 'wide', '--show-labels'], await plane.addUser(uniqueName(), { rules, namespace }));
  await cli.waitFor('synced: 0 objects');
  await kube.create(Pod, podDraft(namespace, 'other'));
  const pod = await kube.create(Pod, podDraft(namespace, 'web', { labels: { app: 'web' } }));
  await cli.waitFor(/MODIFIED +web +1\/1 +Running +0 +\d+s +10\.\S+ +node-\d +app=web\n/);
  expect(cli.lines[0]).toMatch(/^EVENT +NAME +READY +STATUS +RESTARTS +AGE +IP +NODE +LABELS$/);
  expect(cli.stdout).not.toContain('other');
  cli.child.stdout.destroy();
  await kube.delete(Pod, pod);
  expect(await cli.exited).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/error|EPIPE/i) });
});

test('shows a custom resource in all namespaces, whatever its status holds', async () => {
  const { crd, Widget } = widgets();
  const [namespace] = await Promise.all([freshNamespace(kube), plane.installCrd(crd)]);
  const statuses = { a: { phase: 'x\u001b]0;title\u0007\ny' }, b: { conditions: [null, 7] }, c: 'text', hidden: {} };
  for (const [name, status] of Object.entries(statuses))
    await kube.create(Widget, { metadata: { namespace, name }, status });
  const cli = watch([crd.metadata.name, '-A', '--field-selector', 'metadata.name!=hidden']);
  await expect.poll(() => cli.lines).toHaveLength(4);
  expect(cli.lines.map((line) => line.split(/ +/).slice(0, 4)).sort()).toEqual([
    ['ADDED', namespace, 'a', 'x\\u001b]0;title\\u0007\\u000ay'],
    ['ADDED', namespace, 'b', '-'],
    ['ADDED', namespace, 'c', '-'],
    ['EVENT', 'NAMESPACE', 'NAME', 'STATUS'],
  ]);
  expect((await cli.kill()).code).toBe(0);
});

test.each([
  [['podz'], 2, 'no resource called "podz"'],
  [['pods,services'], 2, 'name one resource'],
  [['bindings'], 2, 'cannot be watched'],
  [['pods', '-l', 'a in ('], 2, 'selector'],
  [['pods', '--field-selector', 'spec.colour=red'], 1, 'spec.colour'],
  [['pods', '--as', 'nobody'], 1, /cannot (list|watch) pods in namespace "default"/],
])('%j exits with %i', async (args, code, message) => {
  const outcome = await watch(args).exited;
  expect(outcome).toMatchObject({ code, stdout: '' });
  expect(outcome.stderr.trimEnd().split('\n').at(-1)).toMatch(message);
});
