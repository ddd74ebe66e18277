import { defineResource, Manager, offlineClient, PreflightError, Secret } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { optionalKind } from '../support/optional-kind.ts';
import { freshNamespace, uniqueName } from '../support/plane.ts';
import { admin, customKind, elected, onDemand, plane, setUp, userWho } from './harness.ts';

const Widget = await customKind();
const optional = { optional: true };
const isDiscovery = ({ path }) => path === '/apis';

test('a leader starts without the CRD, and only the keys that asked run as it comes, goes and comes again', async () => {
  const { Thing, install, uninstall } = optionalKind(plane, admin);
  const [a, b] = await Promise.all([freshNamespace(admin), freshNamespace(admin)]);
  const { manager, start, errors, logged } = await elected({ namespace: a, namespaces: [a, b] });
  const runs = { a: [], b: [], indifferent: [] };
  manager
    .controller(Widget)
    .tracks(Thing, optional)
    .reconcile(({ metadata: { name } }, ctx) => {
      // A new leader's read waits until the cache has caught up, which a missing kind's must do too.
      ctx.list(Thing);
      runs[name].push(name === 'indifferent' || ctx.served(Thing));
    });
  for (const [name, namespace] of Object.entries({ a, b, indifferent: a })) {
    await admin.create(Widget, { metadata: { namespace, name } });
  }
  await start();
  const expected = [];
  for (const change of [() => {}, install, uninstall, install]) {
    await change();
    expected.push(change === install);
    await expect.poll(() => runs).toEqual({ a: expected, b: expected, indifferent: [true] });
    expect(manager.ready).toBe(true);
  }
  expect([errors, logged('error')]).toEqual([[], []]);
});

test('children of an optional kind and an optional primary are taken up once the CRD comes, under a plain Role', async () => {
  const { Thing, install } = optionalKind(plane, admin);
  const namespace = await freshNamespace(admin);
  const user = await userWho([namespace], Widget, []);
  const declare = async () => {
    const setup = await setUp({ namespace, user, preflight: true });
    const reconciled = [];
    setup.manager.controller(Thing, optional).reconcile((thing) => void reconciled.push(thing.metadata.name));
    setup.manager
      .controller(Widget)
      .owns(Thing, optional)
      .reconcile(async (_, ctx) => {
        if (ctx.served(Thing)) await ctx.apply(Thing, { metadata: { name: 'child' } });
        await ctx.prune(Thing);
      });
    return { ...setup, reconciled };
  };
  await expect((await declare()).run()).rejects.toThrow(PreflightError);

  await user.grant([{ apiGroups: [Thing.group], resources: ['things'], verbs: ['*'] }], { namespace });
  const { make, start, reconciled, errors } = await declare();
  await make(Widget, 'w');
  await start();
  await install();
  await expect.poll(() => reconciled).toContain('child');
  expect(errors).toEqual([]);
});

test('an outage makes the manager unready, and does not pass for the going of the CRD', async () => {
  const { Thing, install } = optionalKind(plane, admin);
  await install();
  const { manager, proxy, make, start } = await setUp({ maxStaleMs: 1 });
  const runs = [];
  manager
    .controller(Widget)
    .reads(Thing, optional)
    .reconcile((_, ctx) => void runs.push(ctx.served(Thing)));
  await make(Widget, 'w');
  await start();
  await expect.poll(() => runs).toEqual([true]);
  const outage = proxy.inject({ match: Thing.group, respond: { status: 503 } });
  proxy.reset();
  await expect.poll(() => outage.hits).toBeGreaterThan(2);
  expect(manager.ready).toBe(false);
  outage.remove();
  await expect.poll(() => manager.ready).toBe(true);
  expect(runs).toEqual([true]);
});

test('a write of unknown outcome to a missing kind holds up no read, and one that succeeds ends the wait for the poll', async () => {
  const { Thing, install } = optionalKind(plane, admin);
  // On a clock that stands still, nothing but the write can cause a relist.
  const { manager, proxy, make, start } = await setUp({ clock: new FakeClock() });
  const things = manager.cache.informer(Thing, optional);
  const inRun = onDemand(manager.controller(Widget).owns(things));
  const widget = await make(Widget, 'w');
  await start();
  const create = (ctx) => ctx.create(Thing, { metadata: { name: 'child' } });
  proxy.inject({
    match: ({ method, path }) => method === 'POST' && path.endsWith('/things'),
    dropResponse: true,
    times: 1,
  });
  await expect(inRun(widget, create)).rejects.toMatchObject({ sent: true });
  expect(await inRun(widget, (ctx) => ctx.list(Thing))).toEqual([]);

  // From here on, the poll never finds the kind.
  proxy.inject({ match: isDiscovery, respond: { status: 200, body: { groups: [] } } });
  await install();
  await inRun(widget, create);
  await expect.poll(() => things.freshness.served).toBe(true);
});

test("the manifests have the rights for an optional kind, and not its CRD, which is another operator's", async () => {
  const define = (kind, plural) =>
    defineResource({ group: 'example.com', version: 'v1', kind, plural, namespaced: true, spec: z.object({}) });
  const manager = new Manager(offlineClient());
  manager
    .controller(define('App', 'apps'))
    .owns(define('Monitor', 'monitors'), optional)
    .reconcile(() => {});
  const manifests = await manager.manifests({ name: 'op', namespace: 'ops', image: 'example.invalid/op:1' });
  const crds = manifests.filter(({ kind }) => kind === 'CustomResourceDefinition');
  expect(crds.map(({ metadata }) => metadata.name)).toEqual(['apps.example.com']);
  expect(manifests.flatMap(({ rules = [] }) => rules.flatMap(({ resources }) => resources))).toContain('monitors');
});

test('an optional primary that is no longer served loses no child and has no cleanup, and is taken up again', async () => {
  const { Thing, install, serve } = optionalKind(plane, admin);
  await install();
  const { manager, make, start, all, errors } = await setUp();
  const calls = [];
  manager
    .controller(Thing, { ...optional, labelSelector: '!ignored' })
    .owns(Secret)
    .finalizer('example.com/clean', () => void calls.push('clean'), { onLeave: 'cleanup' })
    .onGone(() => void calls.push('gone'))
    .reconcile(async (_, ctx) => {
      await ctx.apply(Secret, { metadata: { name: 'child' } }, { owner: 'label' });
      calls.push('run');
    });
  await make(Thing, 't');
  await start();
  await expect.poll(() => calls).toContain('run');
  const children = await all(Secret);
  await serve(false);
  await expect.poll(() => calls.at(-1)).toBe('gone');
  await expect.poll(() => errors[0]?.name).toBe('NotFoundError');
  await serve(true);
  await expect.poll(() => calls.at(-1)).toBe('run');
  expect([await all(Secret), calls.includes('clean')]).toEqual([children, false]);
});

test("the test kit leaves an optional kind's CRD for the test to install", async () => {
  const group = `${uniqueName()}.example.com`;
  const Monitor = defineResource({
    group,
    version: 'v1',
    kind: 'Monitor',
    plural: 'monitors',
    namespaced: true,
    spec: z.object({}),
  });
  const { manager, make } = await setUp();
  const answers = [];
  manager
    .controller(Widget)
    .reads(Monitor, optional)
    .reconcile((_, ctx) => void answers.push(ctx.served(Monitor)));
  await make(Widget, 'w');
  const running = await plane.run(manager);
  onTestFinished(() => running.stop());
  await expect.poll(() => answers).toEqual([false]);
  await plane.installCrd(Monitor);
  await expect.poll(() => answers).toEqual([false, true]);
});
