import { createHash } from 'node:crypto';
import { ConfigMap, Pod, Pool, releaseClaim, UsageError } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { addPods, holders, isPatch, isWatch, LABEL, setUp } from './support.ts';

const STORED = `claim.kinform.dev/${LABEL}`;
const digest = (key) => createHash('sha256').update(key).digest('hex').slice(0, 32);
const record = (pod) => JSON.parse(pod.metadata.annotations[STORED]);
const nameOf = (claim) => claim?.object.metadata.name;

/** Stores a claim as another process would. */
function store(admin, pod, stored) {
  const labels = { [LABEL]: stored.owner, ...(stored.key && { [STORED]: digest(stored.key) }) };
  return admin.patch(Pod, pod, { metadata: { labels, annotations: { [STORED]: JSON.stringify(stored) } } });
}

/** Runs each step just before the client's next write. A step receives the object that is to be written. */
function beforeWrites(kube, ...steps) {
  const patch = kube.patch.bind(kube);
  vi.spyOn(kube, 'patch').mockImplementation(async (...args) => {
    await steps.shift()?.(args[1]);
    return patch(...args);
  });
}

test('a key gives the same object across retries and restarts, until its claim ends', async () => {
  const { open, held, writes, admin, pods } = await setUp(3);
  const pool = await open();
  expect(await pool.findClaim('a')).toBeUndefined();
  const [first, ...again] = await Promise.all([1, 2, 3].map(() => pool.tryClaim('me', { key: 'a' })));
  expect([...again, await pool.claim('me', { key: 'a' })].map((claim) => claim === first)).toEqual([true, true, true]);
  expect(writes()).toBe(2);
  expect(first.object.metadata.labels).toEqual({ pool: 'warm', [LABEL]: 'me', [STORED]: digest('a') });
  expect(record(first.object)).toEqual({
    id: expect.any(String),
    owner: 'me',
    key: 'a',
    pool: '6f62cec27bf24c47b249ff02eaf0bb24',
  });
  const other = await pool.tryClaim('me', { key: 'b' });
  await pool.stop();

  const restarted = await open();
  const adopted = await restarted.tryClaim('successor', { key: 'a' });
  expect([nameOf(adopted), nameOf(await restarted.findClaim('b'))]).toEqual([nameOf(first), nameOf(other)]);
  expect(await held()).toEqual({ [nameOf(first)]: 'me', [nameOf(other)]: 'me' });
  expect([await adopted.release(), await first.release()]).toEqual([true, false]);
  expect(await restarted.findClaim('a')).toBeUndefined();
  const { labels, annotations } = (await admin.get(Pod, first.object)).metadata;
  expect([labels, annotations]).toEqual([pods[0].metadata.labels, pods[0].metadata.annotations]);
});

test('a key whose object was deleted, or released behind a stale cache, gets another', async () => {
  const { open, admin, freeze, held } = await setUp(3);
  const pool = await open();
  const first = await pool.tryClaim('me', { key: 'a' });
  await admin.patch(Pod, first.object, { metadata: { finalizers: ['example.com/slow'] } });
  freeze();
  await admin.delete(Pod, first.object);
  const second = await pool.tryClaim('me', { key: 'a' });
  expect(nameOf(second)).not.toBe(nameOf(first));
  await releaseClaim(admin, Pod, second.object, { label: LABEL, owner: 'me' });
  await store(admin, second.object, { id: 'x', owner: 'stranger' });
  const third = await pool.tryClaim('me', { key: 'a' });
  expect(await held()).toEqual({ [nameOf(first)]: 'me', [nameOf(second)]: 'stranger', [nameOf(third)]: 'me' });
});

test('of two claims for one key, the one that is confirmed first stands', async () => {
  const { open, admin, kube, pods, held } = await setUp(2);
  const pool = await open();
  // Its id sorts last, so the pool sets out to withdraw it.
  const rival = { id: 'z', owner: 'rival', key: 'a' };
  let theirs = pods[0];
  beforeWrites(
    kube,
    (ours) => {
      theirs = pods.find(({ metadata }) => metadata.name !== ours.metadata.name);
      return store(admin, theirs, { ...rival, pending: true });
    },
    () => store(admin, theirs, rival),
  );
  const claim = await pool.tryClaim('me', { key: 'a' });
  expect([nameOf(claim), await held()]).toEqual([theirs.metadata.name, { [theirs.metadata.name]: 'rival' }]);
});

test('a pending claim is not confirmed on lists that began before it was written', async () => {
  const { open, admin, kube, pods, namespace } = await setUp(1);
  const second = await freshNamespace(admin);
  const [late] = await addPods(admin, second, 1, 'late');
  const pool = await open({ namespace: [namespace, second] });
  const list = kube.list.bind(kube);
  const spy = vi.spyOn(kube, 'list').mockImplementation(async (resource, options) => {
    if (options.namespace === namespace) return { items: [] };
    spy.mockRestore();
    await store(admin, pods[0], { id: '1', owner: 'first', key: 'a' });
    await store(admin, late, { id: '2', owner: 'second', key: 'a', pending: true });
    return list(resource, options);
  });
  expect([nameOf(await pool.findClaim('a')), await holders(admin, second)]).toEqual(['pod-0', {}]);
});

test('what crashed processes left pending becomes one claim, or else expires', async () => {
  const { open, admin, pods, plane, held } = await setUp(3);
  const pending = { owner: 'crashed', pending: true, ttlMs: 60_000 };
  await Promise.all(['a', 'a', 'b'].map((key, at) => store(admin, pods[at], { ...pending, id: `${at}`, key })));
  const clock = new FakeClock();
  const pool = await open({}, await plane.connect({ clock }));
  const claim = await pool.tryClaim('me', { key: 'a' });
  expect(record(claim.object)).toEqual({ id: '0', owner: 'crashed', key: 'a' });
  expect(nameOf(await pool.tryClaim('me'))).toBe('pod-1');
  await pool.informer.waitFor(pods[0], (pod) => !record(pod).pending);
  await clock.advance(60_000);
  const heir = await pool.tryClaim('heir');
  expect([heir.takenFrom, heir.object.metadata.labels]).toEqual([undefined, { pool: 'warm', [LABEL]: 'heir' }]);
  expect(await pool.tryClaim('another')).toBeUndefined();
  expect(await held()).toEqual({ 'pod-0': 'crashed', 'pod-1': 'me', 'pod-2': 'heir' });
});

test.for([
  ['its cache', {}, false],
  ['a selector that hides claims', { selector: `pool=warm,!${LABEL}` }, false],
  ['a stale cache', {}, true],
])('a waiting call gets the object that another process claims for its key, with %s', async ([, options, stale]) => {
  const { open, admin, pods, proxy } = await setUp(1);
  const pool = await open({ ...options, eligible: () => false });
  const rival = await open(options, admin);
  if (stale) {
    proxy.inject({ match: isWatch, respond: { status: 503 } });
    proxy.reset();
  }
  const waiting = pool.claim('me', { key: 'a' });
  await expect
    .poll(() =>
      proxy.requests.some(({ query, status }) => status && query.labelSelector?.endsWith(`,!${LABEL}`) && !query.watch),
    )
    .toBe(true);
  await rival.tryClaim('rival', { key: 'a' });
  expect((await waiting).object.metadata.uid).toBe(pods[0].metadata.uid);
});

test('tryClaim finds the last object if it has just gone to its key', async () => {
  const { open, admin, kube, freeze } = await setUp(1);
  const pool = await open({ eligible: () => false });
  const rival = await open({}, admin);
  freeze();
  const list = kube.list.bind(kube);
  vi.spyOn(kube, 'list').mockImplementation(async (resource, options) => {
    if (options.labelSelector.endsWith(`!${LABEL}`)) await rival.tryClaim('rival', { key: 'a' });
    return list(resource, options);
  });
  expect(nameOf(await pool.tryClaim('me', { key: 'a' }))).toBe('pod-0');
});

test('one key holds an object in each pool, and keeps one that leaves the selector', async () => {
  const { open, label, held } = await setUp(3);
  await label('pod-2', { pool: 'large' });
  const [warm, large] = await Promise.all([open(), open({ selector: 'pool=large' })]);
  const claims = await Promise.all([warm, large].map((pool) => pool.tryClaim('me', { key: 'a' })));
  expect(nameOf(claims[1])).toBe('pod-2');
  await label(nameOf(claims[0]), { pool: 'in-use' });
  const restarted = await open({ selector: { matchLabels: { pool: 'warm' } } });
  expect(nameOf(await restarted.tryClaim('me', { key: 'a' }))).toBe(nameOf(claims[0]));
  const widened = await open({ selector: 'pool in (large,huge)' });
  expect(nameOf(await widened.tryClaim('me', { key: 'a' }))).toBe('pod-2');
  expect(Object.keys(await held())).toHaveLength(2);
});

test('claims in the first format stand beside keyed ones, and a key label that they left means nothing', async () => {
  const { open, admin, pods, held } = await setUp(3);
  // The first release neither writes nor removes a key's label.
  await Promise.all(pods.map((pod) => admin.patch(Pod, pod, { metadata: { labels: { [STORED]: digest('a') } } })));
  await store(admin, pods[0], { id: '0', owner: 'old' });
  await store(admin, pods[1], { id: '1', owner: 'old', ttlMs: 30_000, renewals: 3 });
  const pool = await open();
  expect(await pool.findClaim('a')).toBeUndefined();
  expect(nameOf(await pool.tryClaim('me', { key: 'a' }))).toBe('pod-2');
  expect(await releaseClaim(admin, Pod, pods[1], { label: LABEL, owner: 'old' })).toBe(true);
  expect(await held()).toEqual({ 'pod-0': 'old', 'pod-2': 'me' });
});

test('a key is any text, and works on an object that has no labels', async () => {
  const { kube, namespace } = await setUp(0);
  const keys = ['a,b in (c)', '../~1/"\\\n\u0000', '😀'.repeat(512), '__proto__'];
  await Promise.all(keys.map((_, at) => kube.create(ConfigMap, { metadata: { namespace, name: `map-${at}` } })));
  const claimAll = async () => {
    const eligible = ({ metadata }) => metadata.name.startsWith('map');
    const pool = new Pool(kube, ConfigMap, { namespace, label: 'example.com/owner', eligible });
    onTestFinished(() => pool.stop());
    await pool.start();
    for (const key of ['', 'x'.repeat(1025), 7, null])
      await expect(pool.claim('me', { key })).rejects.toThrow(UsageError);
    return (await Promise.all(keys.map((key) => pool.tryClaim('me', { key })))).map(nameOf);
  };
  const names = await claimAll();
  expect([names.toSorted(), await claimAll()]).toEqual([['map-0', 'map-1', 'map-2', 'map-3'], names]);
});

test("a claim whose key's label a mutating webhook strips is given back", async () => {
  const { open, admin, kube, held } = await setUp(1);
  const pool = await open();
  vi.spyOn(kube, 'patch').mockImplementationOnce(async (resource, pod, patch) => {
    await admin.patch(resource, pod, patch);
    return admin.patch(resource, pod, { metadata: { labels: { [STORED]: null } } });
  });
  await expect(pool.tryClaim('me', { key: 'a' })).rejects.toThrow('check for a mutating webhook');
  expect(await held()).toEqual({});
});

test('a call that fails at any request leaves its retry one object', async () => {
  const { open, proxy, held, admin, namespace } = await setUp(4);
  const pool = await open();
  for (let failAt = 0; failAt < 4; failAt++) {
    let count = 0;
    const caller = new AbortController();
    const match = ({ watch }) => !watch && count++ === failAt && (caller.abort(new Error('gave up')) ?? true);
    const fault = proxy.inject({ match, dropResponse: true });
    const key = `key-${failAt}`;
    await expect(pool.tryClaim(key, { key, signal: caller.signal })).rejects.toThrow('gave up');
    const claim = await pool.tryClaim(key, { key });
    fault.remove();
    expect(record(await admin.get(Pod, { namespace, name: nameOf(claim) }))).toEqual(record(claim.object));
  }
  await pool.stop();
  expect(Object.values(await held()).sort()).toEqual(['key-0', 'key-1', 'key-2', 'key-3']);
});

test('an expiring claim is renewed by the process that finds it, and a takeover is remembered', async () => {
  const { open, admin, plane, proxy, pods } = await setUp(1);
  const clock = new FakeClock();
  await store(admin, pods[0], { id: '0', owner: 'crashed', key: 'old', ttlMs: 1000 });
  const first = await open({ ttlMs: 40_000 }, await plane.connect({ clock }));
  await clock.advance(1000);
  const taken = await first.tryClaim('me', { key: 'a' });
  await first.stop();
  const restarted = await open({}, await proxy.connect({ clock }));
  await clock.advance(39_000);
  const found = await restarted.tryClaim('me', { key: 'a' });
  expect([taken.takenFrom, found.takenFrom]).toEqual(['crashed', 'crashed']);
  expect(record(found.object)).toMatchObject({ ttlMs: 40_000, renewals: record(taken.object).renewals + 1 });
  expect([await restarted.findClaim('old'), proxy.requests.filter(isPatch).length]).toEqual([undefined, 1]);
  await clock.advance(10_000);
  await restarted.informer.waitFor(pods[0], (pod) => record(pod).renewals === record(found.object).renewals + 1);
});

test('a takeover that is withdrawn does not make a used object look clean', async () => {
  const { open, admin, pods } = await setUp(2);
  await store(admin, pods[0], { id: '0', owner: 'me', key: 'a' });
  await store(admin, pods[1], { id: '1', owner: 'me', key: 'a', pending: true, takenFrom: 'crashed' });
  const pool = await open();
  expect(nameOf(await pool.tryClaim('me', { key: 'a' }))).toBe('pod-0');
  expect((await pool.claim('next')).takenFrom).toBe('crashed');
});

test('a key keeps its object when a pool with a narrower selector claims for it too', async () => {
  const { open, admin, pods, label } = await setUp(2);
  await label('pod-0', { pool: 'large' });
  const wide = await open({ selector: 'pool', eligible: ({ metadata }) => metadata.labels.pool === 'large' });
  await wide.tryClaim('me', { key: 'a' });
  // Its id sorts before any other.
  await store(admin, pods[1], { id: '0', owner: 'me', key: 'a', pool: 'narrow' });
  const restarted = await open({ selector: 'pool' });
  expect(nameOf(await restarted.tryClaim('me', { key: 'a' }))).toBe('pod-0');
});

test('a key keeps its object when a selector that hides claims is changed', async () => {
  const { open, held } = await setUp(2);
  const first = await (await open({ selector: `pool=warm,!${LABEL}` })).tryClaim('me', { key: 'a' });
  const widened = await open({ selector: `pool in (warm,hot),!${LABEL}` });
  await widened.tryClaim('me', { key: 'a' });
  expect(await held()).toEqual({ [nameOf(first)]: 'me' });
});

test('a key is not stuck on the one object that the server refuses to change', async () => {
  const { open, admin, held } = await setUp(2);
  const pool = await open();
  const favorite = await pool.tryClaim('me', { key: 'a' });
  await favorite.release();
  // This leaves no room for a claim within the 256 KiB that an object's annotations may take.
  await admin.patch(Pod, favorite.object, { metadata: { annotations: { full: 'x'.repeat(256 * 1024 - 100) } } });
  const restarted = await open();
  const claim = await restarted.tryClaim('me', { key: 'a' });
  expect(nameOf(claim)).not.toBe(nameOf(favorite));
  await expect(restarted.tryClaim('me', { key: 'b' })).rejects.toThrow('Too long');
  expect(await held()).toEqual({ [nameOf(claim)]: 'me' });
});

test("a pool whose selector hides claims does not list other keys' claims", async () => {
  const { open, kube, admin, pods } = await setUp(3);
  const pool = await open({ selector: `pool=warm,!${LABEL}`, eligible: () => false });
  const list = vi.spyOn(kube, 'list');
  const waiting = pool.claim('me', { key: 'a', timeoutMs: 20_000 });
  for (const [at, key] of ['b', 'c', 'a'].entries()) await store(admin, pods[at], { id: key, owner: 'rival', key });
  expect(nameOf(await waiting)).toBe('pod-2');
  const listed = list.mock.settledResults.flatMap(({ type, value }) => (type === 'fulfilled' ? value.items : []));
  const claimed = listed.filter(({ metadata }) => metadata.labels[LABEL]);
  expect(new Set(claimed.map((pod) => record(pod).key))).toEqual(new Set(['a']));
});

test('a claim that the cache cannot see ends once a call with its key finds it gone', async () => {
  const { open, admin, pods, proxy } = await setUp(1);
  await store(admin, pods[0], { id: '0', owner: 'me', key: 'a' });
  const pool = await open({ selector: `pool=warm,!${LABEL}` });
  const claim = await pool.findClaim('a');
  await expect.poll(() => proxy.requests.some(({ path, status }) => status && path.endsWith('/pod-0'))).toBe(true);
  await admin.delete(Pod, pods[0]);
  expect(await pool.findClaim('a')).toBeUndefined();
  await expect.poll(() => claim.signal.reason?.message).toContain('the object was deleted');
});
