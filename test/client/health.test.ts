import { ConfigMap, TimeoutError } from 'kinform';
import { describe, test } from 'vitest';
import { scene } from '../cache/scene.ts';

const noEtcd = { status: 500, body: '[+]ping ok\n[-]etcd failed: reason withheld\nreadyz check failed\n' };

describe.concurrent('a health probe', () => {
  test('that passes keeps the connection and its watches, however many callers give up or meet a 504', async (t) => {
    const { kube, proxy, factory, put } = await scene(t);
    const maps = factory.informer(ConfigMap);
    await factory.start();
    const map = await put('a');
    // A server that fails another check may serve well.
    const probes = proxy.inject({ match: '/readyz', respond: { status: 500, body: '[-]shutdown failed\n' } });
    proxy.inject({ match: 'configmaps/slow', hang: true });
    proxy.inject({ match: 'configmaps/late', respond: { status: 504 } });
    while (probes.hits < 2) {
      await t
        .expect(kube.get(ConfigMap, { ...map.metadata, name: 'slow' }, { timeoutMs: 100 }))
        .rejects.toThrow(TimeoutError);
      await t
        .expect(kube.get(ConfigMap, { ...map.metadata, name: 'late' }, { retry: false }))
        .rejects.toThrow('Gateway');
    }
    await maps.waitFor(await put('b'), Boolean);
    t.expect(new Set(proxy.requests.map(({ connection }) => connection)).size).toBe(1);
    t.expect(maps.freshness).toMatchObject({ reconnects: 0, relists: 0 });
  });

  test('that fails moves the reads and watches, and lets the writes under way finish', async (t) => {
    const { kube, proxy, factory, namespace, put } = await scene(t);
    const maps = factory.informer(ConfigMap);
    await factory.start();
    const map = await put('a');
    proxy.inject({ match: '/readyz', respond: ({ connection }) => (connection === 1 ? noEtcd : { status: 200 }) });
    proxy.inject({ match: 'configmaps/a', times: 1, hang: true });
    proxy.inject({ match: ({ method }) => method === 'POST', delayMs: 4000 });
    const draft = { metadata: { namespace, generateName: 'slow-' } };
    const writes = [kube.create(ConfigMap, draft), kube.create(ConfigMap, draft, { guard: () => {} })];
    t.expect(await kube.get(ConfigMap, map)).toEqual(map);
    for (const written of await Promise.all(writes)) await maps.waitFor(written, Boolean);
    t.expect(maps.freshness.reconnects).toBeGreaterThan(0);
    t.expect(maps.freshness.relists).toBe(0);
  });

  test.for([
    ['is busy', { hang: true }],
    ['is idle', { respond: { status: 500 } }],
  ])('that fails on a connection that %s keeps requests off the ones opened beside it', async ([, fault], t) => {
    const { kube, proxy, put } = await scene(t);
    const map = await put('a');
    const used = () => new Set(proxy.requests.map(({ connection }) => connection));
    while (used().size < 2) await Promise.all(Array.from({ length: 120 }, () => kube.get(ConfigMap, map)));
    const old = used();
    proxy.inject({ match: '/readyz', respond: ({ connection }) => (connection === 1 ? noEtcd : { status: 200 }) });
    proxy.inject({ match: 'configmaps/a', times: 1, ...fault });
    await t.expect(kube.get(ConfigMap, map, { retry: false })).rejects.toThrow();
    await t.expect.poll(() => proxy.connections).toBeLessThan(old.size);
    await kube.get(ConfigMap, map);
    t.expect(old).not.toContain(proxy.requests.at(-1).connection);
  });

  test('that fails on every connection refuses no request', async (t) => {
    const { kube, proxy, put } = await scene(t);
    const map = await put('a');
    proxy.inject({ match: '/readyz', respond: noEtcd });
    proxy.inject({ match: 'configmaps/a', times: 1, respond: { status: 500 } });
    await kube.get(ConfigMap, map);
    await t.expect.poll(() => proxy.connections).toBe(0);
    t.expect(await kube.get(ConfigMap, map, { retry: false })).toEqual(map);
    await kube.patch(ConfigMap, map, {}, { guard: () => {} });
  });

  test('that hangs on every connection does not hold a request for the whole search', async (t) => {
    const { kube, proxy, factory, put } = await scene(t);
    factory.informer(ConfigMap);
    await factory.start();
    const map = await put('a');
    const probes = proxy.inject({ match: '/readyz', hang: true });
    proxy.inject({ match: 'configmaps/a', times: 1, respond: { status: 500 } });
    await kube.get(ConfigMap, map);
    // The search has begun, and it lasts 10 s.
    await t.expect.poll(() => probes.hits).toBeGreaterThan(1);
    t.expect(await kube.get(ConfigMap, map, { timeoutMs: 9000 })).toEqual(map);
  });

  test('is made on each new connection of guarded writes, once one of them has met a 504', async (t) => {
    const { kube, proxy, put } = await scene(t);
    const map = await put('a');
    const write = () => kube.patch(ConfigMap, map, {}, { guard: () => {} });
    const probes = proxy.inject({ match: '/readyz', times: 2, respond: noEtcd });
    proxy.inject({ match: ({ connection }) => connection === 1, respond: { status: 504 } });
    await t.expect.poll(() => write().catch(() => {}), { interval: 200 }).toBeDefined();
    t.expect(probes.hits).toBe(2);
  });
});
