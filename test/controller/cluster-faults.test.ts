import { ConfigMap, Secret, StaleCacheError } from 'kinform';
import { expect, test } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { withSecondCluster } from './east.ts';
import { admin, elected, gate, onDemand, setUp } from './harness.ts';

const twoClusters = withSecondCluster();
const named = (prefix, count) => Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
const copyOf = ({ metadata: { name } }) => ({ metadata: { name } });
const unowned = { owner: false };

test('a hung cluster delays only the keys that write to it, at a concurrency of 1, and few of those wait at once', async () => {
  const { manager, there, add, keys, start, errors } = await twoClusters();
  const east = add();
  const done = new Set();
  let [atWork, mostAtWork] = [0, 0];
  const controller = manager.controller(Secret).reconcile(async (secret, ctx) => {
    if (secret.metadata.name.startsWith('far')) await ctx.in(east).create(ConfigMap, copyOf(secret), unowned);
    mostAtWork = Math.max(mostAtWork, ++atWork);
    await ctx.create(ConfigMap, copyOf(secret));
    atWork--;
    done.add(ctx.key);
  });
  const far = await keys(...named('far', 60));
  there.proxy.partition();
  await start();
  const inState = (state) => far.filter((key) => controller.inspect(key).state === state);
  await expect.poll(() => [inState('running').length, inState('held').length]).toEqual([32, 28]);
  expect(controller.inspect(inState('held')[0]).waitingFor).toContain('wait for an answer from the cluster "east"');

  const near = await keys(...named('near', 5));
  await expect.poll(() => done).toEqual(new Set(near));
  there.proxy.heal();
  await expect.poll(() => done.size).toBe(65);
  expect([mostAtWork, errors]).toEqual([1, []]);
});

test('a key that reads a dead cluster waits and is reported, and one that asks whether it is ready goes on', async () => {
  const { manager, there, add, keys, start, errors } = await twoClusters({ maxStaleMs: 0 });
  const east = add();
  const seen = { blunt: [], careful: [] };
  const controller = manager
    .controller(Secret, { catchUpTimeoutMs: 50 })
    .tracks(east.cache.informer(ConfigMap))
    .reconcile(({ metadata: { name } }, ctx) => {
      const far = ctx.in(east);
      seen[name].push(name === 'careful' && !far.ready ? 'down' : far.list(ConfigMap).length);
    });
  const [blunt] = await keys('blunt', 'careful');
  await start();
  await expect.poll(() => [seen.blunt, seen.careful.at(-1)]).toEqual([[0], 0]);

  const down = there.proxy.inject({ respond: { status: 503 } });
  there.proxy.reset();
  await expect.poll(() => seen.careful.at(-1)).toBe('down');
  await there.make(ConfigMap, 'meanwhile');
  errors.length = 0;
  controller.trigger(blunt);
  await expect.poll(() => errors[0]).toBeInstanceOf(StaleCacheError);
  expect(errors[0].message).toContain('the cache of configmaps in the cluster "east" is stale');
  expect([seen.blunt, east.ready, manager.ready]).toEqual([[0], false, true]);

  down.remove();
  await expect.poll(() => [seen.blunt.at(-1), seen.careful.at(-1)]).toEqual([1, 1]);
});

test("the retries of keys that fail in a dead cluster do not use up another key's", async () => {
  const { manager, there, add, keys, start, errors } = await twoClusters();
  const east = add();
  const retried = gate();
  manager.controller(Secret, { rateLimit: { qps: 0.001, burst: 3 } }).reconcile((secret, ctx) => {
    if (secret.metadata.name !== 'near') return ctx.in(east).create(ConfigMap, copyOf(secret), unowned);
    if (ctx.failures === 0) throw new Error('not yet');
    retried.open();
  });
  await there.proxy.stop();
  await keys(...named('far', 5));
  await start();
  await expect.poll(() => errors.length).toBe(5 + 3);
  await keys('near');
  await retried;
  expect(errors).toHaveLength(5 + 3 + 1);
});

test('a write whose answer a dead cluster lost holds only the runs that read it', async () => {
  const { manager, there, add, keys, start } = await twoClusters();
  const east = add();
  const steps = [];
  const controller = manager
    .controller(Secret)
    .reads(east.cache.informer(ConfigMap))
    .reconcile(async (secret, ctx) => {
      const far = ctx.in(east);
      if (steps.length === 0) await far.create(ConfigMap, copyOf(secret), unowned).catch(() => steps.push('lost'));
      else steps.push(steps.length === 1 ? 'left alone' : Boolean(far.get(ConfigMap, 'app')));
    });
  there.proxy.inject({ match: ({ watch, query }) => watch && !query.sendInitialEvents, lagMs: 3_600_000 });
  await start();
  await expect.poll(() => east.ready).toBe(true);
  there.proxy.inject({ match: ({ method }) => method === 'POST', dropResponse: true });
  const noLookup = there.proxy.inject({ match: 'fieldSelector', respond: { status: 503 } });
  const [key] = await keys('app');
  await expect.poll(() => steps).toEqual(['lost']);
  controller.trigger(key);
  await expect.poll(() => steps).toEqual(['lost', 'left alone']);
  controller.trigger(key);
  await expect.poll(() => controller.inspect(key).state).toBe('held');
  noLookup.remove();
  await expect.poll(() => steps).toEqual(['lost', 'left alone', true]);
});

test('a hung cluster holds up neither the start, a new leader, a write to a third cluster, nor the shutdown', async () => {
  const { manager, there, add, another, keys, start } = await twoClusters({}, elected);
  const west = await another();
  const clusters = { east: add(), west: add('west', west.kube) };
  manager
    .controller(Secret)
    .tracks(clusters.east.cache.informer(ConfigMap))
    .reconcile(async (secret, ctx) => {
      const far = ctx.in(secret.metadata.name);
      if (secret.metadata.name === 'east') far.list(ConfigMap);
      await far.create(ConfigMap, copyOf(secret), unowned);
    });
  there.proxy.partition();
  await keys('east', 'west');
  const stop = await start();
  await expect.poll(() => west.names(ConfigMap)).toEqual(['west']);
  await expect(stop()).resolves.toBeUndefined();
});

test('an owner that was deleted during an outage has its children removed when the cluster returns', async () => {
  const { manager, there, add, keys, remove, start, errors } = await twoClusters();
  const east = add();
  const controller = manager
    .controller(Secret)
    .owns(east.cache.informer(ConfigMap))
    .reconcile((secret, ctx) => ctx.in(east).apply(ConfigMap, copyOf(secret)));
  const [key] = await keys('app');
  await start();
  await expect.poll(() => controller.inspect(key).runs[0]?.reasons).toMatchObject([{ own: true }]);
  const down = there.proxy.inject({ respond: { status: 503 } });
  there.proxy.reset();
  await expect.poll(() => east.ready).toBe(false);

  await remove(Secret, 'app');
  await expect
    .poll(() => controller.inspect(key).runs[0])
    .toMatchObject({ reasons: [{ type: 'deleted' }], outcome: 'success' });
  down.remove();
  await expect.poll(() => there.names(ConfigMap)).toEqual([]);
  expect(errors).toEqual([]);
});

test('a write that hangs in another cluster holds up neither a handover nor a shutdown, and is no failure', async () => {
  const sharded = (options) =>
    setUp({
      ...options,
      shutdownTimeoutMs: 3_600_000,
      sharding: { namespace, name: 'lock', shards: 2, retryPeriodMs: 100 },
    });
  const namespace = await freshNamespace(admin);
  const a = await twoClusters({ namespace }, sharded);
  const b = await twoClusters({ namespace }, sharded);
  const begun = { a: new Set(), b: new Set() };
  for (const [name, { manager, there, add }] of Object.entries({ a, b })) {
    const east = add();
    there.proxy.inject({ hang: true });
    manager.controller(Secret).reconcile((secret, ctx) => {
      begun[name].add(ctx.key);
      return ctx.in(east).create(ConfigMap, copyOf(secret), { ...unowned, timeoutMs: 3_600_000 });
    });
  }
  await a.keys(...named('far', 16));
  const stop = await a.start();
  await expect.poll(() => begun.a.size).toBe(16);
  await b.start();
  await expect.poll(() => begun.b.size).toBeGreaterThan(0);
  await stop();
  await expect.poll(() => begun.b.size).toBe(16);
  expect(a.errors).toEqual([]);
});

test("a write that hangs in another cluster does not hold up a leader's shutdown", async () => {
  const { manager, there, add, keys, start } = await twoClusters({ shutdownTimeoutMs: 30_000 }, elected);
  const east = add();
  manager.controller(Secret).reconcile((secret, ctx) => ctx.in(east).create(ConfigMap, copyOf(secret), unowned));
  const hung = there.proxy.inject({ hang: true });
  await keys('far');
  const stop = await start();
  await expect.poll(() => hung.hits).toBe(1);
  await expect(stop()).resolves.toBeUndefined();
});

test('a failed write of a child in another cluster keeps a prune from deleting those that the run did not get to', async () => {
  const { manager, there, add, keys, all, start } = await twoClusters();
  const east = add();
  const inRun = onDemand(manager.controller(Secret).owns(ConfigMap));
  const [key] = await keys('app');
  await start();
  await inRun(key, (ctx, secret) => ctx.apply(ConfigMap, copyOf(secret)));
  there.proxy.inject({ respond: { status: 403 } });
  const pruning = inRun(key, async (ctx, secret) => {
    await ctx
      .in(east)
      .apply(ConfigMap, copyOf(secret), unowned)
      .catch(() => {});
    await ctx.prune(ConfigMap);
  });
  await expect(pruning).rejects.toThrow('cannot prune configmaps');
  expect((await all()).map(({ metadata }) => metadata.name)).toContain('app');
});

test('onGone does not wait for the removal of an orphan in a cluster that hangs', async () => {
  const { manager, there, add, keys, remove, start } = await twoClusters();
  const east = add();
  const gone = [];
  manager
    .controller(Secret)
    .owns(east.cache.informer(ConfigMap))
    .reconcile((secret, ctx) => ctx.in(east).apply(ConfigMap, copyOf(secret)))
    .onGone(() => void gone.push('app'));
  await keys('app');
  await start();
  await east.cache.informers[0].synced();
  await expect.poll(() => there.names(ConfigMap)).toEqual(['app']);
  const hung = there.proxy.inject({ match: ({ method }) => method === 'DELETE', hang: true });
  await remove(Secret, 'app');
  await expect.poll(() => hung.hits).toBe(1);
  await expect.poll(() => gone).toContain('app');
});

test('a cluster whose first list is slow is not taken for down, and one whose first list fails is', async () => {
  const { manager, there, add, another, keys, start } = await twoClusters();
  const west = await another();
  const answers = [];
  const controller = manager
    .controller(Secret)
    .reads(add().cache.informer(ConfigMap))
    .reads(add('west', west.kube).cache.informer(ConfigMap))
    .reconcile(({ metadata: { name } }, ctx) => void answers.push([name, ctx.in(name).ready]));
  there.proxy.partition();
  west.proxy.inject({ respond: { status: 503 } });
  const [slow] = await keys('east', 'west');
  await start();
  await expect.poll(() => answers).toEqual([['west', false]]);
  expect(controller.inspect(slow).waitingFor).toContain('are reading their first list');
  there.proxy.heal();
  await expect.poll(() => answers.slice(1)).toEqual([['east', true]]);
});

test('a run that found a cluster ready stops waiting for its write once the cluster is known to be down', async () => {
  const { manager, there, add, keys, start, errors } = await twoClusters();
  const east = add();
  const settings = east.cache.informer(ConfigMap);
  const skipped = [];
  const controller = manager
    .controller(Secret)
    .reads(settings)
    .reconcile(async (secret, ctx) => {
      if (ctx.key.includes('careful') && !ctx.in(east).ready) skipped.push(ctx.key);
      else await ctx.in(east).create(ConfigMap, copyOf(secret), { ...unowned, timeoutMs: 3_600_000 });
    });
  const hung = there.proxy.inject({ match: ({ method }) => method === 'POST', hang: true });
  const [careful, blunt] = await keys('a-careful', 'b-blunt', 'c-last');
  await start();
  await expect.poll(() => hung.hits).toBe(3);

  there.proxy.inject({ match: ({ method }) => method === 'GET', respond: { status: 503 } });
  settings.relist().catch(() => {});
  await expect.poll(() => skipped).toEqual([careful]);
  expect([controller.inspect(blunt).state, errors]).toEqual(['running', []]);
});

test('a failure in another cluster is reported with its name', async () => {
  const sources = [];
  const { manager, add, keys, start } = await twoClusters({ onError: (_, source) => sources.push(source) });
  const east = add();
  const nowhere = { metadata: { namespace: 'missing', name: 'copy' } };
  manager.controller(Secret).reconcile((_, ctx) => ctx.in(east).create(ConfigMap, nowhere));
  const [key] = await keys('app');
  await start();
  await expect.poll(() => sources[0]).toEqual({ controller: 'secret', key, cluster: 'east' });
});
