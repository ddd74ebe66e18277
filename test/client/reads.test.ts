import { gzipSync } from 'node:zlib';
import { ConfigMap, ConnectionError, DecodeError, InformerFactory, LimitError } from 'kinform';
import { describe, test } from 'vitest';
import { names, scene } from '../cache/scene.ts';
import { customKind } from '../controller/harness.ts';

describe.concurrent('a list from a resourceVersion', () => {
  test('is no older than it, on every page, unless the caller asks for that very version', async (t) => {
    const { kube, proxy, put, fill, namespace } = await scene(t);
    const first = (await put('first')).metadata.resourceVersion;
    await fill(501);
    const from = (options) => kube.list(ConfigMap, { namespace, resourceVersion: first, ...options });
    await t.expect.poll(async () => (await from({})).items.length).toBe(502);
    t.expect(names((await from({ resourceVersionMatch: 'Exact' })).items)).toEqual(['first']);
    t.expect(names((await from({ limit: 10 })).items)).toEqual(['first']);
    await from({ resourceVersion: '0' });
    t.expect(proxy.requests.findLast(({ query }) => !query.continue)?.query).toEqual({
      limit: '500',
      resourceVersion: '0',
    });
  });
});

describe.concurrent('a body that ends early but cleanly', () => {
  test.for([
    ['protobuf', true],
    ['json', true],
    ['json', false],
  ] as const)('is read again, wherever a list in %s is cut (HTTP/2: %s)', async ([encoding, http2], t) => {
    const { kube, proxy, put, namespace } = await scene(t, { http2 });
    await Promise.all([put('a'), put('b'), put('c')]);
    for (const cutAfterBytes of [0, 2, 40, 300]) {
      const cut = proxy.inject({ times: 1, cutAfterBytes });
      const { items } = await kube.reader(ConfigMap, {}, encoding).list({ namespace });
      t.expect([cut.hits, names(items)]).toEqual([1, ['a', 'b', 'c']]);
    }
    t.expect(proxy.requests).toHaveLength(8);
  });

  test('is read again if it is gzip', async (t) => {
    const { kube, proxy, put, namespace } = await scene(t);
    await put('a', 'a'.repeat(300_000));
    proxy.inject({ times: 1, cutAfterBytes: 200 });
    t.expect(names((await kube.list(ConfigMap, { namespace })).items)).toEqual(['a']);
    const body = gzipSync('{"major":"0"}').subarray(0, 15);
    proxy.inject({ times: 1, respond: { status: 200, headers: { 'content-encoding': 'gzip' }, body } });
    t.expect(await kube.request({ path: '/version' })).toMatchObject({ major: '1' });
    t.expect(proxy.requests).toHaveLength(4);
  });

  test('is read again if it is one object, and is a lost connection in a watch', async (t) => {
    const { kube, proxy, put, namespace } = await scene(t);
    const map = await put('a');
    for (const cutAfterBytes of [0, 1, 100]) {
      proxy.inject({ times: 1, cutAfterBytes });
      t.expect(await kube.get(ConfigMap, map)).toEqual(map);
    }
    proxy.inject({ times: 1, respond: { status: 200, body: '{"data":{"a":"\\"}}' } });
    t.expect(await kube.get(ConfigMap, map)).toEqual(map);
    t.expect(proxy.requests).toHaveLength(8);
    proxy.inject({ cutAfterBytes: 100 });
    await t.expect(kube.watch(ConfigMap, { namespace }).next()).rejects.toThrow(ConnectionError);
  });

  test('does not repeat a write, and says that it may have happened', async (t) => {
    const { kube, admin, proxy, namespace } = await scene(t);
    proxy.inject({ times: 1, cutAfterBytes: 50 });
    const error = await kube.create(ConfigMap, { metadata: { namespace, generateName: 'a-' } }).catch((e) => e);
    t.expect(error).toBeInstanceOf(ConnectionError);
    t.expect(error).toMatchObject({ sent: true, message: t.expect.stringContaining('may have happened') });
    t.expect((await admin.list(ConfigMap, { namespace })).items).toHaveLength(1);
  });

  test.for(['<html>Sign in</html>', '{"items":nope}', '{"a":1}{'])('is not confused with %s', async (body, t) => {
    const { kube, proxy, namespace } = await scene(t);
    proxy.inject({ respond: { status: 200, body } });
    await t.expect(kube.get(ConfigMap, { namespace, name: 'a' })).rejects.toThrow(DecodeError);
    if (!body.endsWith('{')) await t.expect(kube.list(ConfigMap, { namespace })).rejects.toThrow(DecodeError);
    t.expect(new Set(proxy.requests.map(({ url }) => url)).size).toBe(proxy.requests.length);
  });
});

test.concurrent('an object nested 9,000 deep is a LimitError alone or in a request, and stops no list or informer', async (t) => {
  const { kube, admin, namespace } = await scene(t);
  const Widget = await customKind();
  const nested = (depth) => `${'['.repeat(depth)}${']'.repeat(depth)}`;
  // The client refuses to send such a body, so it is sent as text.
  const store = (name, depth) => {
    const path = `/apis/${Widget.apiVersion}/namespaces/${namespace}/widgets`;
    const body = `{"apiVersion":"${Widget.apiVersion}","kind":"Widget","metadata":{"name":"${name}"},"spec":{"a":${nested(depth)}}}`;
    return admin.connection.call(
      { path, action: { verb: 'create', resource: path }, method: 'POST', body },
      {},
      async (response) => {
        for await (const _ of response.body);
      },
    );
  };
  await Promise.all([store('deep', 9000), store('readable', 7000)]);
  t.onTestFinished(() => admin.deleteCollection(Widget, { namespace }));

  await t.expect(kube.get(Widget, { namespace, name: 'deep' })).rejects.toThrow(LimitError);
  t.expect(Object.isFrozen((await kube.get(Widget, { namespace, name: 'readable' })).spec.a[0][0])).toBe(true);
  const draft = { metadata: { namespace, name: 'sent' }, spec: { a: JSON.parse(nested(9000)) } };
  for (const verb of ['create', 'apply']) await t.expect(kube[verb](Widget, draft)).rejects.toThrow(LimitError);

  t.expect(names((await kube.list(Widget, { namespace })).items)).toEqual(['deep', 'readable']);
  const factory = new InformerFactory(kube, { namespaces: [namespace] });
  const widgets = factory.informer(Widget);
  await factory.start();
  await admin.patch(Widget, { namespace, name: 'deep' }, { metadata: { labels: { a: 'b' } } }).catch(() => {});
  await widgets.waitFor({ namespace, name: 'deep' }, (widget) => widget?.metadata.labels?.a === 'b');
});
