import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  ConfigMap,
  CustomResourceDefinition,
  Deployment,
  defineResource,
  ForbiddenError,
  type Kube,
  Namespace,
  Node,
  NotFoundError,
  Pod,
  SelfSubjectReview,
} from 'kinform';
import type { ControlPlaneHandle } from 'kinform/testing';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { z } from 'zod';
import { freshNamespace, podDraft, sharedPlane, uniqueName } from '../support/plane.ts';
import { widgets } from './widgets.ts';

let plane: ControlPlaneHandle;
let kube: Kube;

beforeAll(async () => {
  plane = await sharedPlane();
  kube = await plane.connect();
});

const running = (pod) => expect.poll(async () => (await kube.get(Pod, pod)).status?.phase).toBe('Running');

test("a Deployment's pods are bound, become available, and go with it", async () => {
  const namespace = await freshNamespace(kube);
  const labels = { app: 'web' };
  const template = { metadata: { labels }, spec: podDraft(namespace, '').spec };
  const spec = { replicas: 4, selector: { matchLabels: labels }, template };
  const deployment = await kube.create(Deployment, { metadata: { namespace, name: 'web' }, spec });
  await expect.poll(async () => (await kube.get(Deployment, deployment)).status?.availableReplicas).toBe(4);
  const { items } = await kube.list(Pod, { namespace });
  for (const pod of items) expect(pod.spec?.nodeName).toMatch(/^node-[123]$/);
  expect(new Set(items.map(({ status }) => status?.podIP)).size).toBe(4);
  await kube.delete(Deployment, deployment);
  await expect.poll(async () => (await kube.list(Pod, { namespace })).items).toEqual([]);
});

test('the stand-in respects the opt-out, a status set by a test, and finalizers', async () => {
  const namespace = await freshNamespace(kube);
  const inert = await kube.create(Pod, podDraft(namespace, 'inert', { inert: true }));
  const pod = await kube.create(Pod, podDraft(namespace, 'web'));
  await running(pod);
  const conditions = [{ type: 'Ready', status: 'False' as const }];
  await kube.patch(Pod, pod, { status: { conditions } }, { subresource: 'status' });
  await kube.patch(Pod, pod, { metadata: { finalizers: ['example.com/hold'] } });
  await kube.delete(Pod, pod);
  await expect.poll(async () => (await kube.get(Pod, pod)).metadata.deletionGracePeriodSeconds).toBe(0);
  expect((await kube.get(Pod, pod)).status?.conditions).toMatchObject(conditions);
  expect(await kube.get(Pod, inert)).toEqual(inert);
  await kube.patch(Pod, pod, { metadata: { finalizers: null } });
  await expect(kube.get(Pod, pod)).rejects.toThrow(NotFoundError);
});

test('a pod waits for a schedulable node that it selects', async () => {
  const name = uniqueName('node');
  const draft = podDraft(await freshNamespace(kube), 'picky');
  const pod = await kube.create(Pod, { ...draft, spec: { ...draft.spec, nodeSelector: { pool: name } } });
  for (const [suffix, unschedulable] of [
    ['cordoned', true],
    ['open', false],
  ] as const) {
    const metadata = { name: `${name}-${suffix}`, labels: { pool: name } };
    const node = await kube.create(Node, { metadata, spec: { unschedulable } });
    onTestFinished(async () => void (await kube.delete(Node, node)));
  }
  await running(pod);
  expect((await kube.get(Pod, pod)).spec?.nodeName).toBe(`${name}-open`);
});

test('a user has just the rights granted, from the moment that the call resolves', async () => {
  const namespace = await freshNamespace(kube);
  const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list'] }];
  const name = `${uniqueName()}, O=system:masters "é"`;
  const user = await plane.addUser(name, { rules, namespace, groups: ['team'] });
  const client = await user.connect();
  expect(client.namespace).toBe(namespace);
  expect((await client.list(ConfigMap, { namespace })).items).toEqual([]);
  await expect(client.list(ConfigMap)).rejects.toThrow(ForbiddenError);
  const { status } = await client.create(SelfSubjectReview, { metadata: {} });
  expect(status?.userInfo).toMatchObject({ username: name, groups: ['team', 'system:authenticated'] });

  const revoke = await user.grant([{ apiGroups: [''], resources: ['namespaces'], verbs: ['get'] }]);
  expect((await client.get(Namespace, namespace)).metadata.name).toBe(namespace);
  await revoke();
  await expect(client.get(Namespace, namespace)).rejects.toThrow(ForbiddenError);
});

test('rights granted to a user who may already do anything can be taken back', async () => {
  const user = await plane.addUser(uniqueName(), { rules: [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }] });
  const revoke = await user.grant([{ nonResourceURLs: ['/metrics'], verbs: ['get'] }]);
  const client = await user.connect();
  await revoke();
  await expect(client.request({ path: '/metrics' })).rejects.toThrow(ForbiddenError);
});

test('installs the CRDs of a file saved on Windows, and they are served at once', async () => {
  const [first, second] = [widgets(), widgets()];
  const exported = { ...second.crd, metadata: { ...second.crd.metadata, uid: 'elsewhere', resourceVersion: '7' } };
  const documents = [first.crd, { kind: 'Namespace' }, { kind: 'List', items: [exported] }];
  const text = `\ufeff${documents.map((document) => stringify(document)).join('---\n')}---\n`;
  const path = join(plane.dir, `${uniqueName()}.yaml`);
  await writeFile(path, text.replaceAll('\n', '\r\n'), 'utf16le');
  await plane.installCrd(path);
  for (const { Widget } of [first, second]) expect((await kube.list(Widget, { retry: false })).items).toEqual([]);
  await expect(plane.installCrd(widgets(first.Widget.group, 'rivals').crd)).rejects.toThrow('already in use');
});

test('installs defined resources, with the versions of one kind in one CRD', async () => {
  const group = `${uniqueName()}.example.com`;
  const define = (kind, version) => {
    const spec = z.object({ size: z.int().default(1) });
    return defineResource({ group, version, kind, plural: `${kind.toLowerCase()}s`, namespaced: true, spec });
  };
  const [V1, V2, Bolt, Nut] = [define('App', 'v1'), define('App', 'v2'), define('Bolt', 'v1'), define('Nut', 'v1')];
  await Promise.all([plane.installCrd([V1, Bolt, V2, V1]), plane.installCrd(Nut)]);
  const { spec } = await kube.get(CustomResourceDefinition, `apps.${group}`);
  expect(spec.versions.map(({ name }) => name).sort()).toEqual(['v1', 'v2']);
  const metadata = { namespace: await freshNamespace(kube), name: 'one' };
  for (const type of [V2, Bolt, Nut])
    expect((await kube.create(type, { metadata, spec: {} })).spec).toEqual({ size: 1 });
  await expect(plane.installCrd(widgets().Widget)).rejects.toThrow('resource() has no schema');
});

test('refuses a file that is absent or holds no CRD', async () => {
  await expect(plane.installCrd(join(plane.dir, 'absent.yaml'))).rejects.toThrow(/absent\.yaml.*no such file/);
  await expect(plane.installCrd(plane.kubeconfig)).rejects.toThrow('holds no CustomResourceDefinition');
});
