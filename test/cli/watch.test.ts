import { join } from 'node:path';
import { ConfigMap, type Kube, Pod } from 'kinform';
import type { ControlPlaneHandle } from 'kinform/testing';
import { beforeAll, expect, inject, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { freshNamespace, podDraft, sharedPlane, uniqueName } from '../support/plane.ts';
import { kinformCli, Spawned } from '../support/process.ts';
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
  await cli.waitFor(/MODIFIED +web +1\/1 +Running +0 +\d+s +10\.\S+ +node-\d +<none> +<none> +app=web\n/);
  expect(cli.lines[0]).toMatch(
    /^EVENT +NAME +READY +STATUS +RESTARTS +AGE +IP +NODE +NOMINATED NODE +READINESS GATES +LABELS$/,
  );
  expect(cli.stdout).not.toContain('other');
  cli.child.stdout.destroy();
  await kube.delete(Pod, pod);
  expect(await cli.exited).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/error|EPIPE/i) });
});

test('the lines for scripts keep the shape that they were released with', async () => {
  const namespace = await freshNamespace(kube);
  const first = await create(namespace, 'first');
  const [json, rows] = [watch(['cm', 'first', '-n', namespace, '-o', 'json']), watch(['cm/first', '-n', namespace])];
  await Promise.all([json, rows].map((cli) => cli.waitFor('synced: 1 object\n')));
  const changed = await kube.patch(ConfigMap, first, { data: { a: 'b' } });
  await Promise.all([json, rows].map((cli) => cli.waitFor('MODIFIED')));
  await kube.delete(ConfigMap, first);
  await Promise.all([json, rows].map((cli) => cli.waitFor(/DELETED.*\n/)));

  const whole = ({ metadata: { managedFields: _, ...metadata }, ...rest }, more = {}) => ({
    ...rest,
    metadata: { ...metadata, ...more },
  });
  expect(json.lines.map((line) => JSON.parse(line))).toEqual([
    { type: 'ADDED', object: whole(first) },
    { type: 'MODIFIED', object: whole(changed) },
    { type: 'DELETED', object: whole(changed, { resourceVersion: expect.any(String) }) },
  ]);
  for (const line of json.lines) expect(line).toMatch(/^\{"type":"[A-Z]+","object":\{/);
  expect(rows.lines.map((line) => line.replace(/\d+s$/, '0s'))).toEqual([
    'EVENT      NAME    DATA   AGE',
    'ADDED      first   0      0s',
    'MODIFIED   first   1      0s',
    'DELETED    first   1      0s',
  ]);
  await Promise.all([json.kill(), rows.kill()]);
});

test("a custom resource's values reach no format as control characters, and YAML reads back the same", async () => {
  const { crd, Widget } = widgets();
  const additionalPrinterColumns = [{ name: 'Phase\u0007', type: 'string', jsonPath: '.status.phase' }];
  Object.assign(crd.spec.versions[0], { additionalPrinterColumns });
  const [namespace] = await Promise.all([freshNamespace(kube), plane.installCrd(crd)]);
  const statuses = {
    a: { phase: 'x\u001b]0;title\u0007\ny', texts: ['\u202e', 'a\u009b\nb', 'a\tb\n', 'two\nlines\n', 'yes', '1:20'] },
    b: 'text',
    hidden: {},
  };
  for (const [name, status] of Object.entries(statuses))
    await kube.create(Widget, { metadata: { namespace, name }, status });
  const args = [crd.metadata.name, '-A', '--field-selector', 'metadata.name!=hidden'];
  const [rows, yaml] = [watch(args), watch([...args, '-o', 'yaml'])];
  await expect.poll(() => rows.lines).toHaveLength(3);
  expect(rows.lines.map((line) => line.split(/ +/))).toEqual([
    ['EVENT', 'NAMESPACE', 'NAME', 'PHASE\\u0007'],
    ['ADDED', namespace, 'a', 'x\\u001b]0;title\\u0007...'],
    ['ADDED', namespace, 'b', '-'],
  ]);
  await yaml.waitFor(/---\n.*type: ADDED\n/s);
  expect(yaml.lines.join('')).not.toMatch(/[\p{Cc}\u202e]/u);
  expect(parseAllDocuments(yaml.stdout, { version: '1.1' }).map((document) => document.toJS())).toMatchObject([
    { type: 'ADDED', object: { kind: 'Widget', status: statuses.a } },
    { type: 'ADDED', object: { kind: 'Widget', status: statuses.b } },
  ]);
  expect((await Promise.all([rows.kill(), yaml.kill()])).map(({ code }) => code)).toEqual([0, 0]);
});

test("the server's warning is printed once, however many requests bring it", async () => {
  const { crd } = widgets();
  Object.assign(crd.spec.versions[0], { deprecated: true, deprecationWarning: 'use gadgets' });
  await plane.installCrd(crd);
  const cli = watch([crd.metadata.name, '-n', 'default', '-n', 'kube-public']);
  await Promise.all([cli.waitFor('synced'), cli.waitFor('Warning')]);
  expect((await cli.kill()).stderr.match(/^Warning.*/gm)).toEqual(['Warning: use gadgets']);
});

test('a watch of ReplicationControllers asks for no bookmarks, which Kubernetes 1.29 cannot put in a Table', async () => {
  const proxy = await plane.proxy();
  proxy.inject({ match: 'sendInitialEvents', respond: { status: 422 } });
  const watches = () => proxy.requests.map(({ url }) => url).filter((url) => /^(?!.*sendInitial).*watch=/.test(url));
  const cli = watch(['rc,cm'], proxy);
  await expect.poll(watches).toHaveLength(2);
  expect(watches().filter((url) => url.includes('allowWatchBookmarks=true'))).toEqual([
    expect.stringContaining('configmaps'),
  ]);
  await cli.kill();
});

test('an object that cannot be printed is reported, and the others still are', async () => {
  const { crd, Widget } = widgets();
  const [namespace] = await Promise.all([freshNamespace(kube), plane.installCrd(crd)]);
  const status = JSON.parse(`${'['.repeat(900)}${']'.repeat(900)}`);
  await kube.create(Widget, { metadata: { namespace, name: 'deep' }, status });
  const script = join(inject('compiled'), 'src/cli/main.js');
  const args = ['--stack-size=200', script, 'watch', crd.metadata.name, '-n', namespace, '-o', 'yaml'];
  const cli = new Spawned(process.execPath, args, { kubeconfig: plane.kubeconfig });
  await cli.waitFor(`error: cannot print ADDED ${namespace}/deep`);
  await kube.create(Widget, { metadata: { namespace, name: 'flat' } });
  await cli.waitFor('name: flat');
  await cli.kill();
});

test('several objects need no more than a Role that names them', async () => {
  const namespace = await freshNamespace(kube);
  await Promise.all(['a', 'b', 'c'].map((name) => create(namespace, name)));
  const rules = [{ apiGroups: [''], resources: ['configmaps'], resourceNames: ['a', 'b'], verbs: ['list', 'watch'] }];
  const cli = watch(['cm', 'b', 'a', 'b', '-o=name'], await plane.addUser(uniqueName(), { rules, namespace }));
  await cli.waitFor('synced: 2 objects');
  await kube.delete(ConfigMap, { namespace, name: 'a' });
  await expect.poll(() => cli.lines).toEqual(['configmap/a', 'configmap/b', 'configmap/a']);
  await cli.kill();
});

test('a relist prints what has changed, and not the rows whose ages have only moved', async () => {
  const namespace = await freshNamespace(kube);
  await Promise.all([create(namespace, 'changed'), create(namespace, 'same')]);
  const proxy = await plane.proxy();
  const cli = watch(['cm', '-n', namespace, '--no-headers', '--sort-by=.metadata.nane'], proxy);
  await cli.waitFor('no object has a text or a number at the path of --sort-by');
  const outage = proxy.inject({ respond: { status: 503 } });
  proxy.reset();
  await cli.waitFor('stale');
  await kube.patch(ConfigMap, { namespace, name: 'changed' }, { data: { a: 'b' } });
  const expired = proxy.inject({ match: /^(?!.*sendInitialEvents).*watch=/, times: 1, respond: { status: 410 } });
  outage.remove();
  await cli.waitFor('MODIFIED');
  await create(namespace, 'last');
  await cli.waitFor(/last.*\n/);
  expect(expired.hits).toBe(1);
  expect(cli.lines.map((line) => line.split(/ +/).slice(0, 3).join(' '))).toEqual([
    'ADDED changed 0',
    'ADDED same 0',
    'MODIFIED changed 1',
    'ADDED last 0',
  ]);
  await cli.kill();
});

test.each([
  [['podz'], 2, 'no resource called "podz"'],
  [['pods,'], 2, 'name resources'],
  [['pod/a', 'b'], 2, 'name objects as in'],
  [['bindings'], 2, 'cannot be watched'],
  [['pods', '-l', 'a in ('], 2, 'selector'],
  [['pods', '--field-selector', 'spec.colour=red'], 1, 'spec.colour'],
  [['pods', '--as', 'nobody'], 1, /cannot (list|watch) pods in namespace "default"/],
])('%j exits with %i', async (args, code, message) => {
  const outcome = await watch(args).exited;
  expect(outcome).toMatchObject({ code, stdout: '' });
  expect(outcome.stderr.trimEnd().split('\n').at(-1)).toMatch(message);
});
