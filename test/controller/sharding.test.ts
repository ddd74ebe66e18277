import { ConfigMap, keyOf, Lease, Manager, Secret, ShardDisagreementError, TimeoutError, UsageError } from 'kinform';
import { Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { admin, elected, gate, isWatchOf, setUp } from './harness.ts';

/** The Lease outlasts any test, unless a test shortens it. */
const TIMINGS = { leaseDurationMs: 60_000, retryPeriodMs: 100 };

/** Replicas of one operator over two namespaces. Every run is noted, and so is each key that ran in two places at once. */
async function group({ keys = 24, ...common } = {}) {
  const namespaces = [await freshNamespace(admin), await freshNamespace(admin)];
  const [namespace] = namespaces;
  const objects = await Promise.all(
    Array.from({ length: keys }, (_, index) =>
      admin.create(Secret, { metadata: { namespace: namespaces[index % 2], name: `key-${index}` } }),
    ),
  );
  const runs = [];
  const overlaps = [];
  const running = new Set();
  const replica = async (identity, { reconcile, declare, sharding, plain, controller: how, ...options } = {}) => {
    const lease = { namespace, name: 'lock', identity, ...TIMINGS, ...common };
    const setup = await (plain
      ? elected({ namespace, namespaces, leaderElection: lease, ...options })
      : setUp({ namespace, namespaces, sharding: { ...lease, shards: 16, ...sharding }, ...options }));
    const controller = setup.manager.controller(Secret, { concurrency: 8, ...how }).reconcile(async (object, ctx) => {
      if (running.has(ctx.key)) overlaps.push(ctx.key);
      running.add(ctx.key);
      runs.push({ identity, key: ctx.key, reasons: ctx.reasons });
      try {
        return await reconcile?.(object, ctx);
      } finally {
        running.delete(ctx.key);
      }
    });
    declare?.(controller, setup.manager);
    const all = objects.map(keyOf);
    return { ...setup, controller, keys: () => all.filter((key) => controller.inspect(key).state !== 'standby') };
  };
  const ranOn = (identity) => new Set(runs.filter((run) => run.identity === identity).map(({ key }) => key));
  return { namespace, namespaces, objects, all: objects.map(keyOf), runs, overlaps, replica, ranOn };
}

/** Resolves once each key is with exactly one of the replicas, and the shards are spread evenly. */
async function settled(all, ...replicas) {
  const identities = () => new Set(all.map((key) => replicas[0].controller.inspect(key).replica));
  await expect.poll(() => identities().size === replicas.length && !identities().has(undefined)).toBe(true);
  await expect.poll(() => replicas.flatMap(({ keys }) => keys()).sort()).toEqual(all.toSorted());
}

test('replicas divide the keys, only gained keys run again, and each change runs in one place', async () => {
  const { all, objects, runs, overlaps, replica, ranOn } = await group({ keys: 60 });
  const a = await replica('a');
  await a.start();
  await expect.poll(() => ranOn('a').size).toBe(60);

  const b = await replica('b');
  const stopB = await b.start();
  await settled(all, a, b);
  const moved = b.keys();
  await expect.poll(() => ranOn('b')).toEqual(new Set(moved));
  expect(runs).toHaveLength(60 + moved.length);
  expect(runs.at(-1).reasons).toMatchObject([{ type: 'initial' }]);

  runs.length = 0;
  await Promise.all(objects.map((object) => admin.patch(Secret, object, { metadata: { labels: { seen: 'no' } } })));
  await expect.poll(() => runs.length).toBe(60);
  expect([ranOn('a'), ranOn('b')]).toEqual([new Set(a.keys()), new Set(moved)]);

  runs.length = 0;
  await stopB();
  await expect.poll(() => ranOn('a')).toEqual(new Set(moved));
  expect(runs).toHaveLength(moved.length);
  expect([overlaps, a.errors, b.errors]).toEqual([[], [], []]);
});

test('a shard goes only once its runs and their unawaited calls have ended, and the other shards do not wait', async () => {
  const { all, namespace, overlaps, replica, ranOn } = await group({ keys: 40 });
  const finish = gate();
  const [slow, careless] = [all[0], all[2]];
  const a = await replica('a', {
    reconcile: (_, ctx) => {
      if (ctx.key === careless) void ctx.create(ConfigMap, { metadata: { name: 'late' } }, { owner: false });
      return ctx.key === slow ? finish.then(() => ctx.create(ConfigMap, { metadata: { name: 'slow' } })) : undefined;
    },
  });
  const isLate = ({ method, path }) => method === 'POST' && path.endsWith('/configmaps');
  const held = a.proxy.inject({ match: isLate, delayMs: 3000, times: 1 });
  const stopA = await a.start();
  await expect.poll(() => ranOn('a').size === 40 && held.hits).toBe(1);
  const seen = new Map();
  const b = await replica('b', {
    declare: (controller) => controller.reads(ConfigMap),
    reconcile: (_, ctx) => void seen.set(ctx.key, ctx.list(ConfigMap, { namespace }).map(keyOf)),
  });
  const stopped = stopA();
  await b.start();

  const shardOf = (key) => b.controller.inspect(key).shard;
  await expect.poll(() => ranOn('b')).toEqual(new Set(all.filter((key) => shardOf(key) !== shardOf(slow))));
  expect(a.controller.inspect(slow)).toMatchObject({ state: 'running', replica: 'a' });
  finish.open();
  await stopped;
  await expect.poll(() => seen.size).toBe(40);
  expect(seen.get(careless)).toContain(`${namespace}/late`);
  expect(seen.get(slow)).toContain(`${namespace}/slow`);
  expect([overlaps, a.errors]).toEqual([[], []]);
});

test("a gained key waits for caches that lack its last holder's writes, and the keys that stay do not", async () => {
  const { all, replica, ranOn, runs } = await group();
  const missed = [];
  const child = (ctx) => ({ metadata: { name: `of-${ctx.key.split('/')[1]}` } });
  const b = await replica('b', {
    declare: (controller) => controller.reads(ConfigMap),
    reconcile: (_, ctx) => void (made.has(ctx.key) && !ctx.get(ConfigMap, child(ctx)) && missed.push(ctx.key)),
  });
  const made = new Set();
  b.silenceWatches('configmaps');
  await b.start();
  const a = await replica('a', {
    reconcile: (_, ctx) => ctx.create(ConfigMap, child(ctx), { owner: false }).then(() => void made.add(ctx.key)),
  });
  const stopA = await a.start();
  await settled(all, a, b);
  const [moved, kept] = [a.keys(), b.keys()];
  await expect.poll(() => made.size).toBe(moved.length);

  const isList = (request) => request.path.endsWith('/configmaps') && !isWatchOf('configmaps')(request);
  const outage = b.proxy.inject({ match: isList, respond: { status: 503 } });
  runs.length = 0;
  await stopA();
  await expect.poll(() => moved.map((key) => b.controller.inspect(key).state)).toEqual(moved.map(() => 'held'));
  expect(b.controller.inspect(moved[0]).waitingFor).toContain(
    "has not caught up with the handover of this key's shard",
  );
  for (const key of kept) b.controller.trigger(key);
  await expect.poll(() => ranOn('b')).toEqual(new Set(kept));

  outage.remove();
  await expect.poll(() => ranOn('b').size).toBe(all.length);
  expect(missed).toEqual([]);
});

test('a replica that is cut off from its Lease has its writes refused, and runs its keys again when it is back', async () => {
  const { all, replica, ranOn, runs } = await group({ leaseDurationMs: 3000 });
  const resume = gate();
  const outcome = gate();
  const a = await replica('a', {
    reconcile: async (_, ctx) => {
      if (ctx.key !== all[0] || runs.length > all.length) return;
      await resume;
      outcome.open(await ctx.create(ConfigMap, { metadata: { name: 'late' } }).catch((error) => error));
    },
  });
  await a.start();
  await expect.poll(() => ranOn('a').size).toBe(all.length);
  const cut = a.proxy.inject({ match: '/leases', hang: true });
  const b = await replica('b');
  await b.start();
  await expect.poll(() => ranOn('b').size).toBe(all.length);

  resume.open();
  expect(await outcome).toMatchObject({ name: 'LeadershipLostError' });
  expect(a.writes('configmaps')).toEqual([]);
  expect([a.keys(), a.manager.isLeader, b.manager.isLeader]).toEqual([[], false, true]);
  runs.length = 0;
  cut.remove();
  await settled(all, a, b);
  await expect.poll(() => ranOn('a')).toEqual(new Set(a.keys()));
});

test('a replica that is back soon after a lapse keeps a shard from the others until its aborted run has returned', async () => {
  const { all, overlaps, replica } = await group({ renewDeadlineMs: 2000 });
  const [aborted, finish] = [gate(), gate()];
  const a = await replica('a', {
    reconcile: (_, ctx) => {
      if (ctx.key !== slow) return;
      ctx.signal.addEventListener('abort', aborted.open);
      return finish;
    },
  });
  let slow = '';
  const b = await replica('b');
  await Promise.all([a.start(), b.start()]);
  await settled(all, a, b);
  [slow] = a.keys();
  a.controller.trigger(slow);
  await expect.poll(() => a.controller.inspect(slow).state).toBe('running');
  const cut = a.proxy.inject({ match: '/leases', respond: { status: 500 } });
  await aborted;
  cut.remove();

  const renewals = b.writes('leases').length;
  await expect.poll(() => b.writes('leases').length).toBeGreaterThan(renewals + 8);
  expect([b.keys().includes(slow), a.keys().includes(slow)]).toEqual([false, false]);
  finish.open();
  await settled(all, a, b);
  expect(overlaps).toEqual([]);
});

test('a run that outlasts a rebalance is aborted, and its shard goes only once it has returned', async () => {
  const { all, overlaps, replica, ranOn } = await group({ keys: 6 });
  const finish = gate();
  const aborted = new Set();
  const a = await replica('a', {
    shutdownTimeoutMs: 200,
    sharding: { shards: 2 },
    reconcile: (_, ctx) => {
      ctx.signal.addEventListener('abort', () => aborted.add(ctx.key));
      return finish;
    },
  });
  await a.start();
  await expect.poll(() => ranOn('a').size).toBe(6);
  const b = await replica('b', { sharding: { shards: 2 } });
  await b.start();
  await expect.poll(() => aborted.size).toBeGreaterThan(0);
  const renewals = b.writes('leases').length;
  await expect.poll(() => b.writes('leases').length).toBeGreaterThan(renewals + 3);
  expect(ranOn('b').size).toBe(0);

  finish.open();
  await settled(all, a, b);
  await expect.poll(() => ranOn('b')).toEqual(aborted);
  expect(a.errors).toEqual([...aborted].map(() => expect.any(TimeoutError)));
  expect([overlaps, a.manager.ready]).toEqual([[], true]);
});

test('a key that has gone to another replica keeps no retry, timer or tracked read here', async () => {
  const { all, replica, ranOn } = await group();
  const a = await replica('a', {
    debug: { port: 0 },
    controller: { backoff: { baseMs: 3_600_000, maxMs: 3_600_000 } },
    declare: (controller) => controller.tracks(ConfigMap),
    reconcile: (_, ctx) => {
      if (a.errors.length < all.length) ctx.get(ConfigMap, 'settings');
      throw new Error('try later');
    },
  });
  await a.start();
  await expect.poll(() => ranOn('a').size).toBe(all.length);
  const b = await replica('b');
  const stopB = await b.start();
  await settled(all, a, b);
  const moved = b.keys();
  const { controllers } = await (await fetch(`http://127.0.0.1:${a.manager.ports.debug}/`)).json();
  const kept = all.length - moved.length;
  expect(controllers).toMatchObject([{ delayed: { count: kept }, failing: { count: kept } }]);

  const before = a.errors.length;
  await stopB();
  await expect.poll(() => a.errors.length).toBe(before + moved.length);
  for (const key of moved) expect(a.controller.inspect(key), key).toMatchObject({ failures: 1, tracks: [] });
});

test('onGone and a finalizer run on the replica that has the key, and a child runs its owner there', async () => {
  const { all, namespaces, objects, runs, replica, ranOn } = await group();
  const ends = [];
  const lasts = new Map();
  const operator = (identity) =>
    replica(identity, {
      declare: (controller) =>
        controller
          .owns(ConfigMap)
          .finalizer('example.com/clean', (_, ctx) => void ends.push(`${identity} cleaned ${ctx.key}`))
          .onGone(({ last }, ctx) => {
            ends.push(`${identity} heard ${ctx.key}`);
            lasts.set(`${identity} ${ctx.key}`, lasts.get(`${identity} ${ctx.key}`) ?? last);
          }),
      reconcile: (object, ctx) => ctx.apply(ConfigMap, { metadata: { name: object.metadata.name }, data: { a: '1' } }),
    });
  const [a, b] = [await operator('a'), await operator('b')];
  const [stopA] = await Promise.all([a.start(), b.start()]);
  await settled(all, a, b);
  const inOrder = async () => {
    const lists = await Promise.all(namespaces.map((namespace) => admin.list(ConfigMap, { namespace })));
    return lists.flatMap(({ items }) => items).filter(({ data }) => data.a === '1').length;
  };
  await expect.poll(inOrder).toBe(all.length);
  const [ofA, ofB] = [a.keys(), b.keys()];

  runs.length = 0;
  await Promise.all(all.map((key) => admin.patch(ConfigMap, key, { data: { a: 'drift' } })));
  await expect.poll(inOrder).toBe(all.length);
  expect([ranOn('a'), ranOn('b')]).toEqual([new Set(ofA), new Set(ofB)]);

  await Promise.all(objects.map((object) => admin.delete(Secret, object)));
  const expected = (identity, keys) =>
    keys.flatMap((key) => [`${identity} cleaned ${key}`, `${identity} heard ${key}`]);
  await expect.poll(() => new Set(ends)).toEqual(new Set([...expected('a', ofA), ...expected('b', ofB)]));
  await stopA();
  await expect.poll(() => b.keys().length).toBe(all.length);
  // The other replica's departures were not kept here, so a run of such a key knows no last state.
  for (const key of ofA) b.controller.trigger(key);
  await expect.poll(() => ofA.filter((key) => !lasts.has(`b ${key}`))).toEqual([]);
  expect(ofA.filter((key) => lasts.get(`b ${key}`))).toEqual([]);
});

test('a replica that gains a key removes the orphans and releases the stranded object that the key had', async () => {
  const { namespace, namespaces, all, replica } = await group({ keys: 8 });
  const a = await replica('a', { sharding: { shards: 2 } });
  const stopA = await a.start();
  const b = await replica('b', {
    sharding: { shards: 2 },
    controller: { labelSelector: '!left' },
    declare: (controller) =>
      controller.owns(ConfigMap).finalizer('example.com/clean', () => {}, { onLeave: 'cleanup' }),
  });
  await b.start();
  await settled(all, a, b);
  const names = Array.from({ length: 20 }, (_, index) => `other-${index}`);
  const [gone, left] = names.filter((name) => b.controller.inspect({ namespace, name }).replica === 'a');
  const annotations = {
    'kinform.dev/owner': `Secret/${namespace}/${gone}`,
    'kinform.dev/child': `ConfigMap/${namespaces[1]}/orphan`,
  };
  const labels = { 'kinform.dev/owner-uid': 'of-a-deleted-secret' };
  await admin.create(ConfigMap, { metadata: { namespace: namespaces[1], name: 'orphan', labels, annotations } });
  await b.make(Secret, left, { metadata: { labels: { left: 'yes' }, finalizers: ['example.com/clean'] } });
  const children = b.manager.cache.informer(ConfigMap);
  await children.waitFor(`${namespaces[1]}/orphan`, Boolean);

  await stopA();
  await children.waitFor(`${namespaces[1]}/orphan`, (child) => !child);
  await expect.poll(async () => (await b.read(Secret, left)).metadata.finalizers).toBeUndefined();
});

test("the leader's tasks run on one replica at a time, and move only when they have returned", async () => {
  const { all, replica } = await group();
  const [events, finish] = [[], gate()];
  const leading = (identity) => ({
    declare: (_, manager) =>
      manager.add(async ({ signal }) => {
        events.push(`${identity} began`);
        await new Promise((resolve) => signal.addEventListener('abort', resolve));
        await finish;
        events.push(`${identity} ended`);
      }),
  });
  const [a, b] = [await replica('a', leading('a')), await replica('b', leading('b'))];
  const stopA = await a.start();
  await expect.poll(() => events).toEqual(['a began']);
  await b.start();
  await settled(all, a, b);
  expect([a.manager.isLeader, b.manager.isLeader, b.manager.leader]).toEqual([true, false, 'a']);

  const stopped = stopA();
  await expect.poll(() => b.keys().length).toBe(all.length);
  expect(events).toEqual(['a began']);
  finish.open();
  await stopped;
  await expect.poll(() => events).toEqual(['a began', 'a ended', 'b began']);
});

test('a rolling change from leader election to sharding, and back, never has a key in two places', async () => {
  const { all, overlaps, runs, replica, ranOn } = await group();
  const busy = { reconcile: () => new Promise((resolve) => setTimeout(resolve, 30, { requeueAfterMs: 0 })) };
  const started = async (identity, plain) => {
    const member = await replica(identity, { ...busy, plain });
    const stop = await member.start();
    await expect
      .poll(() => member.proxy.requests.filter(({ path }) => path.includes('leases')).length)
      .toBeGreaterThan(3);
    return { ...member, stop };
  };
  const old = await started('old', true);
  const [a, b] = [await started('a'), await started('b')];
  expect(new Set(runs.map(({ identity }) => identity))).toEqual(new Set(['old']));
  await old.stop();
  await settled(all, a, b);

  const back = await started('back', true);
  await a.stop();
  await expect.poll(() => ranOn('b').size).toBe(all.length);
  expect(ranOn('back').size).toBe(0);
  await b.stop();
  await expect.poll(() => ranOn('back').size).toBe(all.length);
  await back.stop();
  expect(overlaps).toEqual([]);
});

test('a replica with other settings says so, stays ready, and takes over once the others have gone', async () => {
  const { all, replica, ranOn } = await group();
  const stopA = await (await replica('a')).start();
  await expect.poll(() => ranOn('a').size).toBe(all.length);
  const registry = new Registry();
  const b = await replica('b', { sharding: { shards: 32 }, metrics: { registry } });
  await b.start();
  await expect.poll(() => b.errors).toEqual([expect.any(ShardDisagreementError)]);
  expect(b.errors[0].message).toMatch(/shards.*(16.*32|32.*16)/);
  expect(await registry.metrics()).toContain('kinform_shards_disagreement{name="lock"} 1');
  expect([ranOn('b').size, b.manager.ready]).toEqual([0, true]);

  await stopA();
  await expect.poll(() => ranOn('b').size).toBe(all.length);
});

test('metrics, the debug page and inspect show who holds what', async () => {
  const { all, namespace, replica } = await group();
  const registry = new Registry();
  const a = await replica('a', { metrics: { registry }, debug: { port: 0 } });
  await a.start();
  await expect.poll(() => a.keys().length).toBe(all.length);
  const b = await replica('b');
  await b.start();
  await settled(all, a, b);

  await expect
    .poll(async () => (await registry.metrics()).split('\n').filter((line) => /^(kinform_shards|leader)/.test(line)))
    .toEqual(
      expect.arrayContaining([
        'leader_election_master_status{name="lock"} 1',
        'kinform_shards_held{name="lock"} 8',
        'kinform_shards_draining{name="lock"} 0',
        'kinform_shards_unassigned{name="lock"} 0',
        'kinform_shards_assigned{name="lock",replica="a"} 8',
        'kinform_shards_assigned{name="lock",replica="b"} 8',
        'kinform_shards_gained_total{name="lock"} 16',
      ]),
    );
  const { sharding } = await (await fetch(`http://127.0.0.1:${a.manager.ports.debug}/`)).json();
  expect(sharding).toMatchObject({ state: 'member', leader: 'a', unassigned: 0, draining: '' });
  const shardsOf = (identity) => sharding.replicas.find((listed) => listed.identity === identity).shards;
  expect(sharding.held).toBe(shardsOf('a'));
  const elsewhere = a.controller.inspect(b.keys()[0]);
  expect(elsewhere).toMatchObject({ state: 'standby', replica: 'b' });
  expect([shardsOf('a'), shardsOf('b'), elsewhere.shard > 7]).toEqual(['0-7', '8-15', true]);
  expect((await admin.list(Lease, { namespace })).items).toHaveLength(1);
});

test('closing the client ends a sharded manager as a shutdown does', async () => {
  const { manager, kube, run } = await (await group({ keys: 0 })).replica('a');
  const running = run();
  await expect.poll(() => manager.isLeader).toBe(true);
  await kube.close();
  await expect(running).resolves.toBeUndefined();
});

test('a manager takes leaderElection or sharding, and deploys several replicas with sharding', async () => {
  const lease = { name: 'lock' };
  expect(() => new Manager(admin, { leaderElection: lease, sharding: lease })).toThrow(UsageError);
  const manager = new Manager(admin, { sharding: lease });
  manager.controller(Secret).reconcile(() => {});
  const objects = await manager.manifests({ name: 'app', namespace: 'ops', image: 'example.com/app:1', replicas: 4 });
  expect(objects.find(({ kind }) => kind === 'Deployment').spec.replicas).toBe(4);
  const rules = objects.filter(({ kind }) => kind === 'Role').flatMap((role) => role.rules);
  expect(rules).toContainEqual(expect.objectContaining({ resourceNames: ['lock'], verbs: ['get', 'update', 'patch'] }));
});
