import { ConfigMap, Event, NotOwnedError, Secret, ServiceAccount, StaleCacheError } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, test } from 'vitest';
import { freshNamespace, uniqueName } from '../support/plane.ts';
import { admin, customKind, gate, setUp } from './harness.ts';

const [Widget, Strict, Bare] = await Promise.all([
  customKind(),
  customKind({ status: { type: 'object', properties: { phase: { type: 'string' } } }, namespaced: false }),
  customKind({ subresources: {} }),
]);

/** Runs `act` in the first reconcile of one widget, and settles as it does. */
async function inReconcile(setup, declare, act, kind = Widget) {
  const name = uniqueName();
  await setup.make(kind, name);
  const result = new Promise((resolve) => {
    let first = true;
    declare(setup.manager.controller(kind)).reconcile((widget, ctx) => {
      if (!first || widget.metadata.name !== name) return;
      first = false;
      const acting = act(ctx, widget);
      resolve(acting);
      return acting;
    });
  });
  return (await Promise.all([result, setup.start()]))[0];
}

/** Breaks the watch of ConfigMaps and keeps it down, while their other requests pass. */
async function stallConfigMaps({ proxy, manager }) {
  const fault = proxy.inject({
    match: ({ path, method }) => method === 'GET' && path.endsWith('/configmaps'),
    respond: { status: 503 },
  });
  proxy.reset();
  await expect.poll(() => fault.hits).toBeGreaterThan(0);
  await expect.poll(() => manager.cache.informers.map(({ freshness }) => freshness.state)).toEqual(['synced', 'stale']);
  return fault;
}

function makeOneChild({ manager }, seen, options) {
  return manager
    .controller(Widget, options)
    .owns(ConfigMap)
    .reconcile(async (_, ctx) => {
      seen.push(ctx.owned(ConfigMap).length);
      if (seen.at(-1) > 0) return;
      await ctx.create(ConfigMap, { metadata: { generateName: 'child-' } });
      return { requeueAfterMs: 0 };
    });
}

test('a run after a create sees the child though the watch is down, and makes no second one', async () => {
  const setup = await setUp();
  const seen = [];
  makeOneChild(setup, seen);
  await setup.start();
  await stallConfigMaps(setup);
  await setup.make(Widget, 'w');
  await expect.poll(() => seen).toEqual([0, 1]);
  expect([(await setup.all()).length, setup.errors]).toEqual([1, []]);
});

test('a create whose answer is lost is not repeated: its key waits, and says so', async () => {
  const setup = await setUp();
  const seen = [];
  makeOneChild(setup, seen, { catchUpTimeoutMs: 50, backoff: { baseMs: 0, maxMs: 0 } });
  await setup.start();
  const fault = await stallConfigMaps(setup);
  setup.proxy.inject({ match: ({ method }) => method === 'POST', dropResponse: true, times: 1 });
  await setup.make(Widget, 'w');
  await expect.poll(() => String(setup.errors[0])).toContain('the write may have happened');
  await expect.poll(() => setup.errors[2]).toBeInstanceOf(StaleCacheError);
  expect(setup.errors[2].message).toMatch(/the cache of configmaps has not shown the write to .*\/child-/);
  expect(seen).toEqual([0]);
  fault.remove();
  await expect.poll(() => seen[1]).toBe(1);
  expect(await setup.all()).toHaveLength(1);
});

test('a cache whose watch is silent about a write reads everything again', async () => {
  const clock = new FakeClock();
  const setup = await setUp({ clock });
  const seen = [];
  makeOneChild(setup, seen);
  const match = ({ watch, path, query }) => watch && path.endsWith('/configmaps') && !query.sendInitialEvents;
  const headers = { 'content-type': 'application/json' };
  const fault = setup.proxy.inject({ match, times: 1, respond: { status: 200, headers, body: '', keepOpen: true } });
  await setup.start();
  await setup.make(Widget, 'w');
  await expect.poll(() => seen[1]).toBe(1);
  await clock.advance(10_000);
  await expect.poll(() => [fault.hits, setup.manager.cache.informers[1].freshness.relists]).toEqual([1, 1]);
  expect(await setup.all()).toHaveLength(1);
});

test('two controllers add their finalizers at once, and each removes only its own', async () => {
  const first = await setUp();
  const second = await setUp({ namespace: first.namespace });
  const release = gate();
  const seen = [];
  for (const [name, { manager, proxy, start }] of Object.entries({ first, second })) {
    // Both patches are worked out from the same empty list before either lands.
    proxy.inject({ match: ({ method }) => method === 'PATCH', delayMs: 200, times: 1 });
    manager
      .controller(Widget)
      .finalizer(`example.com/${name}`, () => (name === 'second' ? release : undefined))
      .reconcile(({ metadata }) => void seen.push(metadata.finalizers.includes(`example.com/${name}`)));
    await start();
  }
  const finalizers = async () => (await first.read(Widget, 'w')).metadata.finalizers?.toSorted();
  await first.make(Widget, 'w');
  await expect.poll(finalizers).toEqual(['example.com/first', 'example.com/second']);
  await expect.poll(() => seen).toContain(true);
  await first.remove(Widget, 'w');
  await expect.poll(finalizers).toEqual(['example.com/second']);
  release.open();
  await expect.poll(() => first.all(Widget)).toEqual([]);
  expect([seen.includes(false), first.errors, second.errors]).toEqual([false, [], []]);
});

test('a finalizer stays while its cleanup fails or asks for more time', async () => {
  const { manager, make, remove, start, all, errors } = await setUp();
  let calls = 0;
  manager.controller(Widget).finalizer('example.com/slow', () => {
    if (++calls === 1) throw new Error('not yet');
    return calls === 2 ? { requeueAfterMs: 1 } : undefined;
  });
  await make(Widget, 'w', { metadata: { finalizers: ['example.com/slow'] } });
  await remove(Widget, 'w');
  await start();
  await expect.poll(() => all(Widget)).toEqual([]);
  expect([calls, errors.length]).toEqual([3, 1]);
});

test("a status is written only when it changes, and keeps another writer's condition", async () => {
  const setup = await setUp();
  const ready = { type: 'Ready', status: true, reason: 'Fine' };
  const theirs = { type: 'Other', status: 'False', reason: 'Theirs' };
  const status = await inReconcile(
    setup,
    (c) => c,
    async (ctx, { metadata: { name } }) => {
      await setup.change(Widget, name, { status: { conditions: [theirs], old: 1 } }, { subresource: 'status' });
      await setup.change(Widget, name, { spec: { newer: true } });
      await ctx.setStatus({ n: 1, old: undefined, conditions: [ready] });
      await ctx.setStatus({ n: 1, old: undefined, conditions: [ready] });
      await ctx.setCondition(ready);
      return (await setup.read(Widget, name)).status;
    },
  );
  const ours = { ...ready, status: 'True', message: '', observedGeneration: 1, lastTransitionTime: expect.any(String) };
  expect(status).toEqual({ n: 1, observedGeneration: 1, conditions: [theirs, ours] });
  expect(setup.writes('/status').map(({ status }) => status)).toEqual([409, 200]);
});

test('a schema without observedGeneration causes no repeated write, and a cluster-scoped owner works', async () => {
  const setup = await setUp();
  const child = await inReconcile(
    setup,
    (c) => c.owns(ConfigMap),
    async (ctx) => {
      for (const _ of [1, 2]) await ctx.setStatus({ phase: 'Up' });
      return ctx.apply(ConfigMap, { metadata: { namespace: setup.namespace, name: 'c' } });
    },
    Strict,
  );
  expect(setup.writes('/status')).toHaveLength(1);
  expect(child.metadata.ownerReferences).toMatchObject([{ apiVersion: Strict.apiVersion, controller: true }]);
});

test('a CRD without the status subresource is named as the cause', async () => {
  const acting = inReconcile(
    await setUp(),
    (c) => c,
    (ctx) => ctx.setStatus({ n: 1 }),
    Bare,
  );
  await expect(acting).rejects.toThrow('has no status subresource');
});

test('writes meant for a deleted object never reach its successor', async () => {
  const setup = await setUp();
  const successor = await inReconcile(
    setup,
    (c) => c,
    async (ctx, widget) => {
      const { name } = widget.metadata;
      await setup.remove(Widget, name);
      await expect(ctx.apply(Widget, { metadata: { name, labels: { a: 'b' } } })).rejects.toThrow(/uid/i);
      const made = await setup.make(Widget, name);
      await expect(ctx.setStatus({ n: 1 })).rejects.toThrow('has been replaced');
      await expect(ctx.addFinalizer('example.com/x')).rejects.toThrow('has been replaced');
      await ctx.delete(Widget, widget);
      return made;
    },
  );
  expect(await setup.all(Widget)).toEqual([successor]);
});

test('apply finds an undeclared kind, and takes over nothing unasked', async () => {
  const setup = await setUp();
  await setup.make(ConfigMap, 'theirs', { data: { a: 'theirs' } });
  await inReconcile(
    setup,
    (c) => c.owns(ConfigMap),
    async (ctx, { metadata: { uid } }) => {
      const account = await ctx.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'sa' } });
      expect(await setup.read(ServiceAccount, 'sa')).toEqual(account);
      const config = { metadata: { name: 'theirs' }, data: { a: 'ours' } };
      await expect(ctx.apply(ConfigMap, config)).rejects.toThrow(NotOwnedError);
      expect(await ctx.apply(ConfigMap, config, { adopt: true })).toMatchObject({
        data: { a: 'ours' },
        metadata: { ownerReferences: [{ uid }] },
      });
      await expect(ctx.apply(ConfigMap, { metadata: { namespace: 'default', name: 'c' } })).rejects.toThrow(
        'own namespace',
      );
      await expect(ctx.apply(config)).rejects.toThrow('apiVersion and kind');
      expect(() => ctx.get(Secret, 's')).toThrow('is not declared');
      expect(() => ctx.get(ConfigMap, 'default/c')).toThrow('no watched namespace');
    },
  );
});

test("another owner's child is not adopted, and a child's copy in another namespace is not owned", async () => {
  const setup = await setUp({ namespaces: undefined });
  const labels = { [uniqueName()]: '' };
  const child = (name, { kind, apiVersion, metadata: owner }, namespace = setup.namespace) => {
    const ownerReferences = [{ apiVersion, kind, name: owner.name, uid: owner.uid, controller: true }];
    // The finalizer keeps the copy from the garbage collector.
    const metadata = { namespace, name, labels, ownerReferences, finalizers: ['example.com/x'] };
    return admin.apply(ConfigMap, { metadata });
  };
  const maps = setup.manager.cache.informer(ConfigMap, { labelSelector: { matchLabels: labels } });
  await child('theirs', await setup.make(Secret, 'other'));
  await inReconcile(
    setup,
    (c) => c.owns(maps),
    async (ctx, widget) => {
      const copy = await child('copy', widget, await freshNamespace(admin));
      await maps.waitFor(copy, Boolean);
      expect.soft(ctx.owned(ConfigMap)).toEqual([]);
      const adopting = ctx.apply(ConfigMap, { metadata: { name: 'theirs' } }, { adopt: true });
      await expect(adopting).rejects.toThrow('Secret other');
    },
  );
});

test('an object in foreground deletion gets no new children, and that is no error', async () => {
  const { manager, make, remove, start, errors, writes } = await setUp();
  const outcomes = [];
  manager.controller(Widget).reconcile(async (_, ctx) => {
    const applying = ctx.apply(ConfigMap, { metadata: { name: 'new' } });
    await applying.finally(() => outcomes.push(applying.catch(String)));
  });
  const { name, uid } = (await make(Widget, 'owner')).metadata;
  const ownerReferences = [{ apiVersion: Widget.apiVersion, kind: 'Widget', name, uid, blockOwnerDeletion: true }];
  await make(ConfigMap, 'blocker', { metadata: { ownerReferences, finalizers: ['example.com/x'] } });
  await remove(Widget, name, { propagationPolicy: 'Foreground' });
  const stop = await start();
  await expect.poll(() => outcomes[0]).toContain('is being deleted');
  await stop();
  expect([errors, writes()]).toEqual([[], []]);
});

test('Events are counted, combined and limited', async () => {
  const setup = await setUp();
  const { uid } = await inReconcile(
    setup,
    (c) => c,
    async (ctx, { metadata }) => {
      for (let index = 0; index < 3; index++) ctx.event({ reason: 'Same', message: 'again' });
      for (let index = 0; index < 100; index++) ctx.event({ reason: 'Flood', message: `number ${index}` });
      ctx.event({ type: 'Warning', reason: 'Last', message: 'still heard' });
      return metadata;
    },
  );
  await expect.poll(async () => (await setup.all(Event)).map(({ reason }) => reason)).toContain('Last');
  const { items } = await admin.list(Event, { namespace: setup.namespace, fieldSelector: `involvedObject.uid=${uid}` });
  expect(items.filter(({ reason }) => reason === 'Same')).toMatchObject([
    { count: 3, source: { component: 'widget' } },
  ]);
  expect(items.filter(({ reason }) => reason === 'Flood')).toHaveLength(10);
  expect(items.find(({ message }) => message.startsWith('(combined')).count).toBe(91);
  expect(setup.writes('/events').length).toBeLessThan(15);
});

test('an Event that gets no answer does not fail the shutdown', async () => {
  const clock = new FakeClock();
  const { manager, proxy, make, start } = await setUp({ clock });
  const hung = proxy.inject({ match: '/events', hang: true });
  manager.controller(Widget).reconcile((_, ctx) => ctx.event({ reason: 'Seen', message: '' }));
  await make(Widget, 'w');
  const stop = await start();
  await expect.poll(() => hung.hits).toBe(1);
  const outcome = [];
  stop().then(
    () => outcome.push('stopped'),
    (error) => outcome.push(error),
  );
  await expect.poll(() => clock.advance(1000).then(() => outcome.length)).toBe(1);
  expect(outcome).toEqual(['stopped']);
});
