// The test servers neither compress a streaming list nor send one slowly, so the server here is a script.
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createGzip, gzipSync } from 'node:zlib';
import { ConfigMap, connect, InformerFactory } from 'kinform';
import { describe, test, vi } from 'vitest';
import { systemClock } from '../../src/core/clock.ts';
import { record } from './scene.ts';

const mapOf = (at) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { namespace: 'a', name: `m${at}`, uid: `u${at}`, resourceVersion: `${at}` },
});
const line = (type, object) => `${JSON.stringify({ type, object })}\n`;
const added = (at) => line('ADDED', mapOf(at));
const closing = (at) =>
  line('BOOKMARK', { metadata: { resourceVersion: `${at}`, annotations: { 'k8s.io/initial-events-end': 'true' } } });
const JSON_TYPE = { 'content-type': 'application/json' };

/** An informer of a server that gives each streaming list to `stream`, and ends each watch at its `timeoutSeconds`. */
async function scripted(t, stream, { client, watch = () => {} } = {}) {
  const requests = [];
  const server = createServer((request, response) => {
    const query = Object.fromEntries(new URL(request.url, 'http://127.0.0.1').searchParams);
    const kind = query.sendInitialEvents ? 'stream' : query.watch ? 'watch' : query.fieldSelector ? 'check' : 'list';
    requests.push({ kind, query, headers: request.headers });
    if (!query.watch) {
      const items = [mapOf(query.fieldSelector?.split('=m')[1] ?? 1)];
      return response.writeHead(200, JSON_TYPE).end(JSON.stringify({ metadata: { resourceVersion: '1000' }, items }));
    }
    const timer = setTimeout(() => response.end(), query.timeoutSeconds * 1000);
    response.on('close', () => clearTimeout(timer)).on('error', () => {});
    if (kind === 'stream') return stream(response, requests.length);
    response.writeHead(200, JSON_TYPE).flushHeaders();
    watch(response, () => clearTimeout(timer));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const dir = await mkdtemp(join(tmpdir(), 'kinform-streaming-'));
  const kubeconfig = join(dir, 'config');
  const clusters = [{ name: 'c', cluster: { server: `http://127.0.0.1:${server.address().port}` } }];
  await writeFile(
    kubeconfig,
    JSON.stringify({ clusters, contexts: [{ name: 'c', context: { cluster: 'c' } }], 'current-context': 'c' }),
  );
  const kube = await connect({ kubeconfig, ...client });
  t.onTestFinished(async () => {
    await kube.close();
    server.close().closeAllConnections();
    await rm(dir, { recursive: true });
  });
  const factory = new InformerFactory(kube);
  const maps = factory.informer(ConfigMap);
  const events = record(maps);
  await factory.start();
  return { ...events, maps, requests, kinds: () => requests.map(({ kind }) => kind) };
}

describe.concurrent('a streaming list', () => {
  test.for([
    ['a 429', 5, (response) => response.writeHead(429).end()],
    ['a 503', 5, (response) => response.writeHead(503).end()],
    [
      "a failure of the server's etcd",
      2,
      (response) => response.writeHead(200, JSON_TYPE).end(line('ERROR', { code: 500, reason: 'InternalError' })),
    ],
    [
      'a lost connection',
      2,
      (response) => response.writeHead(200, JSON_TYPE).write(added(9), () => response.destroy()),
    ],
    ['a clean end between objects', 2, (response) => response.writeHead(200, JSON_TYPE).end(added(9))],
    ['a clean end inside an object', 2, (response) => response.writeHead(200, JSON_TYPE).end(added(9).slice(0, 30))],
  ])('is tried again after %s', async ([, times, fail], t) => {
    const { kinds, log } = await scripted(t, (response, count) =>
      count <= times ? fail(response) : response.writeHead(200, JSON_TYPE).write(added(1) + closing(1)),
    );
    t.expect([kinds(), log]).toEqual([Array(times + 1).fill('stream'), ['add m1']]);
  });

  test('that breaks every time gives way to a list', async (t) => {
    const { kinds, log } = await scripted(t, (response) => response.writeHead(200, JSON_TYPE).end(added(9)));
    t.expect([kinds().slice(0, 5), log]).toEqual([['stream', 'stream', 'stream', 'stream', 'list'], ['add m1']]);
  });

  test('is read to its end on a slow link, past watchTimeoutMs, and its watch is then renewed', async (t) => {
    const slowly = async (response) => {
      response.writeHead(200, JSON_TYPE);
      // One object takes over 5 s.
      for (const piece of (added(1) + added(2).slice(0, -2)).match(/.{1,10}/gs).slice(0, 14)) {
        response.write(piece);
        await sleep(400);
      }
      response.write((added(1) + added(2)).slice(140) + closing(2));
    };
    const { kinds, requests, states, log } = await scripted(t, slowly, { client: { watchTimeoutMs: 1000 } });
    await t.expect.poll(() => kinds().slice(0, 3)).toEqual(['stream', 'check', 'watch']);
    t.expect([log, states, requests[2].query.resourceVersion]).toEqual([
      ['add m1', 'add m2'],
      ['syncing', 'synced'],
      '2',
    ]);
  });

  test.for([
    // Kubernetes 1.37 ends a gzip member at each flush.
    ['a member for each flush', (response) => (text) => response.write(gzipSync(text))],
    [
      'members that arrive byte by byte',
      (response) => async (text) => {
        for (const byte of gzipSync(text))
          await new Promise((resolve) => response.write(Buffer.of(byte), () => setImmediate(resolve)));
      },
    ],
    [
      'one member that is flushed',
      (response) => {
        const gzip = createGzip();
        gzip.pipe(response);
        return (text) => gzip.write(text, () => gzip.flush());
      },
    ],
  ])('is asked for in gzip, and delivers each later event with nothing behind it, from %s', async ([, writerOf], t) => {
    let send: (text: string) => unknown;
    let sending: unknown;
    const { maps, requests, kinds, states } = await scripted(t, async (response) => {
      send = writerOf(response.writeHead(200, { ...JSON_TYPE, 'content-encoding': 'gzip' }));
      await send(added(1));
      sending = send(added(2) + closing(2));
    });
    await sending;
    t.expect([requests[0].headers['accept-encoding'], maps.size]).toEqual(['gzip', 2]);
    for (const at of [3, 4, 5]) {
      // Longer than a streaming list may be silent before its closing bookmark.
      if (at === 5) await sleep(5500);
      await send(added(at));
      await maps.waitFor(`a/m${at}`, Boolean, { timeoutMs: 30_000 });
    }
    t.expect([kinds(), states]).toEqual([['stream'], ['syncing', 'synced']]);
  });

  test('is followed by quiet watches of one second, which are no failures', async (t) => {
    // The server's second began before the client had the headers.
    const watch = (response) => setTimeout(() => response.end(), 850);
    const stream = (response) => response.writeHead(200, JSON_TYPE).write(added(1) + closing(1));
    const { maps, kinds } = await scripted(t, stream, { watch, client: { watchTimeoutMs: 1000 } });
    await t.expect.poll(() => kinds().filter((kind) => kind === 'watch').length).toBeGreaterThan(2);
    t.expect(maps.freshness).toMatchObject({ state: 'synced', reconnects: 0 });
  });

  test('is followed by watches that may bring a backlog past their deadline', async (t) => {
    const watch = async (response, ignoreTimeout) => {
      ignoreTimeout();
      for (let at = 2; at <= 45 && !response.destroyed; at++) {
        response.write(added(at));
        await sleep(100);
      }
    };
    const stream = (response) => response.writeHead(200, JSON_TYPE).write(added(1) + closing(1));
    const { maps, kinds } = await scripted(t, stream, {
      watch,
      client: { watchTimeoutMs: 1000, healthTimeoutMs: 2000 },
    });
    await t.expect.poll(() => maps.size === 45 || kinds().length > 3).toBe(true);
    t.expect(kinds()).toEqual(['stream', 'check', 'watch']);
    await t.expect.poll(() => maps.freshness.reconnects).toBe(1);
  });
});

test.for([
  ['is tried again some minutes after one did not finish', (response) => response.writeHead(200).flushHeaders(), 2],
  ['is never tried again after a refusal', (response) => response.writeHead(422).end(), 1],
])('a streaming list %s', async ([, fail, streams], t) => {
  const { maps, kinds } = await scripted(t, (response, count) =>
    count === 1 ? fail(response) : response.writeHead(200, JSON_TYPE).write(added(1) + closing(1)),
  );
  let skippedMs = 0;
  const clock = vi.spyOn(systemClock, 'monotonic').mockImplementation(() => performance.now() + skippedMs);
  t.onTestFinished(() => clock.mockRestore());
  // A list in between must not put the next try off.
  for (skippedMs of [400_000, 800_000]) await maps.relist();
  t.expect(kinds().filter((kind) => kind === 'stream')).toHaveLength(streams);
});

test('a streaming list is not taken for stalled because the event loop was blocked', async (t) => {
  const { kinds } = await scripted(t, async (response) => {
    response.writeHead(200, JSON_TYPE).write(added(1));
    await sleep(300);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5100);
    await sleep(10);
    response.write(closing(1));
  });
  t.expect(kinds()).toEqual(['stream']);
});
