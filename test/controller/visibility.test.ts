// What reads see of writes, and what waits when that cannot be known.
import { ConfigMap, Deployment, keyOf, Pod, RoleBinding, resource, StaleCacheError } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, test } from 'vitest';
import { freshNamespace, podDraft, uniqueName } from '../support/plane.ts';
import { admin, customKind, elected, gate, isWatchOf, onDemand, plane, setUp, userWho } from './harness.ts';

const Widget = await customKind();
const CONFIG_MAP_RULES = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list', 'watch', 'create', 'patch'] }];
const isLookup = ({ method, query }) => method === 'GET' && query.fieldSelector?.startsWith('metadata.name=');

test.each([
  [{}, true],
  [{}, false],
  [{ labelSelector: 'in' }, true],
  [{ labelSelector: 'in' }, false],
  [{ fieldSelector: 'metadata.name!=outside' }, true],
])(
  'each kind of write is seen at once by every kind of read, under %o, with a silent watch: %s',
  async (scope, silent) => {
    // On a clock that stands still, no timeout or fallback can help.
    const { manager, make, start, errors, namespace, silenceWatches, proxy } = await setUp({ clock: new FakeClock() });
    const draft = (name, more) => ({ metadata: { name, labels: { in: '' }, ...more }, data: { n: '1' } });
    const steps = [
      [(ctx) => ctx.create(ConfigMap, draft('c')), '1'],
      [(ctx) => ctx.patch(ConfigMap, 'c', { data: { n: '2' } }), '2'],
      [(ctx) => ctx.patch(ConfigMap, 'c', { data: { n: '2' } }), '2'],
      [(ctx) => ctx.update(ConfigMap, { ...ctx.get(ConfigMap, 'c'), data: { n: '3' } }), '3'],
      [(ctx) => ctx.create(ConfigMap, draft('outside', { labels: {} }), { owner: false }), '3'],
      [(ctx) => ctx.patch(ConfigMap, 'c', { data: { n: '4' } }, { dryRun: true }), '3'],
      [(ctx) => ctx.patch(ConfigMap, 'c', { metadata: { labels: null } }), scope.labelSelector ? undefined : '3'],
      [(ctx) => ctx.patch(ConfigMap, 'c', { metadata: { labels: { in: '' } } }), '3'],
      [(ctx) => ctx.delete(ConfigMap, 'c'), undefined],
      [(ctx) => ctx.delete(ConfigMap, 'c'), undefined],
      [(ctx) => ctx.create(ConfigMap, draft('c')).then((made) => ctx.delete(ConfigMap, made)), undefined],
      [(ctx) => ctx.apply(ConfigMap, draft('c', { finalizers: ['example.com/x'] })), '1'],
      [(ctx) => ctx.delete(ConfigMap, 'c'), '1'],
      [(ctx) => ctx.patch(ConfigMap, 'c', { metadata: { finalizers: null } }), undefined],
    ];
    const indexes = { name: ({ metadata }) => metadata.name };
    const cut = manager.cache.informer(ConfigMap, {
      ...scope,
      select: ['data'],
      transform: (map) => ({ ...map }),
      indexes,
    });
    const run = onDemand(manager.controller(Widget).owns(ConfigMap, scope));
    const [writer, other] = [await make(Widget, 'writer'), await make(Widget, 'other')];
    if (silent) silenceWatches('configmaps');
    await start();
    const named = (maps) => maps.find(({ metadata }) => metadata.name === 'c');
    const reads = (ctx) =>
      [ctx.get(ConfigMap, 'c'), named(ctx.list(ConfigMap)), cut.get(`${namespace}/c`), cut.byIndex('name', 'c')[0]].map(
        (map) => map?.data.n,
      );
    for (const [write, expected] of steps) {
      const inSameRun = await run(writer, async (ctx) => {
        await write(ctx);
        return [...reads(ctx), ctx.owned(ConfigMap)[0]?.data.n];
      });
      expect([...inSameRun, ...(await run(other, reads))], String(write)).toEqual(Array(9).fill(expected));
    }
    expect([errors, cut.freshness.relists, proxy.requests.filter(isLookup)]).toEqual([[], 0, []]);
  },
);

test('a pending write has the shape of a watched object, and subscribers hear it once, from the watch', async () => {
  const { manager, make, start, proxy, namespace } = await setUp();
  const informers = [{}, { metadataOnly: true }, { select: ['spec.containers.image'] }, { managedFields: true }].map(
    (options) => manager.cache.informer(Pod, options),
  );
  const heard = informers.map(() => []);
  for (const [at, informer] of informers.entries()) informer.subscribe({ onAdd: (pod) => heard[at].push(pod) });
  const run = onDemand(manager.controller(Widget));
  const widget = await make(Widget, 'w');
  proxy.inject({ match: isWatchOf('pods'), lagMs: 300 });
  await start();
  const pending = await run(widget, async (ctx) => {
    const pod = await ctx.create(Pod, podDraft(namespace, 'p', { inert: true }));
    return informers.map((informer) => informer.get(pod));
  });
  await expect.poll(() => heard).toEqual(pending.map((pod) => [pod]));
  expect(pending.map((pod) => Object.isFrozen(pod.metadata))).toEqual([true, true, true, true]);
});

test('a write that a cache cannot read off its answer is looked up: another version, a scale, an absent field', async () => {
  const group = `${uniqueName()}.example.com`;
  const schema = { openAPIV3Schema: { type: 'object' } };
  const names = { kind: 'Thing', plural: 'things' };
  const versions = ['v1', 'v2'].map((name) => ({ name, served: true, storage: name === 'v1', schema }));
  await plane.installCrd({
    metadata: { name: `things.${group}` },
    spec: { group, scope: 'Namespaced', names, versions },
  });
  const [V1, V2] = ['v1', 'v2'].map((version) => resource({ ...names, group, version, namespaced: true }));
  const { manager, make, start, silenceWatches, namespace } = await setUp();
  const run = onDemand(
    manager.controller(Widget).reads(V1).reads(Deployment).reads(Pod, { fieldSelector: 'spec.nodeName=' }),
  );
  const labels = { a: 'b' };
  const template = { metadata: { labels }, spec: podDraft(namespace, 'p').spec };
  await make(Deployment, 'd', { spec: { replicas: 0, paused: true, selector: { matchLabels: labels }, template } });
  const widget = await make(Widget, 'w');
  for (const plural of ['things', 'deployments', 'pods']) silenceWatches(plural);
  await start();
  const seen = await run(widget, async (ctx) => {
    await ctx.create(V2, { metadata: { name: 't' } });
    await ctx.patch(Deployment, 'd', { spec: { replicas: 2 } }, { subresource: 'scale' });
    await ctx.create(Pod, podDraft(namespace, 'p', { inert: true }));
    return [ctx.get(V1, 't').apiVersion, ctx.get(Deployment, 'd').spec.replicas, ctx.get(Pod, 'p').metadata.name];
  });
  expect(seen).toEqual([V1.apiVersion, 2, 'p']);
});

test('a write of unknown outcome holds up the keys that read it, by any way, and no others', async () => {
  const [a, b] = await Promise.all([freshNamespace(admin), freshNamespace(admin)]);
  const { manager, proxy, start, errors, silenceWatches } = await setUp({ namespaces: [a, b] });
  const maps = manager.cache.informer(ConfigMap, { indexes: { all: () => 'all' } });
  const reads = {
    'b/by-name': (ctx) => ctx.get(ConfigMap, 'lost'),
    'a/by-list': (ctx) => ctx.list(ConfigMap)[0],
    'a/by-index': () => maps.byIndex('all', 'all')[0],
    'a/catching': () => {
      try {
        return maps.get(`${b}/lost`);
      } catch {}
    },
    'b/other-name': (ctx) => ctx.get(ConfigMap, 'other'),
    'a/own-namespace': (ctx) => ctx.list(ConfigMap, { namespace: a })[0] ?? ctx.owned(ConfigMap)[0],
  };
  const results = {};
  manager
    .controller(Widget)
    .owns(maps)
    .reconcile(async ({ metadata: { name }, spec }, ctx) => {
      if (name === 'writer')
        return void (ctx.get(ConfigMap, 'lost') ?? (await ctx.create(ConfigMap, { metadata: { name: 'lost' } })));
      const found = reads[spec.read](ctx);
      ctx.guard();
      results[name] = [...(results[name] ?? []), found?.metadata.name];
    });
  silenceWatches('configmaps');
  await start();
  const lookups = proxy.inject({ match: isLookup, respond: { status: 503 } });
  proxy.inject({ match: ({ method }) => method === 'POST', dropResponse: true, times: 1 });
  await admin.create(Widget, { metadata: { namespace: b, name: 'writer' } });
  await expect.poll(() => errors).toHaveLength(1);
  for (const read of Object.keys(reads)) {
    const [where, name] = read.split('/');
    await admin.create(Widget, { metadata: { namespace: { a, b }[where], name }, spec: { read } });
  }
  const unaffected = { 'other-name': [undefined], 'own-namespace': [undefined] };
  await expect.poll(() => results).toEqual(unaffected);
  lookups.remove();
  const lost = ['lost'];
  await expect
    .poll(() => results)
    .toEqual({ ...unaffected, 'by-name': lost, 'by-list': lost, 'by-index': lost, catching: lost });
  expect(errors).toHaveLength(1);
});

test('a key does not run again while a write of its failed run is under way', async () => {
  const { manager, proxy, make, start, all } = await setUp();
  const seen = [];
  manager
    .controller(Widget, { backoff: { baseMs: 0, maxMs: 0 } })
    .owns(ConfigMap)
    .reconcile(async (_, ctx) => {
      if (seen.push(ctx.owned(ConfigMap).length) > 1) return;
      await Promise.all([ctx.create(ConfigMap, { metadata: { generateName: 'c-' } }), Promise.reject(new Error('no'))]);
    });
  proxy.inject({ match: ({ method }) => method === 'POST', delayMs: 300 });
  await make(Widget, 'w');
  await start();
  await expect.poll(() => seen.slice(0, 2)).toEqual([0, 1]);
  expect(await all()).toHaveLength(1);
});

test('a namespace that is forbidden, and an outage that hits a write in another, stop no other key and no relist', async () => {
  const [a, b] = await Promise.all([freshNamespace(admin), freshNamespace(admin)]);
  const user = await userWho([a, b], Widget, CONFIG_MAP_RULES);
  const { manager, proxy, start, errors } = await setUp({ namespace: a, namespaces: [a, b], user });
  const periodic = manager.cache.informer(ConfigMap, { relistMs: 100, select: [] });
  manager
    .controller(Widget, { catchUpTimeoutMs: 5000, backoff: { baseMs: 10, maxMs: 100 } })
    .owns(ConfigMap)
    .reconcile(async ({ metadata: { name } }, ctx) => {
      ctx.list(ConfigMap);
      await ctx.apply(ConfigMap, { metadata: { name } });
    });
  const getsChild = async (namespace, name) => {
    await admin.create(Widget, { metadata: { namespace, name } });
    await expect
      .poll(() => admin.get(ConfigMap, { namespace, name }).then(keyOf, () => ''))
      .toBe(`${namespace}/${name}`);
  };
  proxy.inject({ match: (request) => isWatchOf('configmaps')(request) && request.path.includes(b), lagMs: 3_600_000 });
  await start();
  await getsChild(b, 'never-watched');
  await getsChild(a, 'while-b-lags');

  await admin.deleteCollection(RoleBinding, { namespace: b });
  await expect.poll(() => periodic.freshness.reason).toContain('forbidden');
  const outage = proxy.inject({
    match: ({ path }) => path.startsWith(`/api/v1/namespaces/${a}`),
    respond: { status: 503 },
  });
  const throughOutage = getsChild(a, 'through-outage');
  await expect.poll(() => errors.map(({ code }) => code)).toContain(503);
  outage.remove();
  await throughOutage;
  await getsChild(a, 'after');
  await periodic.waitFor(`${a}/after`, Boolean);
  const { relists } = periodic.freshness;
  await expect.poll(() => periodic.freshness.relists).toBeGreaterThan(relists + 2);
  expect(
    errors.filter((error) => error instanceof StaleCacheError && !error.message.includes('through-outage')),
  ).toEqual([]);
});

test('creates with generateName that keep failing cause no relist, and a taken name is picked again', async () => {
  const { manager, proxy, make, start, errors, all } = await setUp();
  manager
    .controller(Widget, { backoff: { baseMs: 0, maxMs: 0 } })
    .owns(ConfigMap)
    .reconcile(async (_, ctx) => {
      if (ctx.owned(ConfigMap).length === 0)
        await ctx.create(ConfigMap, { metadata: { generateName: 'c'.repeat(70) } });
    });
  const match = ({ method }) => method === 'POST';
  proxy.inject({ match, respond: { status: 500 }, times: 10 });
  proxy.inject({ match, respond: { status: 409, body: { kind: 'Status', reason: 'AlreadyExists' } }, times: 2 });
  await make(Widget, 'w');
  await start();
  await expect.poll(all).toMatchObject([{ metadata: { name: expect.stringMatching(/^c{58}\w{5}$/) } }]);
  expect([errors.length, manager.cache.informers[1].freshness.relists]).toEqual([10, 0]);
});

test('a new leader runs a key only once the caches of its namespace are as new as the takeover', async () => {
  const [a, b] = await Promise.all([freshNamespace(admin), freshNamespace(admin)]);
  const [first, second] = await Promise.all([1, 2].map(() => elected({ namespace: a, namespaces: [a, b] })));
  const seen = { first: [], second: [] };
  for (const [name, { manager }] of Object.entries({ first, second })) {
    manager
      .controller(Widget)
      .owns(ConfigMap)
      .reconcile(async ({ metadata: { namespace } }, ctx) => {
        const { length } = ctx.owned(ConfigMap);
        seen[name].push([namespace, length]);
        if (length === 0) await ctx.create(ConfigMap, { metadata: { generateName: 'child-' } });
      });
  }
  const stopFirst = await first.start();
  await expect.poll(() => first.manager.isLeader).toBe(true);
  second.silenceWatches('configmaps');
  await second.start();
  for (const namespace of [a, b]) await admin.create(Widget, { metadata: { namespace, name: 'w' } });
  await expect.poll(() => seen.first.filter(([, children]) => children === 1)).toHaveLength(2);
  await expect.poll(() => second.manager.cache.informers.map(({ size }) => size)).toEqual([2, 0]);
  const stuck = second.proxy.inject({ match: `/namespaces/${b}/configmaps`, respond: { status: 503 } });
  await stopFirst();
  await expect.poll(() => seen.second).toContainEqual([a, 1]);
  expect(seen.second.filter(([namespace]) => namespace === b)).toEqual([]);
  stuck.remove();
  await expect.poll(() => seen.second).toContainEqual([b, 1]);
  expect(seen.second.filter(([, children]) => children !== 1)).toEqual([]);
});

test('a new leader is not held up by a cache that only another controller declared', async () => {
  const { manager, proxy, make, start } = await elected();
  const ran = [];
  manager.controller(Widget).reconcile(() => void ran.push('plain'));
  manager
    .controller(Widget, { name: 'reader' })
    .reads(ConfigMap)
    .reconcile(() => void ran.push('reader'));
  await make(Widget, 'w');
  const campaign = proxy.inject({ match: '/leases', respond: { status: 503 } });
  await start();
  const stuck = proxy.inject({ match: '/configmaps', respond: { status: 503 } });
  campaign.remove();
  await expect.poll(() => ran).toEqual(['plain']);
  stuck.remove();
  await expect.poll(() => ran).toEqual(['plain', 'reader']);
});

test('onGone hears of an object that a run replaced before its successor is reconciled, with no event', async () => {
  const { manager, make, start, silenceWatches } = await setUp();
  const done = gate();
  const calls = [];
  manager
    .controller(Widget)
    .onGone(({ last }) => void calls.push(`gone ${last.spec.n}`))
    .reconcile(async (widget, ctx) => {
      if (calls.push(`run ${widget.spec.n}`) > 1) return done.open();
      await ctx.delete(Widget, widget);
      await ctx.create(Widget, { metadata: { name: 'w' }, spec: { n: 2 } }, { owner: false });
      return { requeueAfterMs: 0 };
    });
  await make(Widget, 'w', { spec: { n: 1 } });
  silenceWatches('widgets');
  await start();
  await done;
  expect(calls).toEqual(['run 1', 'gone 1', 'run 2']);
});

test('the lookups of a failing namespace try again one at a time', async () => {
  const { manager, proxy, make, start } = await setUp();
  const run = onDemand(manager.controller(Widget).owns(ConfigMap));
  const widget = await make(Widget, 'w');
  await start();
  const outage = proxy.inject({ match: '/configmaps', respond: { status: 503 } });
  const names = ['a', 'b', 'c', 'd'];
  await run(widget, (ctx) => Promise.allSettled(names.map((name) => ctx.create(ConfigMap, { metadata: { name } }))));
  const counts = () =>
    names
      .map((name) => proxy.requests.filter(({ query }) => query.fieldSelector === `metadata.name=${name}`).length)
      .sort();
  await expect.poll(() => counts().at(-1)).toBeGreaterThan(4);
  expect(counts().slice(0, 3)).toEqual([1, 1, 1]);
  outage.remove();
  expect(await run(widget, (ctx) => ctx.list(ConfigMap))).toEqual([]);
});

test('a run that catches a lost answer and looks again finds what it wrote', async () => {
  const { manager, proxy, make, start, silenceWatches } = await setUp();
  const run = onDemand(manager.controller(Widget).owns(ConfigMap));
  const widget = await make(Widget, 'w');
  silenceWatches('configmaps');
  await start();
  proxy.inject({ match: ({ method }) => method === 'POST', dropResponse: true });
  const found = await run(widget, async (ctx) => {
    await expect(ctx.create(ConfigMap, { metadata: { generateName: 'c-' } })).rejects.toThrow('may have happened');
    const inSameRun = ctx.owned(ConfigMap).length;
    return [inSameRun, proxy.requests.filter(isLookup).length];
  });
  expect(found).toEqual([1, 1]);
});
