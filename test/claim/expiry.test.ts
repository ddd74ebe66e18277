import { ClaimError, Pod } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, test } from 'vitest';
import { systemClock } from '../../src/core/clock.ts';
import { isPatch, LABEL, setUp } from './support.ts';

const ttlMs = 40_000;
const record = (pod) => JSON.parse(pod.metadata.annotations[`claim.kinform.dev/${LABEL}`]);

/** A holder behind the proxy and a rival, on one fake clock. */
async function rivals() {
  const scene = await setUp(1);
  const clock = new FakeClock();
  const holder = await scene.open({ ttlMs }, await scene.proxy.connect({ clock }));
  const rival = await scene.open({}, await scene.plane.connect({ clock }));
  const seen = (renewals) =>
    rival.informer.waitFor(scene.pods[0], (pod) => pod.metadata.labels[LABEL] && record(pod).renewals === renewals);
  return { ...scene, clock, holder, rival, seen };
}

test('a claim that is renewed outlives its ttl', async () => {
  const { clock, holder, rival, seen, proxy, pods, admin } = await rivals();
  const claim = await holder.claim('holder');
  expect(record(claim.object)).toEqual({ id: expect.any(String), owner: 'holder', ttlMs });
  for (let renewals = 1; renewals <= 8; renewals++) {
    await clock.advance(ttlMs / 4);
    await seen(renewals);
    await expect.poll(() => proxy.requests.filter(isPatch).at(-1).status).toBe(200);
    // A round trip on the holder's connection lets it read the answer before time moves on.
    expect(await holder.tryClaim('another')).toBeUndefined();
  }
  expect([await rival.tryClaim('rival'), claim.signal.aborted]).toEqual([undefined, false]);
  await claim.release();
  await Promise.all([holder.stop(), rival.stop()]);
  expect(clock.pending).toBe(0);
  expect((await admin.get(Pod, pods[0])).metadata.annotations).toEqual(pods[0].metadata.annotations);
});

test("a cut-off holder's signal aborts before its object can be taken", async () => {
  const { clock, holder, rival, seen, proxy, held } = await rivals();
  const claim = await holder.claim('holder');
  await seen(undefined);
  const cut = proxy.inject({ match: isPatch, hang: true });
  await clock.advance(ttlMs * 0.8);
  expect(claim.signal.reason).toBeInstanceOf(ClaimError);
  expect(claim.signal.reason.message).toContain('could not be renewed in time');
  await clock.advance(ttlMs * 0.2 - 1);
  expect(await rival.tryClaim('rival')).toBeUndefined();
  const waiting = rival.claim('rival');
  await clock.advance(1);
  expect((await waiting).takenFrom).toBe('holder');
  cut.remove();
  expect([await claim.release(), await held()]).toEqual([false, { 'pod-0': 'rival' }]);
});

test('a rival whose cache missed the renewals cannot take the object', async () => {
  const { admin, plane, proxy, open, freeze, pods, held } = await setUp(1);
  const [holderClock, rivalClock] = [new FakeClock(), new FakeClock()];
  const claim = await (await open({ ttlMs }, await plane.connect({ clock: holderClock }))).claim('holder');
  const rival = await open({}, await proxy.connect({ clock: rivalClock }));
  freeze();
  await holderClock.advance(ttlMs / 4);
  await expect.poll(async () => record(await admin.get(Pod, pods[0])).renewals).toBe(1);
  await rivalClock.advance(ttlMs);
  expect(rival.available).toBe(1);
  expect([await rival.tryClaim('rival'), claim.signal.aborted]).toEqual([undefined, false]);
  expect(await held()).toEqual({ 'pod-0': 'holder' });
});

test('a holder that was frozen past its time finds its signal aborted before any timer fires', async () => {
  const { plane, open } = await setUp(1);
  let now = 0;
  const clock = { now: () => now, monotonic: () => now, after: () => () => {} };
  const claim = await (await open({ ttlMs }, await plane.connect({ clock }))).claim('holder');
  now = ttlMs * 0.8;
  expect(claim.signal.aborted).toBe(true);
});

test('a claim that is found late is renewed before the caller gets it, even if the first renewal is lost', async () => {
  const { open, proxy } = await setUp(1);
  let skipped = 0;
  const clock = { ...systemClock, monotonic: () => performance.now() + skipped };
  const pool = await open({ ttlMs }, await proxy.connect({ clock }));
  const slowly = (request) => {
    if (isPatch(request)) skipped = ttlMs;
    return isPatch(request);
  };
  proxy.inject({ match: slowly, times: 1, dropResponse: true });
  proxy.inject({ match: isPatch, times: 1, respond: { status: 503 } });
  const claim = await pool.claim('holder');
  expect([record(claim.object).renewals, claim.signal.aborted]).toEqual([1, false]);
});
