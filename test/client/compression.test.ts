import { createHash } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { gzipSync } from 'node:zlib';
import { ConfigMap, ConnectionError, connect, GoneError, LimitError } from 'kinform';
import { describe, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { scene } from '../cache/scene.ts';

/** The server compresses an answer of over 128 KiB. This one shrinks to about three quarters of its 300 KB. */
const noise = createHash('shake256', { outputLength: 225_000 }).digest('base64');
const headers = { 'content-encoding': 'gzip' };
const encodings = ({ requests }) => requests.map((request) => request.headers['accept-encoding']);

describe.concurrent.for([
  ['HTTP/2', true],
  ['HTTP/1.1', false],
] as const)('compression over %s', ([, http2]) => {
  test('a large list arrives whole in fewer bytes than it holds', async (t) => {
    const { kube, proxy, put, namespace } = await scene(t, { http2 });
    await put('a', 'a'.repeat(300_000));
    proxy.inject({ cutAfterBytes: 5000, chunkBytes: 7 });
    const { items } = await kube.list(ConfigMap, { namespace, retry: false });
    t.expect(items.map(({ data }) => data?.value)).toEqual(['a'.repeat(300_000)]);
  });

  test('a list that is cut short is never taken for whole', async (t) => {
    const { kube, proxy, put, namespace } = await scene(t, { http2 });
    await put('a', noise);
    proxy.inject({ times: 1, cutAfterBytes: 100_000 });
    await t.expect(kube.list(ConfigMap, { namespace, retry: false })).rejects.toThrow('ended before its gzip data did');
  });

  test('a connection lost in the middle of a list is a ConnectionError', async (t) => {
    const { kube, proxy, namespace } = await scene(t, { http2 });
    const body = gzipSync(`{"items":[{"data":{"value":"${noise}`).subarray(0, 1000);
    proxy.inject({ respond: { status: 200, headers, body, keepOpen: true } });
    kube.onRequest(() => setImmediate(() => proxy.reset()));
    await t.expect(kube.list(ConfigMap, { namespace, retry: false })).rejects.toThrow(ConnectionError);
  });

  test('a signal ends a list that has gone quiet', async (t) => {
    const { kube, proxy, namespace } = await scene(t, { http2 });
    const body = gzipSync('{"items":[]}').subarray(0, 15);
    proxy.inject({ respond: { status: 200, headers, body, keepOpen: true } });
    const controller = new AbortController();
    kube.onRequest(() => setImmediate(() => controller.abort(new Error('enough'))));
    await t.expect(kube.list(ConfigMap, { namespace, signal: controller.signal })).rejects.toThrow('enough');
  });

  test('an answer that is not the gzip it claims to be is refused', async (t) => {
    const { kube, proxy, namespace } = await scene(t, { http2 });
    proxy.inject({ respond: { status: 200, headers, body: { items: [] } } });
    await t.expect(kube.list(ConfigMap, { namespace, retry: false })).rejects.toThrow('is not valid gzip');
  });

  test('a refusal keeps its status though its gzip is broken', async (t) => {
    const { kube, proxy, namespace } = await scene(t, { http2 });
    proxy.inject({ respond: { status: 410, headers } });
    await t.expect(kube.list(ConfigMap, { namespace })).rejects.toThrow(GoneError);
  });

  test('the size limit counts inflated bytes', async (t) => {
    const { kube, proxy, namespace } = await scene(t, { http2 });
    const body = gzipSync(`{"items":[{"data":{"value":"${'a'.repeat(33 * 2 ** 20)}"}}]}`, { level: 1 });
    proxy.inject({ respond: { status: 200, headers, body } });
    await t.expect(kube.list(ConfigMap, { namespace })).rejects.toThrow(LimitError);
    await t.expect(kube.get(ConfigMap, { namespace, name: 'a' })).rejects.toThrow(LimitError);
  });
});

test('only a list asks for gzip, and not under disable-compression', async (t) => {
  const { kube, proxy, put, namespace } = await scene(t);
  await kube.get(ConfigMap, await put('a'));
  const watch = kube.watch(ConfigMap, { namespace });
  await watch.next();
  await watch.return();
  await kube.list(ConfigMap, { namespace });
  t.expect(encodings(proxy)).toEqual([undefined, undefined, 'gzip']);

  const config = parse(await readFile(proxy.kubeconfig, 'utf8'));
  config.clusters[0].cluster['disable-compression'] = true;
  await writeFile(proxy.kubeconfig, stringify(config));
  const plain = await connect({ kubeconfig: proxy.kubeconfig });
  t.onTestFinished(() => plain.close());
  await plain.list(ConfigMap, { namespace });
  t.expect(encodings(proxy)).toEqual([undefined, undefined, 'gzip', undefined]);
});
