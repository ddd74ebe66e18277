// An apply never takes over an object that is not the reconciled object's, whatever the caches hold.
import { ConfigMap, ConflictError, NotOwnedError, Secret } from 'kinform';
import { expect, onTestFinished, test, vi } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { admin, customKind, onDemand, setUp, userWho } from './harness.ts';

const Widget = await customKind();
const child = (name, value = 'ours', more = {}) => ({
  metadata: { name, labels: { by: 'us' }, ...more },
  stringData: { value },
});

test.each([
  ['a selector hides it', ['list', 'watch'], (c) => c.owns(Secret, { labelSelector: 'by=us' })],
  ['the watch has not brought it', ['list', 'watch'], (c) => c.owns(Secret)],
  ['the cache is cut down', ['list', 'watch'], (c, m) => c.reads(m.cache.informer(Secret, { select: [] }))],
  ['its kind has no cache', ['get'], (c) => c],
  ['its kind has no cache and may not be read', [], (c) => c],
])("another's Secret is left alone when %s, and our own is still written", async (_, readVerbs, declare) => {
  const namespace = await freshNamespace(admin);
  const rules = [{ apiGroups: [''], resources: ['secrets'], verbs: ['create', 'patch', ...readVerbs] }];
  const setup = await setUp({ namespace, user: await userWho([namespace], Widget, rules) });
  const run = onDemand(declare(setup.manager.controller(Widget), setup.manager));
  const widget = await setup.make(Widget, 'w');
  setup.silenceWatches('secrets');
  await setup.start();
  const theirs = await setup.make(Secret, 'theirs', { stringData: { value: 'theirs' } });
  for (const options of [{}, { force: false }]) {
    await expect(run(widget, (ctx) => ctx.apply(Secret, child('theirs'), options))).rejects.toThrow(NotOwnedError);
  }
  expect(await setup.read(Secret, 'theirs')).toEqual(theirs);

  for (const value of ['1', '2', '2']) {
    const applied = await run(widget, (ctx) => ctx.apply(Secret, child('ours', value)));
    expect(atob(applied.data.value)).toBe(value);
  }
  expect(setup.writes('/ours').filter(({ query }) => !query.dryRun)).toHaveLength(2);
  const adopted = await run(widget, (ctx) => ctx.apply(Secret, child('theirs'), { adopt: true }));
  expect(adopted.metadata.ownerReferences).toMatchObject([{ uid: widget.metadata.uid }]);
});

test.each([
  ['released', ({ change }) => change(Secret, 's', { metadata: { ownerReferences: null } })],
  ['replaced', ({ remove, make }) => remove(Secret, 's').then(() => make(Secret, 's'))],
])('a child that has been %s is not taken back, though the cache still shows it as ours', async (_, lose) => {
  const setup = await setUp();
  const run = onDemand(setup.manager.controller(Widget).owns(Secret));
  const widget = await setup.make(Widget, 'w');
  setup.silenceWatches('secrets');
  await setup.start();
  await run(widget, (ctx) => ctx.apply(Secret, child('s', '1')));
  const theirs = await lose(setup);
  await expect(run(widget, (ctx) => ctx.apply(Secret, child('s', '2')))).rejects.toThrow(NotOwnedError);
  expect(await setup.read(Secret, 's')).toEqual(theirs);
});

test('of several owners that apply one name at once, exactly one gets it', async () => {
  const { manager, make, start, read } = await setUp();
  const run = onDemand(manager.controller(Widget, { concurrency: 4 }).owns(Secret));
  const widgets = await Promise.all(['a', 'b', 'c', 'd'].map((name) => make(Widget, name)));
  await start();
  const applying = widgets.map((widget) => run(widget, (ctx) => ctx.apply(Secret, child('s', widget.metadata.name))));
  const outcomes = await Promise.allSettled(applying);
  expect(outcomes.map(({ reason }) => reason?.name ?? 'won').sort()).toEqual([
    ...Array(3).fill('NotOwnedError'),
    'won',
  ]);
  const { metadata, data } = await read(Secret, 's');
  expect(metadata.ownerReferences).toMatchObject([{ name: atob(data.value) }]);
});

test("a child that others have changed is still written, and the caller's own preconditions are kept", async () => {
  const { manager, make, start, change, silenceWatches, writes } = await setUp();
  const run = onDemand(manager.controller(Widget).owns(ConfigMap));
  const widget = await make(Widget, 'w');
  silenceWatches('configmaps');
  await start();
  const apply = (n, metadata, options) =>
    run(widget, (ctx) => ctx.apply(ConfigMap, { metadata: { name: 'c', ...metadata }, data: { n } }, options));
  const { resourceVersion } = (await apply('1')).metadata;
  await change(ConfigMap, 'c', { data: { theirs: '' } });
  expect((await apply('2')).data).toEqual({ n: '2', theirs: '' });
  const before = writes().length;
  await expect(apply('2', { resourceVersion })).rejects.toThrow(ConflictError);
  expect(writes()).toHaveLength(before + 1);
  await expect(apply('2', { uid: 'another' })).rejects.toThrow(/uid/i);
  await change(ConfigMap, 'c', { data: { n: 'theirs' } });
  await expect(apply('3', {}, { force: false })).rejects.toThrow('conflict with');
});

test('a child that others change before every attempt is still written', async () => {
  const { manager, make, start, change, kube } = await setUp();
  const run = onDemand(manager.controller(Widget).owns(ConfigMap));
  const widget = await make(Widget, 'w');
  await start();
  const apply = (n) => run(widget, (ctx) => ctx.apply(ConfigMap, { metadata: { name: 'c' }, data: { n } }));
  await apply('1');
  const { prototype } = kube.constructor;
  const send = prototype.apply;
  const spy = vi.spyOn(prototype, 'apply').mockImplementation(async function (...args) {
    await change(ConfigMap, 'c', { data: { busy: `${spy.mock.calls.length}` } });
    return send.apply(this, args);
  });
  onTestFinished(() => spy.mockRestore());
  expect((await apply('2')).data).toEqual({ n: '2', busy: '4' });
});

test("an apply that its failed run left behind does not overwrite the next run's", async () => {
  const { manager, proxy, make, start, read } = await setUp();
  const applying = [];
  manager.controller(Widget, { backoff: { baseMs: 0, maxMs: 0 } }).reconcile((_, { apply, failures }) => {
    applying.push(apply(ConfigMap, { metadata: { name: 'c' }, data: { n: `${failures}` } }));
    if (failures === 0) throw new Error('once');
  });
  proxy.inject({ match: '/configmaps/c', delayMs: 300, times: 1 });
  await make(Widget, 'w');
  await start();
  await expect.poll(() => applying).toHaveLength(2);
  await Promise.all(applying);
  expect((await read(ConfigMap, 'c')).data).toEqual({ n: '1' });
});
