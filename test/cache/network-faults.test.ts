import { ConfigMap, InformerFactory, LimitError } from 'kinform';
import { describe, test } from 'vitest';
import { isList, isStream, isWatch, names, record, scene } from './scene.ts';

const EXPIRED = { type: 'ERROR', object: { kind: 'Status', code: 410, reason: 'Expired', message: 'too old' } };

describe.concurrent.for([
  ['HTTP/2', true],
  ['HTTP/1.1', false],
] as const)('over %s', ([, http2]) => {
  test('a reset connection is resumed without a relist', async (t) => {
    const { factory, proxy, put, converged } = await scene(t, { http2 });
    const maps = factory.informer(ConfigMap);
    const { log, states } = record(maps);
    await put('a');
    await factory.start();
    await put('b');
    await converged(maps);
    proxy.reset();
    await put('a', 'changed');
    await converged(maps);
    t.expect(log).toEqual(['add a', 'add b', 'update a']);
    t.expect(states).toEqual(['syncing', 'synced', 'stale', 'synced']);
    t.expect(maps.freshness).toMatchObject({ reconnects: 1, relists: 0 });
  });

  test('a connection that carries nothing is noticed and replaced', async (t) => {
    // Only the watch's deadline can tell on HTTP/1.1, and only the PING on HTTP/2.
    const client = { healthTimeoutMs: 2000, watchTimeoutMs: http2 ? 600_000 : 3000 };
    const { factory, proxy, put, converged } = await scene(t, { http2, client });
    const maps = factory.informer(ConfigMap);
    const reasons: unknown[] = [];
    maps.onFreshness(({ state, reason }) => state === 'stale' && reasons.push(reason));
    await factory.start();
    await put('seen');
    await converged(maps);
    proxy.blackhole();
    await put('unseen');
    await converged(maps);
    t.expect(reasons.join()).toMatch(http2 ? /PING/ : /outlived its deadline|no response began|renewing/);
  });

  test('headers that never come are given up on', async (t) => {
    const { factory, proxy, put, converged } = await scene(t, { http2, client: { healthTimeoutMs: 2000 } });
    const maps = factory.informer(ConfigMap);
    await factory.start();
    await put('a');
    await converged(maps);
    const reasons: unknown[] = [];
    maps.onFreshness(({ reason }) => reasons.push(reason));
    proxy.inject({ match: isWatch, times: 1, hang: true });
    proxy.reset();
    await put('b');
    await converged(maps);
    t.expect(reasons.join()).toContain('no response began within 2000 ms');
  });

  test.for(['json', 'protobuf'] as const)('%s cut short or sent byte by byte loses nothing', async (encoding, t) => {
    const { factory, proxy, put, converged } = await scene(t, { http2, factory: { encoding } });
    const text = 'é 日本語 🦀';
    const maps = factory.informer(ConfigMap);
    const { log } = record(maps);
    await put('listed', text);
    const cut = proxy.inject({ match: isWatch, times: 1, cutAfterBytes: 100 });
    proxy.inject({ chunkBytes: 1 });
    await factory.start();
    await put('watched', text);
    await converged(maps);
    t.expect([cut.hits, maps.freshness.reconnects]).toEqual([1, 1]);
    t.expect(maps.list().map(({ data }) => data?.value)).toEqual([text, text]);
    t.expect(log).toEqual(['add listed', 'add watched']);
  });
});

describe.concurrent('with the default settings', () => {
  test('a silent HTTP/2 connection is replaced, and the reason gives a bound under 20 s', async (t) => {
    const { factory, proxy, put, converged } = await scene(t);
    const maps = factory.informer(ConfigMap);
    await factory.start();
    await put('seen');
    await converged(maps);
    const reasons: unknown[] = [];
    maps.onFreshness(({ reason }) => reasons.push(reason));
    proxy.partition();
    await put('unseen');
    await t.expect.poll(() => reasons).not.toEqual([]);
    proxy.heal();
    await converged(maps);
    t.expect(reasons[0]).toContain('silent for 15000 ms');
  });

  test('a quiet watch outlives many health checks and renewals, never stale and never relisted', async (t) => {
    const { factory, proxy, put } = await scene(t, { client: { healthTimeoutMs: 3000, watchTimeoutMs: 4000 } });
    await put('a');
    const maps = factory.informer(ConfigMap);
    const { log, states } = record(maps);
    await factory.start();
    await t.expect.poll(() => proxy.requests.filter(isWatch).length).toBeGreaterThan(4);
    t.expect([log, states]).toEqual([['add a'], ['syncing', 'synced']]);
    t.expect(maps.freshness).toMatchObject({ reconnects: 0, relists: 0 });
  });
});

describe.concurrent('an expired version', () => {
  test.for([
    ['a status', { status: 410 }],
    ['an event', { status: 200, body: EXPIRED }],
  ] as const)('as %s leads to a fresh list', async ([, respond], t) => {
    const { factory, proxy, put, converged } = await scene(t);
    const maps = factory.informer(ConfigMap);
    const { log } = record(maps);
    await put('kept');
    await factory.start();
    await put('watched');
    await converged(maps);
    proxy.inject({ match: isWatch, times: 1, respond });
    proxy.reset();
    await put('missed');
    await converged(maps);
    t.expect(maps.freshness.relists).toBe(1);
    t.expect(log).toEqual(['add kept', 'add watched', 'add missed']);
  });

  test('on page two never shows half a list', async (t) => {
    const { factory, proxy, fill, converged } = await scene(t);
    await fill(520);
    const maps = factory.informer(ConfigMap);
    const sizes = new Set<number>();
    maps.subscribe({ onAdd: () => void sizes.add(maps.size) });
    maps.onFreshness(() => sizes.add(maps.size));
    proxy.inject({ match: isStream, respond: { status: 422 } });
    proxy.inject({
      match: ({ query }) => !query.watch && query.resourceVersionMatch === 'NotOlderThan',
      respond: { status: 504 },
    });
    const body = { kind: 'Status', code: 410, reason: 'Expired', metadata: { continue: 'inconsistent' } };
    const pageTwo = proxy.inject({ match: 'continue=', times: 1, respond: { status: 410, body } });
    await factory.start();
    await converged(maps);
    t.expect([pageTwo.hits, [...sizes]]).toEqual([1, [0, 520]]);
    t.expect(
      proxy.requests.filter(({ query }) => query.continue === 'inconsistent' || query.resourceVersion === '0'),
    ).toEqual([]);
  });

  test('delivers what was deleted, changed and created again during the gap', async (t) => {
    const { factory, put, remove, duringGap, converged } = await scene(t);
    const [gone, reborn] = [
      await put('gone', 'last words'),
      await put('reborn'),
      await put('changed'),
      await put('same'),
    ];
    const maps = factory.informer(ConfigMap);
    await factory.start();
    const { log, misfits } = record(maps);
    const deleted: unknown[] = [];
    maps.subscribe({ onDelete: ({ metadata, data }) => void deleted.push([metadata.uid, data?.value]) });
    await duringGap(maps, async () => {
      await Promise.all([remove('gone'), remove('reborn'), put('changed', 'new')]);
      await put('reborn', 'second life');
    });
    await converged(maps);
    t.expect(log.slice(4)).toEqual(['delete gone', 'delete reborn', 'update changed', 'add reborn']);
    t.expect(deleted).toEqual([
      [gone.metadata.uid, 'last words'],
      [reborn.metadata.uid, ''],
    ]);
    t.expect(misfits).toEqual([]);
  });
});

describe.concurrent('a refusal', () => {
  test('with Retry-After is waited out', async (t) => {
    const { factory, proxy } = await scene(t);
    const arrivals: number[] = [];
    proxy.inject({
      match: () => arrivals.push(performance.now()) === 1,
      respond: { status: 429, headers: { 'retry-after': '2' } },
    });
    factory.informer(ConfigMap);
    await factory.start();
    t.expect(Number(arrivals[1]) - Number(arrivals[0])).toBeGreaterThan(1950);
  });

  test.for([
    [{ status: 503 }, /Service Unavailable/],
    [
      { status: 502, headers: { 'content-type': 'text/html' }, body: '<html>Bad Gateway</html>' },
      /HTTP 502 \(text\/html\)/,
    ],
  ] as const)('such as %o is backed off from, and given as the reason', async ([respond, reason], t) => {
    const { factory, proxy, put, converged } = await scene(t);
    const maps = factory.informer(ConfigMap);
    await factory.start();
    const arrivals: number[] = [];
    const outage = proxy.inject({ match: () => arrivals.push(performance.now()), respond });
    proxy.reset();
    await t.expect.poll(() => outage.hits).toBeGreaterThan(4);
    t.expect(maps.freshness).toMatchObject({ state: 'stale', reason: t.expect.stringMatching(reason) });
    t.expect(Number(arrivals[4]) - Number(arrivals[3])).toBeGreaterThan(350);
    await put('a');
    outage.remove();
    await converged(maps);
  });

  test("a proxy's 404 does not empty the cache", async (t) => {
    const { factory, proxy, put } = await scene(t);
    await put('a');
    const maps = factory.informer(ConfigMap);
    await factory.start();
    const outage = proxy.inject({ respond: { status: 404, body: 'default backend' } });
    proxy.reset();
    await t.expect.poll(() => outage.hits).toBeGreaterThan(5);
    t.expect([maps.freshness.state, names(maps.list())]).toEqual(['stale', ['a']]);
  });
});

describe.concurrent('a streaming list', () => {
  const message =
    'a watch stream was requested by the client but the required storage feature RequestWatchProgress is disabled';
  const FAILED = { type: 'ERROR', object: { kind: 'Status', code: 500, reason: 'InternalError', message } };
  const ghost = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'ghost', uid: 'u', resourceVersion: '1' } };

  test.for([
    ['is refused', { status: 422 }],
    ['is refused in the stream', { status: 200, body: FAILED }],
    ['never finishes', { status: 200, body: { type: 'ADDED', object: ghost }, keepOpen: true }],
  ] as const)('that %s gives way to a list, also for later reads', async ([, respond], t) => {
    const { factory, proxy, put } = await scene(t);
    await put('a');
    const streams = proxy.inject({ match: isStream, respond });
    const maps = factory.informer(ConfigMap);
    const { log, states } = record(maps);
    await factory.start();
    t.expect(states).toEqual(['syncing', 'synced']);
    await maps.relist();
    await factory.informer(ConfigMap, { labelSelector: 'other' }).synced();
    t.expect([streams.hits, log]).toEqual([1, ['add a']]);
    t.expect(proxy.requests.filter(isList).length).toBeGreaterThanOrEqual(3);
  });
});

describe.concurrent('the size of an event', () => {
  test.for(['json', 'protobuf'] as const)('may be the most that the server stores, in %s', async (encoding, t) => {
    const { factory, admin, namespace, converged } = await scene(t, { factory: { encoding } });
    const maps = factory.informer(ConfigMap);
    await factory.start();
    // The server writes each of these as six characters of JSON.
    const value = '<'.repeat(1024 * 1024 - 10);
    await admin.create(ConfigMap, { metadata: { namespace, name: 'big' }, data: { value } });
    await converged(maps);
    t.expect(maps.get({ namespace, name: 'big' })?.data?.value === value).toBe(true);
  });

  test('past the limit is refused clearly, and the informer recovers', async (t) => {
    const { factory, proxy, put, converged } = await scene(t);
    const maps = factory.informer(ConfigMap);
    const errors: unknown[] = [];
    maps.onFreshness(({ error }) => errors.push(error));
    await factory.start();
    await put('a');
    await converged(maps);
    const body = `{"type":"ADDED","object":{"x":"${'x'.repeat(33 * 1024 * 1024)}`;
    proxy.inject({ match: isWatch, times: 1, respond: { status: 200, body, keepOpen: true } });
    proxy.reset();
    await put('b');
    await converged(maps);
    t.expect(errors.find((error) => error instanceof LimitError)?.message).toContain('over 33554432 bytes');
  });
});

test.concurrent('more than 100 watches on one client all sync, and requests still go through', async (t) => {
  const { put, namespace, plane } = await scene(t);
  const direct = await plane.connect();
  t.onTestFinished(() => direct.close());
  const other = new InformerFactory(direct, { namespaces: [namespace] });
  const informers = Array.from({ length: 130 }, (_, at) =>
    other.informer(ConfigMap, { labelSelector: `!absent-${at}` }),
  );
  await other.start();
  await put('a');
  await Promise.all(informers.map((informer) => informer.waitFor({ namespace, name: 'a' }, Boolean)));
  t.expect((await direct.get(ConfigMap, { namespace, name: 'a' })).metadata.name).toBe('a');
});
