import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ConfigMap, ConnectionError, connect, InformerFactory, LimitError, StoppedError, TimeoutError } from 'kinform';
import { describe, test } from 'vitest';
import { scene } from '../cache/scene.ts';
import { Spawned } from '../support/process.ts';

describe.concurrent.for([
  ['HTTP/2', true],
  ['HTTP/1.1', false],
] as const)('over %s', ([, http2]) => {
  test('connections are reused', async (t) => {
    const { kube, proxy, put } = await scene(t, { http2 });
    const map = await put('a');
    for (let request = 0; request < 5; request++) await kube.get(ConfigMap, map);
    t.expect(proxy.requests.map(({ connection }) => connection)).toEqual([1, 1, 1, 1, 1]);
  });

  test('a dead connection is replaced, though no request waits for as long as a health check', async (t) => {
    const { kube, proxy, put } = await scene(t, { http2 });
    const map = await put('a');
    await kube.get(ConfigMap, map);
    proxy.blackhole();
    await t.expect(kube.get(ConfigMap, map, { timeoutMs: 50 })).rejects.toThrow(TimeoutError);
    t.expect(await kube.get(ConfigMap, map, { timeoutMs: 10_000 })).toEqual(map);
  });

  test('a read is retried after a lost answer or a 5xx, and a write is not', async (t) => {
    const { kube, admin, proxy, namespace } = await scene(t, { http2 });
    const draft = { metadata: { namespace, generateName: 'once-' } };
    proxy.inject({ times: 1, dropResponse: true });
    const error = await kube.create(ConfigMap, draft).catch((thrown) => thrown);
    t.expect(error).toBeInstanceOf(ConnectionError);
    t.expect(error).toMatchObject({ sent: true, message: t.expect.stringContaining('the write may have happened') });
    proxy.inject({ times: 1, respond: { status: 503, headers: { 'retry-after': '0' } } });
    await t.expect(kube.create(ConfigMap, draft)).rejects.toMatchObject({ code: 503 });
    t.expect((await admin.list(ConfigMap, { namespace })).items).toHaveLength(1);

    proxy.inject({ times: 1, dropResponse: true });
    proxy.inject({ times: 1, respond: { status: 502, body: '<html>' } });
    t.expect((await kube.list(ConfigMap, { namespace })).items).toHaveLength(1);
  });

  test('a write that met overload is sent again after Retry-After', async (t) => {
    const { kube, proxy, namespace } = await scene(t, { http2 });
    const arrivals: number[] = [];
    proxy.inject({
      match: () => arrivals.push(performance.now()) === 1,
      respond: { status: 429, headers: { 'retry-after': '1' } },
    });
    await kube.create(ConfigMap, { metadata: { namespace, name: 'a' } });
    t.expect(Number(arrivals[1]) - Number(arrivals[0])).toBeGreaterThan(950);
  });

  test('a request ends on its deadline, its signal or close', async (t) => {
    const { kube, proxy, namespace } = await scene(t, { http2 });
    const hung = proxy.inject({ hang: true });
    const controller = new AbortController();
    const aborted = t.expect(kube.list(ConfigMap, { namespace, signal: controller.signal })).rejects.toThrow('enough');
    const closed = t.expect(kube.list(ConfigMap, { namespace })).rejects.toThrow(StoppedError);
    await t.expect.poll(() => hung.hits).toBe(2);
    await t.expect(kube.list(ConfigMap, { namespace, timeoutMs: 50 })).rejects.toThrow(TimeoutError);
    controller.abort(new Error('enough'));
    await aborted;
    await kube.close();
    await closed;
  });
});

describe.concurrent('the client', () => {
  test('holds requests to its rate limit, which can change, and which watches skip', async (t) => {
    const { kube, put } = await scene(t, { client: { rateLimit: { qps: 0.001, burst: 2 } } });
    const map = await put('a');
    await Promise.all([kube.get(ConfigMap, map), kube.get(ConfigMap, map)]);
    await t.expect(kube.get(ConfigMap, map, { timeoutMs: 300 })).rejects.toThrow(TimeoutError);
    const watch = kube.watch(ConfigMap, { namespace: map.metadata.namespace });
    t.expect((await watch.next()).value).toMatchObject({ type: 'ADDED' });
    await watch.return();
    kube.setRateLimit({ qps: 100, burst: 1 });
    t.expect(await kube.get(ConfigMap, map)).toEqual(map);
  });

  test('sends the longest selector that the server takes, and refuses a longer one clearly', async (t) => {
    const { admin, namespace } = await scene(t);
    const list = (length: number) =>
      admin.list(ConfigMap, { namespace, fieldSelector: `metadata.name=${'a'.repeat(length)}` });
    t.expect((await list(1000 * 1000)).items).toEqual([]);
    await t.expect(list(1100 * 1000)).rejects.toThrow(LimitError);
    await t.expect(list(3000 * 1000)).rejects.toThrow('the limit is 2097152');
  });

  test('works through kubectl proxy', async (t) => {
    const { plane, namespace, put } = await scene(t);
    const args = ['proxy', '--address=127.0.0.1', '--port=0'];
    const kubectl = new Spawned(plane.binaries.kubectl as string, args, { kubeconfig: plane.kubeconfig });
    const [address] = await kubectl.waitFor(/127\.0\.0\.1:\d+(?=\n)/);
    const kubeconfig = join(plane.dir, `${namespace}.yaml`);
    const contexts = [{ name: 'c', context: { cluster: 'c' } }];
    await writeFile(
      kubeconfig,
      JSON.stringify({ clusters: [{ name: 'c', cluster: { server: `http://${address}` } }], contexts }),
    );
    const kube = await connect({ kubeconfig, context: 'c' });
    t.onTestFinished(() => kube.close());
    const factory = new InformerFactory(kube, { namespaces: [namespace] });
    const maps = factory.informer(ConfigMap);
    await factory.start();
    t.expect((await maps.waitFor(await put('a', 'x'), Boolean))?.data).toEqual({ value: 'x' });
  });
});
