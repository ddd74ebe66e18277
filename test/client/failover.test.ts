import { once } from 'node:events';
import { ConfigMap, InformerFactory, LeaderElector, Lease, NotFoundError } from 'kinform';
import { startControlPlane } from 'kinform/testing';
import { afterAll, expect, inject, onTestFinished, test } from 'vitest';
import { ShardGroup } from '../../src/election/shards/group.ts';
import { freshNamespace } from '../support/plane.ts';

const plane = await startControlPlane({ binaries: inject('plane').binaries, apiServers: 2 });
afterAll(() => plane.stop());
const [bad, good] = [plane.apiServer(0), plane.apiServer(1)];
const admin = await plane.connect({ server: good.url });
const guard = () => {};

/** A client on the server that is to fail, with an informer. */
async function watching(namespace: string, options = {}) {
  plane.balance([0]);
  const kube = await plane.connect(options);
  const factory = new InformerFactory(kube, { namespaces: [namespace] });
  const maps = factory.informer(ConfigMap);
  onTestFinished(() => kube.close());
  await factory.start();
  expect(await plane.apiServerOf(kube)).toBe(0);
  return { kube, maps };
}

/** Runs an elector and a shard group with the default timings, and resolves with the terms that they begin. */
async function leading(kube, namespace: string) {
  const stop = new AbortController();
  const terms = [];
  const onGained = (parts) => {
    terms.push(...parts);
    for (const part of parts) part.leaving.addEventListener('abort', part.release);
  };
  const running = Promise.all([
    new LeaderElector(kube, { namespace, name: 'leader' }).run(
      (term) => terms.push(term) && once(term.signal, 'abort'),
      stop,
    ),
    new ShardGroup(kube, { namespace, name: 'shards', shards: 1 }).run({ onGained, onError: () => {} }, stop),
  ]);
  onTestFinished(async () => {
    stop.abort();
    await running;
  });
  await expect.poll(() => terms).toHaveLength(3);
  return terms;
}

/** Resolves once each Lease has been renewed twice more, so that its holder has surely heard of one renewal. */
async function renewals(namespace: string) {
  for (const _ of [1, 2]) {
    const versions = async () =>
      (await admin.list(Lease, { namespace })).items.map((lease) => lease.metadata.resourceVersion);
    const before = await versions();
    await expect
      .poll(async () => (await versions()).filter((version) => before.includes(version)), { interval: 200 })
      .toEqual([]);
  }
}

test.for(['cutOffFromEtcd', 'freeze'] as const)(
  'after %s, a client moves to the other server and keeps its terms, though new connections still go to the bad one',
  async (fault) => {
    const namespace = await freshNamespace(admin);
    const { kube, maps } = await watching(namespace);
    // This one sends nothing but its watch.
    const watcher = await watching(namespace, { healthTimeoutMs: 6000 });
    // A burst leaves more connections to the same server.
    await Promise.all(Array.from({ length: 120 }, () => kube.request({ path: '/version' })));
    const terms = await leading(kube, namespace);
    const write = () => kube.create(ConfigMap, { metadata: { namespace, generateName: 'a-' } }, { guard });
    await Promise.all([write(), write(), write()]);

    plane.balance([0, 0, 0, ...Array(100).fill(1)]);
    onTestFinished(() => bad.recover());
    await bad[fault]();
    const late = await admin.create(ConfigMap, { metadata: { namespace, name: 'late' } });
    await Promise.all([maps.waitFor(late, Boolean), watcher.maps.waitFor(late, Boolean), renewals(namespace)]);
    plane.balance([0, 0, 1]);
    await write();

    expect(terms.map(({ signal }) => signal.reason)).toEqual([undefined, undefined, undefined]);
    expect([await plane.apiServerOf(kube), await plane.apiServerOf(watcher.kube)]).toEqual([1, 1]);
    expect([maps.freshness.relists, watcher.maps.freshness.relists]).toEqual([0, 0]);
  },
);

test('guarded writes and pod streams leave a server that has lost etcd, while the rest of their client is on the other', async () => {
  const namespace = await freshNamespace(admin);
  plane.balance([1]);
  const kube = await plane.connect();
  await kube.list(ConfigMap, { namespace });
  const write = (timeoutMs?: number) =>
    kube.create(ConfigMap, { metadata: { namespace, generateName: 'a-' } }, { guard, timeoutMs });
  plane.balance([0]);
  await Promise.all([write(), write(), write()]);
  const other = await plane.connect();
  const exec = (signal?: AbortSignal) => other.exec({ namespace, name: 'missing' }, ['true'], { signal });
  await expect(exec()).rejects.toThrow(NotFoundError);

  onTestFinished(() => bad.recover());
  await bad.cutOffFromEtcd();
  // The server repeats the result of its last check of etcd, which a cluster's own probes keep current.
  const direct = await plane.connect({ server: bad.url });
  const readiness = () =>
    direct.request({ path: '/readyz', query: { exclude: 'etcd-readiness' }, retry: false }).catch(String);
  await Promise.all([
    expect(write(3200)).rejects.toThrow('no answer within'),
    expect(exec(AbortSignal.timeout(4000))).rejects.toMatchObject({ name: 'TimeoutError' }),
    expect.poll(readiness, { interval: 200 }).toContain('etcd failed'),
  ]);
  plane.balance([0, 0, 1]);
  await write();
  plane.balance([0, 0, 1]);
  await expect(exec()).rejects.toThrow(NotFoundError);
});

test('with no healthy server to move to, a cache says that it is stale, and catches up later', async () => {
  const namespace = await freshNamespace(admin);
  const { maps } = await watching(namespace, { server: bad.url, healthTimeoutMs: 3000 });
  onTestFinished(() => bad.recover());
  await bad.cutOffFromEtcd();
  const late = await admin.create(ConfigMap, { metadata: { namespace, name: 'late' } });
  await expect
    .poll(() => maps.freshness)
    .toMatchObject({ state: 'stale', reason: expect.stringContaining('cannot reach etcd') });
  await bad.recover();
  await maps.waitFor(late, Boolean);
});
