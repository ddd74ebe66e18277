import { readFileSync } from 'node:fs';
import { Event, Namespace, Secret } from 'kinform';
import { expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { freshNamespace, sharedPlane, uniqueName } from '../../test/support/plane.ts';
import { spawnTs } from '../../test/support/process.ts';
import { name, replicator, SELECTOR_ANNOTATION, SOURCE_LABEL } from './replicator.ts';

const plane = await sharedPlane();
const kube = await plane.connect();

// The operator has the Roles from its own manifests, and nothing more.
const from = await freshNamespace(kube);
const printed = await spawnTs(new URL('main.ts', import.meta.url), ['manifests', from, from, 'example.invalid/app:1'])
  .exited;
const account = await plane.deploy(parseAllDocuments(printed.stdout).map((document) => document.toJS()));

async function scene() {
  const errors = [];
  const options = { leaderElection: { name, namespace: from }, onError: (error) => errors.push(error) };
  const start = async (server = account) => {
    const running = await plane.run(replicator(await server.connect(), from, options));
    onTestFinished(() => running.stop());
    return running;
  };
  // It is the name of the Secret, and of the label that picks namespaces.
  const id = uniqueName();
  const tenant = async (team) =>
    (await kube.create(Namespace, { metadata: { name: `${id}-${team}`, labels: { [id]: team } } })).metadata.name;
  const source = { namespace: from, name: id };
  const publish = (teams, value) =>
    kube.apply(Secret, {
      metadata: {
        ...source,
        labels: { [SOURCE_LABEL]: '' },
        annotations: { [SELECTOR_ANNOTATION]: `${id} in (${teams})` },
      },
      stringData: { value },
    });
  /** The value that each tenant has. */
  const values = async () => {
    const { items } = await kube.list(Secret, { fieldSelector: `metadata.name=${id},metadata.namespace!=${from}` });
    return Object.fromEntries(
      items.map(({ metadata, data }) => [metadata.namespace.slice(id.length + 1), atob(data.value)]),
    );
  };
  return { errors, start, id, tenant, source, publish, values };
}

test('copies follow the Secret, its selector, and the labels of the Secret and of namespaces', async () => {
  const { errors, start, id, tenant, source, publish, values } = await scene();
  const [a, b] = [await tenant('a'), await tenant('b')];
  await start();
  await publish('a,c', '1');
  await expect.poll(values).toEqual({ a: '1' });
  await tenant('c');
  await publish('a,c', '2');
  await expect.poll(values).toEqual({ a: '2', c: '2' });
  await kube.patch(Namespace, a, { metadata: { labels: { [id]: null } } });
  await kube.patch(Namespace, b, { metadata: { labels: { [id]: 'a' } } });
  await expect.poll(values).toEqual({ b: '2', c: '2' });
  await publish('a', '2');
  await expect.poll(values).toEqual({ b: '2' });
  await kube.patch(Secret, { namespace: b, name: id }, { stringData: { value: 'edited' } });
  await expect.poll(values).toEqual({ b: '2' });
  await kube.patch(Secret, source, { metadata: { labels: { tier: 'gold' } } });
  const labels = async () => Object.keys((await kube.get(Secret, { namespace: b, name: id })).metadata.labels);
  await expect.poll(labels).toEqual(['kinform.dev/owner-uid', 'tier']);
  await kube.patch(Secret, source, { metadata: { labels: { [SOURCE_LABEL]: null } } });
  await expect.poll(values).toEqual({});
  expect(errors).toEqual([]);
});

test("a tenant's own Secret is neither overwritten nor removed, and gives way only when the tenant deletes it", async () => {
  const { errors, start, id, tenant, source, publish, values } = await scene();
  const [a, b] = [await tenant('a'), await tenant('b'), await tenant('c')];
  for (const namespace of [a, b])
    await kube.create(Secret, { metadata: { namespace, name: id }, stringData: { value: 'own' } });
  const running = await start();
  await publish('a,b,c', '1');
  await expect.poll(values).toEqual({ a: 'own', b: 'own', c: '1' });
  const warnings = async () => (await kube.list(Event, { namespace: from })).items.map(({ message }) => message);
  await expect.poll(warnings).toContain(`${a} has its own Secret ${id}`);
  await kube.delete(Secret, { namespace: b, name: id });
  await expect.poll(values).toEqual({ a: 'own', b: '1', c: '1' });
  // The copies go even if the source vanishes, finalizer and all, while no replica runs.
  await running.stop();
  await kube.patch(Secret, source, { metadata: { finalizers: null } });
  await kube.delete(Secret, source);
  await start();
  await expect.poll(values).toEqual({ a: 'own' });
  expect(errors).toEqual([]);
});

test("a copy that cannot be written holds up neither another's update nor another's removal", async () => {
  const { errors, start, id, tenant, publish, values } = await scene();
  const [a] = [await tenant('a'), await tenant('b'), await tenant('c')];
  await start();
  await publish('a,b,c', '1');
  await expect.poll(values).toEqual({ a: '1', b: '1', c: '1' });
  await kube.patch(Secret, { namespace: a, name: id }, { immutable: true });
  await publish('a,b', '2');
  await expect.poll(values).toEqual({ a: '1', b: '2' });
  await expect.poll(() => errors[0]?.message).toMatch(/^cannot prune .*immutable/);
});

test('a copy that a tenant has made its own stays, though the cache lags and another copy cannot be written', async () => {
  const { errors, start, id, tenant, publish, values } = await scene();
  const [a, b] = [await tenant('a'), await tenant('b')];
  const proxy = await plane.proxy({ user: account });
  onTestFinished(() => proxy.stop());
  const isWatchOfCopies = ({ watch, path, query }) => watch && path === '/api/v1/secrets' && !query.sendInitialEvents;
  proxy.inject({ match: isWatchOfCopies, lagMs: 3_600_000 });
  await start(proxy);
  await publish('a,b', '1');
  await expect.poll(values).toEqual({ a: '1', b: '1' });
  await kube.patch(Secret, { namespace: a, name: id }, { immutable: true });
  await kube.patch(Secret, { namespace: b, name: id }, { metadata: { labels: { 'kinform.dev/owner-uid': null } } });
  await publish('a', '2');
  await expect.poll(() => errors.some(({ message }) => message.includes(id))).toBe(true);
  expect(await values()).toEqual({ a: '1', b: '1' });
});

test('the reconciler has at most 25 lines, and the operator no mapper or index', () => {
  const text = readFileSync(new URL('replicator.ts', import.meta.url), 'utf8');
  expect(text.match(/^export async function replicate\(.*?^}/ms)[0].split('\n').length).toBeLessThanOrEqual(25);
  expect(text).not.toMatch(/\.watches\(|index/i);
});
