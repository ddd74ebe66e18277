import { ConfigMap, Manager, NotOwnedError, Secret, StoppedError, UsageError } from 'kinform';
import { Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { withSecondCluster } from './east.ts';
import { admin, elected, gate, isWatchOf, onDemand, setUp, userWho } from './harness.ts';

const twoClusters = withSecondCluster();
const child = (name, data = { a: '1' }) => ({ metadata: { name }, data });
const childOf = ({ metadata }) => child(metadata.name);

test('a controller watches and tracks in another cluster, apart from the same names in its own', async () => {
  const { manager, there, add, keys, make, change, start, errors } = await twoClusters();
  const east = add();
  const seen = [];
  const controller = manager
    .controller(Secret)
    .reads(ConfigMap)
    .tracks(east.cache.informer(ConfigMap))
    .watches(east.cache.informer(Secret), ({ metadata }) => metadata.name)
    .reconcile((_, ctx) => {
      const [own, far] = [ctx, ctx.in(east)].map((cluster) => cluster.get(ConfigMap, 'settings')?.data.from);
      seen.push({ own, far, reason: ctx.reasons.at(-1) });
    });
  await make(ConfigMap, 'settings', { data: { from: 'home' } });
  await there.make(ConfigMap, 'settings', { data: { from: 'east' } });
  const [key] = await keys('app');
  await start();
  await expect.poll(() => seen).toMatchObject([{ own: 'home', far: 'east' }]);
  expect(controller.inspect(key).tracks).toMatchObject([{ type: 'get', name: 'settings', cluster: 'east' }]);

  await change(ConfigMap, 'settings', { data: { from: 'home again' } });
  await there.make(ConfigMap, 'unread');
  await there.change(ConfigMap, 'settings', { data: { from: 'east again' } });
  await expect.poll(() => seen[1]).toMatchObject({ far: 'east again', reason: { kind: 'ConfigMap', cluster: 'east' } });
  await there.make(Secret, 'app');
  await expect.poll(() => seen[2]?.reason).toEqual({ type: 'created', kind: 'Secret', key, cluster: 'east' });
  expect([seen.length, errors]).toEqual([3, []]);
});

test('a read that goes straight to an informer of another cluster is tracked, and waits for its first list', async () => {
  const { manager, there, add, keys, start } = await twoClusters();
  const settings = add().cache.informer(ConfigMap);
  const seen = [];
  const controller = manager
    .controller(Secret)
    .tracks(settings)
    .reconcile(() => void seen.push(settings.size));
  await there.make(ConfigMap, 'first');
  const down = there.proxy.inject({ respond: { status: 503 } });
  const [key] = await keys('app');
  await start();
  await expect.poll(() => controller.inspect(key).waitingFor).toMatch(/configmaps in the cluster "east" is syncing/);

  down.remove();
  await expect.poll(() => seen).toEqual([1]);
  await there.make(ConfigMap, 'second');
  await expect.poll(() => seen).toEqual([1, 2]);
});

test('a child in another cluster is owned by label: read back at once, mended, pruned and removed with its owner', async () => {
  const { manager, there, add, keys, change, remove, start, errors } = await twoClusters();
  const east = add();
  const readBack = [];
  manager
    .controller(Secret)
    .owns(east.cache.informer(ConfigMap))
    .reconcile(async ({ metadata: { name, labels } }, ctx) => {
      const far = ctx.in(east);
      await far.apply(ConfigMap, child(name));
      if (!labels) await far.apply(ConfigMap, child(`${name}-extra`));
      await far.prune(ConfigMap);
      readBack.push(far.owned(ConfigMap).length === (labels ? 1 : 2));
    });
  await keys('one', 'two');
  await start();
  await expect.poll(() => there.names(ConfigMap)).toEqual(['one', 'one-extra', 'two', 'two-extra']);
  const { metadata } = await there.read(ConfigMap, 'one');
  const { uid } = (await admin.request({ path: '/api/v1/namespaces/kube-system' })).metadata;
  expect([metadata.ownerReferences, metadata.annotations['kinform.dev/owner-cluster']]).toEqual([undefined, uid]);

  await there.change(ConfigMap, 'one', { data: { a: 'drift' } });
  await expect.poll(async () => (await there.read(ConfigMap, 'one')).data).toEqual({ a: '1' });
  await change(Secret, 'one', { metadata: { labels: { small: 'yes' } } });
  await remove(Secret, 'two');
  await expect.poll(() => there.names(ConfigMap)).toEqual(['one']);
  expect([new Set(readBack), errors]).toEqual([new Set([true]), []]);
});

test("an object of the key's own kind and name in another cluster is a child, and another's is left alone", async () => {
  const { manager, there, add, keys, start, logged, read } = await twoClusters();
  const east = add();
  const inRun = onDemand(manager.controller(Secret));
  await there.make(Secret, 'taken');
  const [free, taken] = await keys('free', 'taken');
  await start();
  const copy = (ctx, { metadata }) => ctx.in(east).apply(Secret, { metadata: { name: metadata.name } });

  const { metadata } = await inRun(free, copy);
  expect(metadata.labels['kinform.dev/owner-uid']).toBe((await read(Secret, 'free')).metadata.uid);
  await expect(inRun(taken, copy)).rejects.toThrow(NotOwnedError);
  expect(logged('warn')).toMatchObject([
    { cluster: 'east', message: expect.stringContaining('nothing will remove it') },
  ]);
  const plain = await inRun(free, (ctx) => ctx.in('east').create(ConfigMap, child('plain'), { owner: false }));
  expect([plain.metadata.labels, await there.names(ConfigMap)]).toEqual([undefined, ['plain']]);
});

test('orphans are removed after a restart, but never the children of an owner in a third cluster', async () => {
  const first = await twoClusters();
  const { namespace, there } = first;
  const declare = ({ manager }, cluster) =>
    manager
      .controller(Secret)
      .owns(cluster.cache.informer(ConfigMap))
      .reconcile((secret, ctx) => ctx.in(cluster).apply(ConfigMap, childOf(secret), { owner: 'label' }));
  declare(first, first.add());
  await first.keys('kept', 'orphan');
  const stop = await first.start();
  await expect.poll(() => there.names(ConfigMap)).toEqual(['kept', 'orphan']);
  await stop();
  await first.remove(Secret, 'orphan');
  const { labels, annotations } = (await there.read(ConfigMap, 'orphan')).metadata;
  const marked = (name, cluster) =>
    there.make(ConfigMap, name, {
      metadata: {
        labels,
        annotations: {
          ...annotations,
          'kinform.dev/child': `ConfigMap/${namespace}/${name}`,
          'kinform.dev/owner-cluster': cluster,
        },
      },
    });
  await marked('of-a-third', 'the-uid-of-another-cluster');
  await marked('of-an-unknown', 'unknown');
  await marked('of-east-itself', undefined);

  const second = await setUp({ namespace });
  const controller = declare(second, second.manager.addCluster('east', there.kube, { namespaces: [namespace] }));
  await second.start();
  await expect.poll(() => controller.inspect(`${namespace}/orphan`).runs[0]?.outcome).toBe('success');
  await expect.poll(() => there.names(ConfigMap)).toEqual(['kept', 'of-a-third', 'of-an-unknown', 'of-east-itself']);

  // The same operator in the east has no such Secrets, and must remove only the child that is its own.
  const local = new Manager(there.admin, { namespaces: [namespace], preflight: false });
  const own = declare({ manager: local }, local.home);
  const end = new AbortController();
  const running = local.run({ signal: end.signal, handleSignals: false });
  await expect
    .poll(() => own.inspect(`${namespace}/orphan`))
    .toMatchObject({ state: 'idle', runs: expect.arrayContaining([expect.anything()]) });
  expect(own.inspect(`${namespace}/kept`).runs).toEqual([]);
  end.abort();
  await running;
  expect(await there.names(ConfigMap)).toEqual(['kept', 'of-a-third', 'of-an-unknown']);
});

test("without the right to read its cluster's ID, a controller warns once, and removes no child elsewhere", async () => {
  const namespace = await freshNamespace(admin);
  const user = await userWho([namespace], Secret, []);
  const { manager, there, add, keys, remove, start, logged } = await twoClusters({ namespace, user });
  const east = add();
  const controller = manager
    .controller(Secret)
    .owns(east.cache.informer(ConfigMap))
    .reconcile((secret, ctx) => ctx.in(east).apply(ConfigMap, childOf(secret)));
  const [key] = await keys('one', 'two');
  await start();
  await expect.poll(() => there.names(ConfigMap)).toEqual(['one', 'two']);
  await remove(Secret, 'one');
  await expect.poll(() => controller.inspect(key)).toMatchObject({ object: 'absent', state: 'idle' });
  await expect
    .poll(() => controller.inspect(key).runs[0])
    .toMatchObject({ reasons: [{ type: 'deleted' }], outcome: 'success' });
  expect(await there.names(ConfigMap)).toEqual(['one', 'two']);
  expect(logged('warn')).toMatchObject([{ message: expect.stringContaining('kube-system') }]);
  const objects = await manager.manifests({ name: 'app', namespace, image: 'example.com/app:1' });
  expect(objects.find(({ kind }) => kind === 'ClusterRole').rules).toEqual([
    { apiGroups: [''], resources: ['namespaces'], resourceNames: ['kube-system'], verbs: ['get'] },
  ]);
});

test('clusters come and go while the manager runs, and what was declared by resource follows them', async () => {
  const registry = new Registry();
  const { manager, there, add, keys, start, errors } = await twoClusters({ metrics: { registry } });
  const reached = [];
  manager
    .controller(Secret)
    .owns(ConfigMap)
    .reconcile(async (secret, ctx) => {
      for (const cluster of ctx.clusters()) await ctx.in(cluster).apply(ConfigMap, childOf(secret));
      reached.push(ctx.clusters().map(({ name }) => name));
    });
  await keys('app');
  await start();
  await expect.poll(() => reached).toEqual([[]]);
  const series = async () => (await registry.metrics()).split('\n').filter((line) => line.includes('cluster="east"'));

  for (let round = 0; round < 2; round++) {
    const east = add();
    await expect.poll(() => there.names(ConfigMap)).toEqual(['app']);
    await expect.poll(() => east.ready).toBe(true);
    await there.change(ConfigMap, 'app', { data: { a: 'drift' } });
    await expect.poll(async () => (await there.read(ConfigMap, 'app')).data).toEqual({ a: '1' });
    expect(await series()).toEqual(
      expect.arrayContaining([
        'kinform_cache_stale{resource="configmaps",cluster="east"} 0',
        expect.stringMatching(/^rest_client_requests_total\{.*method="PATCH"/),
      ]),
    );

    await east.remove();
    await expect.poll(() => reached.at(-1)).toEqual([]);
    expect([manager.clusters, east.ready, east.cache.informers, await series()]).toEqual([[], false, [], []]);
    expect(await there.names(ConfigMap)).toEqual(['app']);
    await there.kube.delete(ConfigMap, await there.read(ConfigMap, 'app'));
  }
  expect(errors).toEqual([]);
});

test('a running controller can be given informers of a new cluster, and of no other', async () => {
  const { manager, there, add, keys, start } = await twoClusters();
  const reasons = [];
  const controller = manager.controller(Secret).reconcile((_, ctx) => void reasons.push(...ctx.reasons));
  await keys('app');
  await there.make(ConfigMap, 'app');
  await start();
  await expect.poll(() => reasons.length).toBe(1);

  controller.watches(add().cache.informer(ConfigMap), ({ metadata }) => metadata.name);
  await expect.poll(() => reasons[1]).toMatchObject({ kind: 'ConfigMap', cluster: 'east' });
  expect(() => controller.reads(ConfigMap)).toThrow(UsageError);
  expect(() => controller.reads(manager.cache.informer(ConfigMap))).toThrow(UsageError);
});

test('removing a cluster, or closing its client, ends the writes to it and runs the keys that used it', async () => {
  const { manager, there, add, keys, start, errors, another } = await twoClusters();
  const west = await another();
  const clusters = { east: add(), west: add('west', west.kube) };
  const controller = manager
    .controller(Secret, { backoff: { baseMs: 3_600_000, maxMs: 3_600_000 } })
    .tracks(ConfigMap)
    .reconcile(async ({ metadata: { name } }, ctx) => {
      if (name === 'east') await ctx.in(clusters.east).create(ConfigMap, child('hangs'), { owner: false });
      else ctx.in(name).get(ConfigMap, 'settings');
    });
  const hung = there.proxy.inject({ match: ({ method }) => method === 'POST', hang: true });
  const [ofEast, ofWest] = await keys('east', 'west');
  await start();
  await expect.poll(() => hung.hits === 1 && controller.inspect(ofWest).tracks.length).toBe(1);

  await clusters.east.remove();
  await expect.poll(() => errors[0]?.message).toBe('the cluster "east" has been removed');
  // The run that was writing is no failure. The next one is, since it asks for the cluster again.
  expect(controller.inspect(ofEast).runs.map(({ outcome }) => outcome)).toEqual(['error', 'held']);
  await west.kube.close();
  await expect.poll(() => errors.at(-1).message).toBe('there is no cluster named "west"; there are: home');
  add('west', there.kube);
  await expect.poll(() => controller.inspect(ofWest).runs[0].outcome).toBe('success');
  expect(manager.ready).toBe(true);
});

test('a controller of objects in an added cluster works there, and waits for its first list', async () => {
  const { manager, there, add, namespace, all, start, errors } = await twoClusters({ preflight: true });
  const east = add();
  const gone = [];
  const controller = manager
    .controller(east.cache.informer(Secret))
    .owns(ConfigMap)
    .onGone(({ name }) => void gone.push(name))
    .reconcile(async (secret, ctx) => {
      await ctx.apply(ConfigMap, childOf(secret));
      await ctx.in(manager.home).apply(ConfigMap, childOf(secret));
    });
  await there.make(Secret, 'app');
  const down = there.proxy.inject({ respond: { status: 503 } });
  await start();
  controller.trigger(`${namespace}/app`);
  await expect.poll(() => controller.inspect(`${namespace}/app`).state).toBe('held');

  down.remove();
  const homeNames = async () => (await all()).map(({ metadata }) => metadata.name);
  await expect.poll(homeNames).toContain('app');
  expect((await there.read(ConfigMap, 'app')).metadata.ownerReferences).toMatchObject([{ kind: 'Secret' }]);
  expect(gone).toEqual([]);
  await there.admin.delete(Secret, { namespace, name: 'app' });
  await expect.poll(homeNames).not.toContain('app');
  await expect(east.remove()).rejects.toThrow('the controller "secret" reconciles its objects');
  expect(errors).toEqual([]);
});

test("the manager ends when the client of a controller's own cluster is closed", async () => {
  const { manager, there, add, run } = await twoClusters();
  manager.controller(add().cache.informer(Secret)).reconcile(() => {});
  const running = run();
  await expect.poll(() => manager.ready).toBe(true);
  await there.kube.close();
  await expect(running).resolves.toBeUndefined();
});

test("a new leader's read of another cluster waits for what the old leader wrote there", async () => {
  const old = await twoClusters({}, elected);
  const { namespace, there } = old;
  const east = old.add();
  const write = gate();
  old.manager.controller(Secret).reconcile((_, ctx) => write.then(() => ctx.in(east).create(ConfigMap, child('made'))));
  await old.keys('app');
  const stop = await old.start();
  await expect.poll(() => old.manager.isLeader).toBe(true);

  const [next, way] = [await elected({ namespace }), await old.another()];
  way.proxy.inject({ match: isWatchOf('configmaps'), lagMs: 3_600_000 });
  const lagging = next.manager.addCluster('east', way.kube, { namespaces: [namespace] });
  const seen = [];
  next.manager
    .controller(Secret)
    .reads(lagging.cache.informer(ConfigMap))
    .reconcile((_, ctx) => void seen.push(Boolean(ctx.in(lagging).get(ConfigMap, 'made'))));
  await next.start();
  await expect.poll(() => lagging.ready).toBe(true);
  write.open();
  await expect.poll(() => there.names(ConfigMap)).toEqual(['made']);
  await stop();
  await expect.poll(() => seen).toEqual([true]);
});

test('a wrong name, client, option or cluster is refused with its cause', async () => {
  const { manager, there, add, keys, start } = await twoClusters();
  add();
  expect(() => add()).toThrow('there is already a cluster named "east"');
  expect(() => add('home')).toThrow('there is already a cluster named "home"');
  expect(() => add('')).toThrow('a cluster needs a name');
  expect(() => add('west', Promise.resolve(there.kube))).toThrow('await connect()');
  expect(() => manager.addCluster('west', there.kube, { namespace: 'a' })).toThrow(UsageError);
  await expect(manager.home.remove()).rejects.toThrow(UsageError);
  const inRun = onDemand(manager.controller(Secret));
  const [key] = await keys('app');
  const stop = await start();
  const foreign = new Manager(admin).addCluster('east', there.kube);
  await expect(inRun(key, (ctx) => ctx.in(foreign))).rejects.toThrow("one of this manager's clusters");
  await expect(inRun(key, (ctx) => ctx.in('east').list(ConfigMap))).rejects.toThrow('is not declared');
  await stop();
  expect(() => add('west')).toThrow(StoppedError);
});

test("with the manager's own cluster added once more, a prune through either leaves the other's children", async () => {
  const { manager, kube, namespace, make, all, start } = await setUp();
  const hub = manager.addCluster('hub', kube, { namespaces: [namespace] });
  const inRun = onDemand(manager.controller(Secret).owns(ConfigMap).owns(hub.cache.informer(ConfigMap)));
  const secret = await make(Secret, 'app');
  await start();
  await expect.poll(() => hub.ready).toBe(true);
  await inRun(secret, async (ctx) => {
    await ctx.apply(ConfigMap, child('by-reference'));
    await ctx.apply(ConfigMap, child('by-label'), { owner: 'label' });
    await ctx.in(hub).apply(ConfigMap, child('member'));
    for (const { cache } of [manager, hub]) {
      for (const name of ['by-reference', 'by-label', 'member'])
        await cache.informers.at(-1).waitFor({ namespace, name }, Boolean);
    }
    await Promise.all([ctx.prune(ConfigMap), ctx.in(hub).prune(ConfigMap)]);
  });
  expect((await all()).map(({ metadata }) => metadata.name)).toEqual(
    expect.arrayContaining(['by-label', 'by-reference', 'member']),
  );
});

test("a removed cluster's informer cannot be read in a run", async () => {
  const { manager, add, keys, start } = await twoClusters();
  const east = add();
  const settings = east.cache.informer(ConfigMap);
  const inRun = onDemand(manager.controller(Secret).reads(settings));
  const [key] = await keys('app');
  await start();
  await east.remove();
  await expect(inRun(key, () => settings.list())).rejects.toThrow('the cluster "east" has been removed');
});
