import { getEventListeners } from 'node:events';
import {
  ConfigMap,
  ForbiddenError,
  Node,
  Pod,
  StoppedError,
  TimeoutError,
  UsageError,
  VolumeAttachment,
} from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, test, vi } from 'vitest';
import { freshNamespace, podDraft, sharedPlane, uniqueName } from '../support/plane.ts';
import { attach, viewOf } from './support.ts';

const plane = await sharedPlane();
const kube = await plane.connect();

const names = (objects) => objects.map(({ metadata }) => metadata.name).sort();
const addPod = (namespace, name, nodeName, labels?) =>
  kube.create(Pod, podDraft(namespace, name, { nodeName, labels, inert: true }));
const remove = (pod) => kube.delete(Pod, pod, { gracePeriodSeconds: 0 });

test('reads nodes, pods and attachments by name and by index', async () => {
  const [a, b, node] = [await freshNamespace(kube), await freshNamespace(kube), uniqueName()];
  await kube.create(Node, { metadata: { name: node, labels: { zone: node } } });
  await Promise.all([addPod(a, 'one', node, { app: node }), addPod(b, 'two', node), addPod(a, 'unbound')]);
  await attach(kube, node, node);
  const cluster = viewOf(kube, {
    nodes: { indexes: { zone: ({ metadata }) => metadata.labels?.zone } },
    pods: { namespaces: [a, b], indexes: { app: ({ metadata }) => metadata.labels?.app } },
    volumeAttachments: { indexes: { volume: ({ spec }) => spec.source.persistentVolumeName } },
  });
  const extra = cluster.factory.informer(ConfigMap, { namespaces: [a] });
  await Promise.all([cluster.start(), cluster.start()]);
  await cluster.start();
  const { nodes, pods, volumeAttachments: volumes } = cluster;
  const found = [nodes.get(node), ...nodes.byIndex('zone', node), volumes.get(node), ...volumes.listByNode(node)];
  expect(names([...found, ...volumes.byIndex('volume', node)])).toEqual(Array(5).fill(node));
  expect([names(nodes.list()), names(volumes.list())]).toEqual(Array(2).fill(expect.arrayContaining([node])));
  expect(names(pods.list())).toEqual(['one', 'two', 'unbound']);
  expect(names(pods.listByNode(node))).toEqual(['one', 'two']);
  expect(names(pods.listByNamespace(a))).toEqual(['one', 'unbound']);
  expect([pods.listByNode(''), pods.listByNamespace(''), pods.get(b, 'one')]).toEqual([[], [], undefined]);
  expect(pods.byIndex('app', node)).toEqual([pods.get(a, 'one')]);
  expect(() => pods.byIndex('nope', '')).toThrow('the known ones are: "app", "spec.nodeName"');
  expect([extra.freshness.state, cluster.factory.informers.length]).toEqual(['synced', 4]);
  await Promise.all([cluster.stop(), cluster.stop()]);
  expect(extra.freshness.state).toBe('stopped');
  await expect(cluster.start()).rejects.toThrow(StoppedError);
});

test('watches only what was asked for, and resyncs it', async () => {
  const clock = new FakeClock();
  const proxy = await plane.proxy();
  const cluster = viewOf(await proxy.connect({ clock }), { nodes: true, resyncMs: 5000 });
  const onUpdate = vi.fn();
  cluster.nodes.informer.subscribe({ onUpdate });
  await cluster.start();
  await clock.advance(5000);
  expect(onUpdate).toHaveBeenCalledWith(expect.anything(), expect.anything(), { resync: true });
  expect(new Set(proxy.requests.map(({ path }) => path))).toEqual(new Set(['/api/v1/nodes']));
  expect(() => cluster.pods).toThrow('{ pods: true }');
  expect([cluster.volumeAttachments, cluster.volumeAttachmentsError]).toEqual([undefined, undefined]);
});

test('refuses bad options at once', () => {
  for (const options of [{ node: true }, { syncTimeoutMs: '30s' }, { volumeAttachments: { index: {} } }]) {
    expect(() => viewOf(kube, options)).toThrow(UsageError);
  }
});

test('refuses to drop fields, since a pod without its node would pass for one that has left', () => {
  for (const shape of [{ select: ['metadata.labels'] }, { metadataOnly: true }, { transform: (pod) => pod }]) {
    expect(() => viewOf(kube, { pods: shape })).toThrow('holds whole objects');
  }
});

test('any number wait for a node that does not exist yet, and leave nothing behind', async () => {
  const clock = new FakeClock();
  const cluster = viewOf(await plane.connect({ clock }), { nodes: true });
  await cluster.start();
  const node = uniqueName();
  const { signal } = new AbortController();
  const cordoned = vi.fn(({ spec }) => spec.unschedulable);
  const waits = Array.from({ length: 500 }, () => cluster.nodes.waitFor(node, cordoned, { signal, timeoutMs: 1000 }));
  await kube.create(Node, { metadata: { name: node } });
  await kube.patch(Node, node, { spec: { unschedulable: true } });
  expect(new Set(names(await Promise.all(waits)))).toEqual(new Set([node]));
  expect(await Promise.race([cluster.nodes.waitFor(node, cordoned), new Promise(setImmediate)])).toBe(
    cluster.nodes.get(node),
  );
  cordoned.mockClear();
  await kube.patch(Node, node, { spec: { unschedulable: false } });
  await cluster.nodes.waitFor(node, ({ spec }) => !spec.unschedulable);
  expect([cordoned.mock.calls.length, clock.pending, getEventListeners(signal, 'abort')]).toEqual([0, 0, []]);
});

test('a wait rejects if its predicate throws, on abort and on stop', async () => {
  const [namespace, node] = [await freshNamespace(kube), uniqueName()];
  await addPod(namespace, 'stays', node);
  const cluster = viewOf(kube, { nodes: true, pods: { namespaces: [namespace] } });
  await cluster.start();
  await expect(cluster.nodes.waitFor('node-1', () => JSON.parse('{'))).rejects.toThrow(SyntaxError);
  const caller = new AbortController();
  const outcomes = Promise.allSettled([
    cluster.nodes.waitFor(node, () => true, { signal: caller.signal }),
    cluster.nodes.waitFor(node, () => true),
    cluster.pods.waitUntilGone(node),
  ]);
  caller.abort('enough');
  await cluster.stop();
  expect((await outcomes).map(({ reason }) => reason)).toEqual([
    'enough',
    expect.any(StoppedError),
    expect.any(StoppedError),
  ]);
});

test("waits for a node's pods and volumes to leave", async () => {
  const [namespace, node] = [await freshNamespace(kube), uniqueName()];
  const [pod] = await Promise.all([addPod(namespace, 'goes', node), addPod(namespace, 'stays', node)]);
  await attach(kube, node, node);
  const cluster = viewOf(kube, { pods: { namespaces: [namespace] }, volumeAttachments: true });
  await cluster.start();
  const ignore = ({ metadata }) => metadata.name === 'stays';
  await expect(cluster.pods.waitUntilGone(node, { ignore, timeoutMs: 1 })).rejects.toThrow(`1 left: ${namespace}/goes`);
  await expect(cluster.volumeAttachments.waitUntilDetached(node, { timeoutMs: 1 })).rejects.toThrow(TimeoutError);
  await expect(cluster.pods.waitUntilGone(node, { ignore: async () => false })).rejects.toThrow('must not be async');
  await expect(cluster.volumeAttachments.waitUntilDetached(undefined)).rejects.toThrow(UsageError);
  const waits = [cluster.pods.waitUntilGone(node, { ignore }), cluster.volumeAttachments.waitUntilDetached(node)];
  await Promise.all([...waits, remove(pod), kube.delete(VolumeAttachment, node)]);
  expect([names(cluster.pods.listByNode(node)), cluster.volumeAttachments.listByNode(node)]).toEqual([['stays'], []]);
});

test('a node whose pods are not watched does not pass for an empty one', async () => {
  const [namespace, here, there] = [await freshNamespace(kube), uniqueName(), uniqueName()];
  const [near, far] = await Promise.all([addPod(namespace, 'near', here), addPod(namespace, 'far', there)]);
  const selectors = [
    `spec.nodeName=${here}`,
    `spec.host==${here}`,
    `metadata.namespace=${namespace},spec.nodeName!=,spec.nodeName!=${there}`,
  ];
  const views = selectors.map((fieldSelector) => viewOf(kube, { pods: { fieldSelector } }));
  const waits = [];
  for (const [at, cluster] of views.entries()) {
    await cluster.start();
    const { pods } = cluster;
    const refusal = { name: 'UsageError', message: expect.stringContaining(selectors[at]) };
    expect(names(pods.list())).toEqual(['near']);
    await expect(pods.waitUntilGone(there)).rejects.toMatchObject(refusal);
    await expect(pods.informer.waitFor(far, (pod) => !pod)).rejects.toMatchObject(refusal);
    await expect(pods.waitUntilGone(here, { timeoutMs: 1 })).rejects.toThrow('1 left');
    waits.push(
      pods.waitUntilGone(here),
      pods.informer.waitFor(near, (pod) => !pod),
    );
  }
  await Promise.all([...waits, remove(near)]);
});

test('a view that selects some pods of a node waits for those alone', async () => {
  const [namespace, node] = [await freshNamespace(kube), uniqueName()];
  const [pod] = await Promise.all([addPod(namespace, 'goes', node, { app: 'web' }), addPod(namespace, 'stays', node)]);
  const options = { namespaces: [namespace], labelSelector: 'app=web', fieldSelector: 'status.phase=Pending' };
  const cluster = viewOf(kube, { pods: options });
  await cluster.start();
  await expect(cluster.pods.waitUntilGone(node, { timeoutMs: 1 })).rejects.toThrow(`1 left: ${namespace}/goes`);
  await Promise.all([cluster.pods.waitUntilGone(node), remove(pod)]);
});

test('a pod leaves a view of unbound pods when it is bound', async () => {
  const namespace = await freshNamespace(kube);
  const bound = await addPod(namespace, 'bound', uniqueName());
  const cluster = viewOf(kube, { pods: { namespaces: [namespace], fieldSelector: 'spec.nodeName=' } });
  await cluster.start();
  expect(await cluster.pods.informer.waitFor(bound, (pod) => !pod)).toBeUndefined();
});

test('pods in a namespace that the view drops do not pass for gone', async () => {
  const [a, b, node] = [await freshNamespace(kube), await freshNamespace(kube), uniqueName()];
  await addPod(a, 'first', node);
  const cluster = viewOf(kube, { pods: true });
  await cluster.factory.setNamespaces([a, b]);
  await cluster.start();
  const outcome = cluster.pods.waitUntilGone(node).catch((error) => error);
  const ignoring = cluster.pods.waitUntilGone(node, { ignore: ({ metadata }) => metadata.namespace === b });
  await cluster.pods.informer.waitFor(await addPod(b, 'later', node), Boolean);
  await cluster.factory.setNamespaces([a]);
  await Promise.all([ignoring, remove({ namespace: a, name: 'first' })]);
  expect(await outcome).toMatchObject({ name: 'UsageError', message: expect.stringContaining(`watching ${b}/later`) });
  await cluster.factory.setNamespaces([]);
  await expect(cluster.pods.waitUntilGone(node)).rejects.toThrow('watches no namespace');
});

test('a wait for a node that is not watched says so', async () => {
  const logger = { debug() {}, info() {}, warn: vi.fn(), error() {} };
  const cluster = viewOf(await plane.connect({ logger }), { nodes: { fieldSelector: 'metadata.name=node-1' } });
  await cluster.start();
  const why = '"node-2", which the fieldSelector "metadata.name=node-1" leaves out';
  await expect(cluster.nodes.informer.waitFor('node-2', (node) => !node)).rejects.toThrow(UsageError);
  for (const timeoutMs of [1, 2]) {
    await expect(cluster.nodes.waitFor('node-2', Boolean, { timeoutMs })).rejects.toThrow(`ms for ${why}`);
  }
  expect(logger.warn.mock.calls).toEqual([[{}, expect.stringContaining(why)]]);
  expect(await cluster.nodes.waitFor('node-1', Boolean)).toBe(cluster.nodes.get('node-1'));
});

test('a stale cache does not pass for a node with no volumes', async () => {
  const proxy = await plane.proxy();
  const cluster = viewOf(await proxy.connect(), { volumeAttachments: true });
  await cluster.start();
  const outage = proxy.inject({ respond: { status: 503 } });
  proxy.reset();
  await expect.poll(() => cluster.volumeAttachments.informer.freshness.state).toBe('stale');
  const waiting = cluster.volumeAttachments.waitUntilDetached('empty');
  await expect(cluster.volumeAttachments.waitUntilDetached('empty', { timeoutMs: 10 })).rejects.toThrow('is stale');
  outage.remove();
  await waiting;
});

test('start fails with the cause when pods are forbidden or nodes cannot sync', async () => {
  const user = await plane.addUser(uniqueName());
  const refused = await viewOf(await user.connect(), { pods: true })
    .start()
    .catch((error) => error);
  expect(refused).toBeInstanceOf(ForbiddenError);
  expect(refused.message).toMatch(/cannot (list|watch) pods/);

  const clock = new FakeClock();
  const proxy = await plane.proxy();
  const outage = proxy.inject({ respond: { status: 503 } });
  const cluster = viewOf(await proxy.connect({ clock }), { nodes: true });
  const failed = cluster.start().catch((error) => error);
  await expect.poll(() => cluster.nodes.informer.freshness.error).toBeDefined();
  await clock.advance(30_000);
  expect(await failed).toMatchObject({ name: 'TimeoutError', cause: { code: 503 } });
  outage.remove();
  await cluster.start();
  expect(cluster.nodes.get('node-1')).toBeDefined();
});
