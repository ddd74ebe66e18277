import { ConfigMap, InformerFactory, Lease } from 'kinform';
import { type ControlPlane, startControlPlane } from 'kinform/testing';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { readBytes } from '../../src/client/body.ts';
import { raw } from '../../src/client/calls.ts';
import { uniqueName } from '../support/plane.ts';
import { isList, isWatch, names, scene } from './scene.ts';

let plane: ControlPlane;
beforeAll(async () => {
  plane = await startControlPlane();
});
afterAll(() => plane.stop());

/** How many ConfigMaps the server has read from etcd to answer lists. */
async function fetched(admin) {
  const text = String(await admin.connection.call({ ...raw('/metrics', {}), accept: '*/*' }, {}, readBytes));
  return Number(/^apiserver_storage_list_fetched_objects_total\{.*configmaps.*\} (\S+)$/m.exec(text)?.[1]);
}

describe('an empty cache of all namespaces', () => {
  const everywhere = { namespaces: undefined };

  test('notices a restore, also once it is overtaken, with no more than the rights to list and watch', async (t) => {
    const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list', 'watch'] }];
    const user = await plane.addUser(uniqueName(), { rules });
    const named = await plane.addUser(uniqueName(), { rules: [{ ...rules[0], resourceNames: ['revived'] }] });
    const watched = [];
    for (const [who, selector] of [
      [user, { labelSelector: 'wanted' }],
      [named, { fieldSelector: 'metadata.name=revived' }],
      [user, { labelSelector: 'wanted' }],
      [named, { fieldSelector: 'metadata.name==revived' }],
    ]) {
      watched.push(await scene(t, { plane, user: who, factory: { ...everywhere, ...selector } }));
    }
    const [{ put, remove }] = watched;
    await put('revived', '', { wanted: 'yes' });
    const snapshot = await plane.snapshot();
    await remove('revived');
    let lost = 0;
    for (let write = 0; write < 50; write++) lost = Number((await put('other', `${write}`)).metadata.resourceVersion);
    const informers = watched.map(({ factory }) => factory.informer(ConfigMap));
    await Promise.all(watched.map(({ factory }) => factory.start()));
    const outages = watched.slice(2).map(({ proxy }) => proxy.inject({ respond: { status: 503 } }));

    await plane.restore(snapshot);
    for (const maps of informers.slice(0, 2)) await t.expect.poll(() => names(maps.list())).toEqual(['revived']);
    for (let version = 0; version <= lost + 20; )
      version = Number((await put('other', `${version}`)).metadata.resourceVersion);
    for (const outage of outages) outage.remove();
    for (const maps of informers.slice(2)) await t.expect.poll(() => names(maps.list())).toEqual(['revived']);
    await remove('revived');
  });

  test("does not relist because the server's cache lags", async (t) => {
    const { factory, proxy, put, remove } = await scene(t, {
      plane,
      factory: { ...everywhere, labelSelector: 'lagging' },
    });
    const gone = await put('gone', '', { lagging: 'yes' });
    await remove('gone');
    const maps = factory.informer(ConfigMap);
    await factory.start();
    const body = { metadata: { resourceVersion: gone.metadata.resourceVersion }, items: [gone] };
    const lagging = proxy.inject({ match: 'resourceVersion=0', respond: { status: 200, body } });
    proxy.reset();
    await t.expect.poll(() => maps.freshness.reconnects).toBe(1);
    t.expect([lagging.hits, maps.freshness.relists]).toEqual([1, 0]);
  });

  test('has the server read none of 3,000 objects that do not match, to renew or to reconnect', async (t) => {
    const { factory, proxy, admin, fill } = await scene(t, {
      plane,
      client: { watchTimeoutMs: 1500 },
      factory: everywhere,
    });
    await fill(3000);
    const informers = [
      { labelSelector: 'absent' },
      { fieldSelector: 'metadata.name=absent' },
      { fieldSelector: 'metadata.namespace=absent' },
    ].map((selector) => factory.informer(ConfigMap, selector));
    await factory.start();
    const before = await fetched(admin);
    t.expect(before).toBeGreaterThanOrEqual(3000);
    proxy.requests.length = 0;
    await t.expect.poll(() => proxy.requests.filter(isWatch).length).toBeGreaterThanOrEqual(6);
    proxy.reset();
    await t.expect.poll(() => informers.every(({ freshness }) => freshness.reconnects > 0)).toBe(true);
    t.expect((await fetched(admin)) - before).toBeLessThan(20);
  });
});

describe('the rate limit', () => {
  test('paces 1,000 namespaces that reconnect, and lets other requests pass them', async (t) => {
    const client = { rateLimit: { qps: Infinity, burst: 1 } };
    const { kube, proxy, namespace } = await scene(t, { plane, client });
    const namespaces = Array.from({ length: 1000 }, (_, at) => `tenant-${at}`);
    // The server's answers do not matter here, and a thousand real watches would slow the other tests.
    proxy.inject({ match: isWatch, respond: { status: 200, body: '', keepOpen: true } });
    proxy.inject({ match: 'sendInitialEvents', respond: { status: 422 } });
    proxy.inject({ match: isList, respond: { status: 200, body: { metadata: { resourceVersion: '1' }, items: [] } } });
    const factory = new InformerFactory(kube, { namespaces });
    const maps = factory.informer(ConfigMap);
    await factory.start();
    const lists = () => proxy.requests.filter(isList).length;

    proxy.requests.length = 0;
    const began = performance.now();
    kube.setRateLimit({ qps: 20, burst: 10 });
    proxy.reset();
    await t.expect.poll(lists).toBeGreaterThan(30);
    await kube.create(Lease, { metadata: { namespace, name: 'lock' } }, { throttle: false });
    await kube.get(Lease, { namespace, name: 'lock' });
    t.expect(lists()).toBeLessThanOrEqual(10 + (20 * (performance.now() - began)) / 1000);
    t.expect(lists()).toBeLessThan(900);
    kube.setRateLimit(client.rateLimit);
    await t.expect.poll(() => maps.freshness.state).toBe('synced');
    t.expect(maps.freshness.relists).toBe(0);
  });

  test.concurrent("does not count against a read's deadline, and paces a streaming relist too", async (t) => {
    const { kube, factory, proxy } = await scene(t, { plane, client: { requestTimeoutMs: 2000 } });
    const maps = factory.informer(ConfigMap);
    const errors = [];
    maps.onFreshness(({ error }) => error && errors.push(error.name));
    proxy.inject({ match: 'sendInitialEvents', times: 1, respond: { status: 429 } });
    proxy.inject({ match: 'sendInitialEvents', respond: { status: 422 } });
    kube.setRateLimit({ qps: 0.4, burst: 1 });
    const began = performance.now();
    await factory.start();
    // The second streaming list took the only token, so the list had to wait.
    t.expect(performance.now() - began).toBeGreaterThan(2400);
    t.expect([...new Set(errors)]).toEqual(['TooManyRequestsError']);
  });

  test.concurrent('paces the comparison of each namespace with the server after a change of leader', async (t) => {
    const namespaces = Array.from({ length: 21 }, (_, at) => `tenant-${at}`);
    const { kube, factory } = await scene(t, { plane, factory: { namespaces } });
    factory.informer(ConfigMap);
    await factory.start();
    kube.setRateLimit({ qps: 10, burst: 1 });
    const began = performance.now();
    const sent = [];
    kube.onRequest(({ verb }) => verb === 'list' && sent.push(performance.now()));
    factory.writes.catchUp();
    await t.expect.poll(() => sent.length).toBeGreaterThanOrEqual(21);
    t.expect(sent[20] - began).toBeGreaterThan(1900);
  });

  test.concurrent('does not hold up the renewal of a watch that has run for its time', async (t) => {
    const { kube, factory, proxy } = await scene(t, { plane, client: { watchTimeoutMs: 1000 } });
    factory.informer(ConfigMap);
    await factory.start();
    kube.setRateLimit({ qps: 0.001, burst: 1 });
    await t.expect.poll(() => proxy.requests.filter(isWatch).length).toBeGreaterThan(2);
  });
});
