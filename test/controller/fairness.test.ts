// Busy or failing work holds up nothing else, and a write never leaves after its guard's turn.
import { spawnSync } from 'node:child_process';
import { ConfigMap, ConnectionError, HotLoopError, LeadershipLostError, Manager } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, onTestFinished, test } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { admin, customKind, elected, gate, onDemand, plane, recordingLogger, setUp } from './harness.ts';

const Widget = await customKind();

/** Holds the event loop as a computation would, and leaves the core to the server. */
const block = (ms) => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

test('reconciles that block 250 ms each, at concurrency 16, do not cost the default Lease', async () => {
  const namespace = await freshNamespace(admin);
  await Promise.all(
    Array.from({ length: 64 }, (_, at) => admin.create(Widget, { metadata: { namespace, name: `w${at}` } })),
  );
  const logger = recordingLogger();
  const manager = new Manager(await plane.connect({ logger }), {
    namespaces: [namespace],
    leaderElection: { namespace, name: 'lock' },
  });
  const stop = new AbortController();
  let [runs, turns] = [0, 0];
  const timer = setInterval(() => turns++, 1);
  onTestFinished(() => clearInterval(timer));
  const turnsSeen = new Set();
  manager.controller(Widget, { concurrency: 16 }).reconcile(async () => {
    await null;
    turnsSeen.add(turns);
    block(250);
    if (++runs === 64) stop.abort();
  });
  await manager.run({ signal: stop.signal, handleSignals: false });
  expect(logger.lines.filter(({ message }) => message.includes('leader')).map(({ message }) => message)).toEqual([
    'became the leader',
  ]);
  expect(turnsSeen.size).toBeGreaterThanOrEqual(32);
});

test('no run starts while a renewal of the Lease is late and under way', async () => {
  const clock = new FakeClock();
  const { manager, proxy, make, start } = await elected({ clock, leaderElection: { retryPeriodMs: 2000 } });
  const run = onDemand(manager.controller(Widget));
  const widget = await make(Widget, 'w');
  await start();
  await expect.poll(() => manager.isLeader).toBe(true);
  await run(widget, () => {});
  proxy.inject({ match: '/leases', delayMs: 1000, times: 1 });
  await clock.advance(3001);
  const renewals = () => proxy.requests.filter(({ method }) => method === 'PUT').map(({ status }) => status);
  expect(await run(widget, renewals)).toEqual([200]);
});

test('a write that waits for the rate limit past the end of the term is not sent', async () => {
  const clock = new FakeClock();
  const { manager, kube, make, start, writes } = await elected({ clock });
  const run = onDemand(manager.controller(Widget));
  const widget = await make(Widget, 'w');
  await start();
  await expect.poll(() => manager.isLeader).toBe(true);
  const writing = run(widget, (ctx) => {
    kube.setRateLimit({ qps: 10, burst: 1 });
    kube.get(Widget, widget).catch(() => {});
    const patching = ctx.patch(Widget, widget, { spec: { late: true } });
    clock.monotonic = () => 40_000;
    return patching;
  });
  await expect(writing).rejects.toThrow(LeadershipLostError);
  expect(writes('widgets')).toEqual([]);
});

test('a guarded write is on the wire before any other code can block, on a new connection or a used one', async () => {
  const namespace = await freshNamespace(admin);
  const map = await admin.create(ConfigMap, { metadata: { namespace, name: 'c' } });
  const kube = await plane.connect();
  const args = ['--kubeconfig', plane.kubeconfig, '-n', namespace, 'wait', 'configmap/c', '--timeout=30s'];
  const landed = [];
  for (const n of ['1', '2']) {
    const wait = () => spawnSync(plane.binaries.kubectl, [...args, `--for=jsonpath={.data.n}=${n}`]).status;
    await kube.patch(ConfigMap, map, { data: { n } }, { guard: () => queueMicrotask(() => landed.push(wait())) });
  }
  expect(landed).toEqual([0, 0]);
});

test('a guarded write carries a header that is not ASCII as any other request does', async () => {
  const kube = await plane.connect({ impersonate: { username: 'zoë' } });
  const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
  const review = await kube.request({ path: `/apis/${body.apiVersion}/selfsubjectreviews`, body, guard() {} });
  expect(review.status.userInfo.username).toBe('zoë');
});

test.each([true, false])(
  'a guard that throws stops a write, a long one at its last byte too; HTTP/2: %s',
  async (http2) => {
    const namespace = await freshNamespace(admin);
    const proxy = await plane.proxy({ http2 });
    onTestFinished(() => proxy.stop());
    const kube = await proxy.connect();
    const create = (name, length, passes) => {
      const guard = () => {
        if (passes-- === 0) throw new Error('too late');
      };
      return kube.create(ConfigMap, { metadata: { namespace, name }, data: { text: 'é'.repeat(length) } }, { guard });
    };
    await expect(create('short', 1, 0)).rejects.toThrow('too late');
    await expect(create('long', 400_000, 1)).rejects.toThrow('too late');
    expect((await create('allowed', 400_000, 2)).data.text).toHaveLength(400_000);
    expect(proxy.requests.map(({ body }) => JSON.parse(body).metadata.name)).toEqual(['allowed']);
    await proxy.stop();
    await expect
      .poll(() => create('refused', 1, 1).catch((error) => error))
      .toMatchObject({ name: ConnectionError.name, sent: false });
  },
);

test('a burst of guarded writes shares connections, and a dead network is noticed beside a watch', async () => {
  const { manager, proxy, make, start, writes } = await setUp({
    client: { healthTimeoutMs: 5000, requestTimeoutMs: 600_000 },
  });
  const run = onDemand(manager.controller(Widget));
  const widget = await make(Widget, 'w');
  await start();
  const patch = (ctx) => ctx.patch(Widget, widget, {});
  await run(widget, (ctx) => Promise.all(Array.from({ length: 200 }, () => patch(ctx))));
  expect(new Set(writes().map(({ connection }) => connection)).size).toBeLessThan(200);
  const lost = run(widget, async (ctx) => {
    await patch(ctx);
    proxy.blackhole();
    await patch(ctx);
  });
  await expect(lost).rejects.toThrow('the write may have happened');
});

const WAYS = {
  'three at once': (apply) => Promise.all([0, 1, 2].map(apply)),
  'eight in turn': async (apply) => {
    for (let at = 0; at < 8; at++) await apply(at);
  },
};

async function writingOnEveryRun(way, throws) {
  const clock = new FakeClock();
  const setup = await setUp({ clock });
  const runs = [];
  const marked = [];
  setup.manager
    .controller(Widget, { backoff: { baseMs: 1000, maxMs: 60_000 } })
    .owns(ConfigMap)
    .reconcile(async (_, ctx) => {
      runs.push(clock.monotonic());
      await WAYS[way]((at) => ctx.apply(ConfigMap, { metadata: { name: `c${at}` }, data: { n: `${runs.length}` } }));
      if (throws) throw new Error('again');
    });
  setup.manager.cache.informer(ConfigMap).subscribe({ onAdd: ({ metadata }) => marked.push(metadata.name) });
  await setup.make(Widget, 'w');
  await setup.start();
  /** The marker's event follows those of all the writes so far. */
  const echoesHeard = async () => {
    const { metadata } = await setup.make(ConfigMap, undefined, { metadata: { generateName: 'marker-' } });
    await expect.poll(() => marked).toContain(metadata.name);
  };
  return { ...setup, clock, runs, echoesHeard };
}

test.each(Object.keys(WAYS))('a run that applies children, %s, and throws keeps its backoff', async (way) => {
  const { clock, runs, errors, echoesHeard } = await writingOnEveryRun(way, true);
  for (const [at, ms] of [1000, 2000, 4000, 1000].entries()) {
    await expect.poll(() => errors.length).toBeGreaterThan(at);
    await echoesHeard();
    await clock.advance(ms);
  }
  expect(runs).toEqual([0, 1000, 3000, 7000]);
});

test.each(Object.keys(WAYS))('a run that applies new values, %s, is slowed as a hot loop', async (way) => {
  const { runs, errors, echoesHeard, logged } = await writingOnEveryRun(way, false);
  await expect.poll(() => errors).toEqual([expect.any(HotLoopError)]);
  await expect.poll(() => logged('debug').filter(({ outcome }) => outcome).length).toBe(runs.length);
  await echoesHeard();
  expect(runs).toHaveLength(21);
});

test('a key that hangs takes one worker, and the others go on', async () => {
  const { manager, make, start } = await setUp();
  const hung = gate();
  const ran = [];
  manager
    .controller(Widget, { concurrency: 2 })
    .reconcile(({ metadata: { name } }) => (ran.push(name) === 1 ? hung : undefined));
  for (const name of ['a', 'b', 'c']) await make(Widget, name);
  await start();
  await expect.poll(() => ran).toHaveLength(3);
  hung.open();
});
