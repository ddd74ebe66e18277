import { Pod, Pool, releaseClaim, StoppedError, TimeoutError, UsageError } from 'kinform';
import { expect, test, vi } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { addPods, isPatch, LABEL, setUp } from './support.ts';

test('50 workers take 20 pods with 20 writes', async () => {
  const { open, held, writes } = await setUp(20);
  const pool = await open();
  const claims = await Promise.all(Array.from({ length: 50 }, (_, at) => pool.tryClaim(`w${at}`)));
  expect(claims.map(Boolean)).toEqual(claims.map((_, at) => at < 20));
  expect(await held()).toEqual(
    Object.fromEntries(claims.slice(0, 20).map((c, at) => [c.object.metadata.name, `w${at}`])),
  );
  expect(writes()).toBe(20);
});

test('waiting claims are served in order, and one that aborts takes nothing', async () => {
  const { open, writes } = await setUp(1);
  const pool = await open();
  const first = await pool.claim('first');
  const order = [];
  const leaver = new AbortController();
  const left = pool.claim('leaver', { signal: leaver.signal }).catch((reason) => reason);
  const waiting = ['a', 'b', 'c', 'd'].map(async (owner) => {
    const claim = await pool.claim(owner);
    order.push(owner);
    await claim.release();
  });
  expect(await pool.tryClaim('impatient')).toBeUndefined();
  leaver.abort('bored');
  await first.release();
  await Promise.all(waiting);
  expect([await left, order, writes()]).toEqual(['bored', ['a', 'b', 'c', 'd'], 10]);
});

test('passes over what is ineligible, terminating or outside the pool', async () => {
  const { admin, pods, open, label } = await setUp(4);
  await admin.patch(Pod, pods[0], { metadata: { finalizers: ['kinform.test/hold'], labels: { ready: 'yes' } } });
  await admin.delete(Pod, pods[0]);
  await label('pod-1', { pool: 'cold', ready: 'yes' });
  await label('pod-3', { ready: 'throw' });
  const errors = [];
  const eligible = ({ metadata }) => (metadata.labels.ready === 'throw' ? JSON.parse('{') : metadata.labels.ready);
  const pool = await open({ eligible, onError: (error) => errors.push(error.message) });
  expect(await pool.tryClaim('me')).toBeUndefined();
  await expect(pool.claim('me', { timeoutMs: 20 })).rejects.toThrow(TimeoutError);
  const waiting = pool.claim('me');
  await label('pod-2', { ready: 'yes' });
  expect((await waiting).object.metadata.name).toBe('pod-2');
  expect(errors[0]).toMatch(/eligible failed on .*pod-3/);
});

test('a stale cache neither hides a free object nor hands out one that has changed', async () => {
  const { admin, namespace, pods, open, freeze, label, held } = await setUp(5);
  const pool = await open({ eligible: ({ metadata }) => !metadata.labels.broken });
  freeze();
  await label('pod-0', { [LABEL]: 'other' });
  await label('pod-1', { broken: 'yes' });
  await label('pod-2', { pool: 'cold' });
  await admin.patch(Pod, pods[3], { metadata: { finalizers: ['kinform.test/hold'] } });
  await Promise.all([admin.delete(Pod, pods[3]), admin.delete(Pod, pods[4])]);
  await addPods(admin, namespace, 2, 'new');
  expect(pool.available).toBe(5);
  await Promise.all([pool.tryClaim('me'), pool.claim('me')]);
  expect(await pool.tryClaim('me')).toBeUndefined();
  expect(await held()).toEqual({ 'pod-0': 'other', 'new-0': 'me', 'new-1': 'me' });
  expect(pool.informer.get(`${namespace}/new-0`)).toBeUndefined();
});

test('with the server out of reach, tryClaim fails rather than say that none is free', async () => {
  const { open, proxy } = await setUp(0);
  const pool = await open();
  proxy.partition();
  await expect(pool.tryClaim('me', { timeoutMs: 100 })).rejects.toThrow(TimeoutError);
});

test('an unrelated update does not lose the object', async () => {
  const { open, freeze, label } = await setUp(1);
  const pool = await open();
  freeze();
  await label('pod-0', { other: 'x' });
  expect((await pool.tryClaim('me')).object.metadata.labels).toEqual({ pool: 'warm', other: 'x', [LABEL]: 'me' });
});

test('a field selector holds at the moment of the claim', async () => {
  const { admin, pods, open, freeze, label, held } = await setUp(2);
  const pool = await open({ fieldSelector: 'status.phase=Pending' });
  freeze();
  await admin.patch(Pod, pods[0], { status: { phase: 'Failed' } }, { subresource: 'status' });
  await label('pod-1', { other: 'x' });
  await Promise.all([pool.tryClaim('me'), pool.tryClaim('me')]);
  expect(await held()).toEqual({ 'pod-1': 'me' });
});

test('a pool may span namespaces', async () => {
  const { admin, namespace, open } = await setUp(1);
  const other = await freshNamespace(admin);
  await addPods(admin, other, 1);
  const pool = await open({ namespace: [namespace, other] });
  const claims = await Promise.all(['a', 'b', 'c'].map((owner) => pool.tryClaim(owner)));
  expect(new Set(claims.map((claim) => claim?.object.metadata.namespace))).toEqual(
    new Set([namespace, other, undefined]),
  );
});

test('a lost response neither leaks an object nor takes a second', async () => {
  const { open, proxy, held, writes } = await setUp(3);
  const pool = await open();
  proxy.inject({ match: isPatch, dropResponse: true });
  const claim = await pool.tryClaim('me');
  expect([await held(), writes()]).toEqual([{ [claim.object.metadata.name]: 'me' }, 1]);
  expect(await claim.release()).toBe(true);
  expect(await held()).toEqual({});
});

test('a write that the server answered with a 504 is settled too', async () => {
  const { open, proxy, held } = await setUp(3);
  const pool = await open();
  proxy.inject({ match: isPatch, times: 2, respond: { status: 504 } });
  const claim = await pool.tryClaim('me');
  expect(await held()).toEqual({ [claim.object.metadata.name]: 'me' });
  expect(new Set(proxy.requests.filter(isPatch).map(({ body }) => body)).size).toBe(1);
});

test('a claim whose annotation a mutating webhook strips is given back', async () => {
  const { admin, pods, open, kube, held } = await setUp(1);
  const pool = await open();
  vi.spyOn(kube, 'patch').mockImplementationOnce(() =>
    admin.patch(Pod, pods[0], { metadata: { labels: { [LABEL]: 'me' } } }),
  );
  await expect(pool.tryClaim('me')).rejects.toThrow('check for a mutating webhook');
  expect(await held()).toEqual({});
});

test('a copy of the write that arrives after the release takes nothing', async () => {
  const { admin, pods, open, proxy, held } = await setUp(1);
  await (await (await open()).tryClaim('me')).release();
  await expect(admin.patch(Pod, pods[0], JSON.parse(proxy.requests.find(isPatch).body))).rejects.toMatchObject({
    code: 422,
  });
  expect(await held()).toEqual({});
});

test('a retry does not mistake another claim by the same owner for its own', async () => {
  const { admin, open, proxy } = await setUp(1);
  const [pool, rival] = [await open(), await open({}, admin)];
  const outage = proxy.inject({ match: isPatch, respond: { status: 503 } });
  const pending = pool.tryClaim('same');
  await expect.poll(() => outage.hits).toBeGreaterThan(0);
  expect(await rival.tryClaim('same')).toBeDefined();
  outage.remove();
  expect(await pending).toBeUndefined();
});

test('an old claim cannot release a newer one by the same owner', async () => {
  const { admin, pods, open, held } = await setUp(1);
  const pool = await open();
  const old = await pool.tryClaim('same');
  await releaseClaim(admin, Pod, pods[0], { label: LABEL, owner: 'same' });
  const newer = await pool.tryClaim('same');
  expect([old.signal.aborted, await old.release(), await held()]).toEqual([true, false, { 'pod-0': 'same' }]);
  expect([await newer.release(), await newer.release()]).toEqual([true, false]);
});

test.each(['abort', 'stop'])('a claim that lands after its caller left by %s is given back', async (how) => {
  const { open, proxy, held } = await setUp(1);
  const pool = await open();
  const caller = new AbortController();
  const leave = () => (how === 'abort' ? caller.abort() : void pool.stop());
  // The caller leaves just as the write passes the proxy.
  proxy.inject({ match: (request) => isPatch(request) && leave() });
  const pending = pool.claim('me', { signal: caller.signal }).catch((error) => error.name);
  expect(await pending).toBe(how === 'abort' ? 'AbortError' : 'StoppedError');
  await pool.stop();
  expect([proxy.requests.filter(isPatch).map(({ status }) => status), await held()]).toEqual([[200, 200], {}]);
});

test('stop names a claim whose fate it could not learn', async () => {
  const { open, proxy } = await setUp(1);
  const pool = await open();
  const hung = proxy.inject({ match: isPatch, hang: true });
  const pending = pool.claim('me').catch((error) => error);
  await expect.poll(() => hung.hits).toBe(1);
  await expect(pool.stop({ timeoutMs: 20 })).rejects.toThrow(/pod-0 for "me"; release them/);
  expect(await pending).toBeInstanceOf(StoppedError);
});

test("a claim's signal aborts when its object is deleted, but not when it leaves the selector", async () => {
  const { admin, open, proxy } = await setUp(2);
  const pool = await open();
  const [kept, deleted] = [await pool.claim('a'), await pool.claim('b')];
  await admin.patch(Pod, kept.object, { metadata: { labels: { pool: 'busy' } } });
  await expect
    .poll(
      () =>
        proxy.requests.find(({ method, path }) => method === 'GET' && path.endsWith(kept.object.metadata.name))?.status,
    )
    .toBe(200);
  await admin.delete(Pod, deleted.object);
  await expect.poll(() => deleted.signal.reason?.message).toContain('the object was deleted');
  expect(kept.signal.aborted).toBe(false);
});

test('held objects outlast the pool, and can still be released', async () => {
  const { open, held } = await setUp(1);
  const pool = await open();
  const claim = await pool.claim('me');
  await Promise.all([pool.stop(), pool.stop()]);
  expect([claim.signal.reason.name, await held()]).toEqual(['StoppedError', { 'pod-0': 'me' }]);
  await expect(pool.tryClaim('me')).rejects.toThrow(StoppedError);
  expect(await claim.release()).toBe(true);
});

test('closing the client rejects waiting claims', async () => {
  const { open, kube } = await setUp(0);
  const waiting = (await open()).claim('me').catch((error) => error);
  await kube.close();
  expect(await waiting).toBeInstanceOf(StoppedError);
});

test('refuses bad options and owners before sending anything', async () => {
  const { kube, proxy } = await setUp(0);
  const bad = [{ labelSelector: 'a' }, { label: 'a b' }, { ttlMs: 30 }, { namespace: '' }, { eligible: true }];
  for (const options of [...bad, { ttlMs: 5000, selector: `!${LABEL}` }]) {
    expect(() => new Pool(kube, Pod, { label: LABEL, ...options })).toThrow(UsageError);
  }
  const pool = new Pool(kube, Pod, { label: LABEL });
  await expect(pool.tryClaim('me')).rejects.toThrow('start the pool');
  await expect(pool.tryClaim('not/a/value')).rejects.toThrow('is not a value');
  await expect(pool.tryClaim(undefined)).rejects.toThrow('must be a string');
  expect(proxy.requests).toEqual([]);
});

test('a caller that aborts just as its write is answered gets the claim, or else leaves the object free', async () => {
  const { open, kube, held } = await setUp(1);
  const pool = await open();
  const patch = kube.patch.bind(kube);
  const spy = vi.spyOn(kube, 'patch');
  // Each round aborts one microtask later, until the claim comes first.
  for (let ticks = 0; ; ticks++) {
    const caller = new AbortController();
    spy.mockImplementationOnce(async (...args) => {
      const written = await patch(...args);
      let later = Promise.resolve();
      for (let tick = 0; tick < ticks; tick++) later = later.then();
      void later.then(() => caller.abort('gave up'));
      return written;
    });
    const outcome = await pool.claim('me', { signal: caller.signal }).catch((reason) => reason);
    if (outcome !== 'gave up') break;
    await expect.poll(held).toEqual({});
  }
  expect(await held()).toEqual({ 'pod-0': 'me' });
});
