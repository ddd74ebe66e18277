// Which objects are a controller's, and what becomes of those that stop being so.
import { ConfigMap, Event, Secret, UsageError } from 'kinform';
import { expect, test } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { admin, customKind, setUp, userWho } from './harness.ts';

const Widget = await customKind();
const FINALIZER = 'example.com/clean';
const inScope = { metadata: { labels: { ours: 'yes' } } };
const outOfScope = { metadata: { labels: { ours: 'no' } } };
const SCOPES = [
  ['selector', { labelSelector: 'ours=yes' }],
  ['filter', { filter: ({ metadata }) => metadata.labels?.ours === 'yes' }],
];

async function operator(scope, finalizerOptions, options, cleanup = () => {}) {
  const setup = await setUp(options);
  const calls = [];
  setup.manager
    .controller(Widget, scope)
    .finalizer(FINALIZER, ({ metadata }, ctx) => calls.push(`clean ${metadata.name}`) && cleanup(ctx), finalizerOptions)
    .reconcile(({ metadata }) => void calls.push(`run ${metadata.name}`));
  const finalizers = async () =>
    Object.fromEntries((await setup.all(Widget)).map(({ metadata }) => [metadata.name, metadata.finalizers ?? []]));
  return { ...setup, calls, finalizers, cleaned: () => calls.filter((call) => call.startsWith('clean')).sort() };
}

test('a filter keeps other objects from reconciles and finalizers, whatever triggers them', async () => {
  const { manager, make, change, start, read, namespace, errors } = await setUp();
  const calls = [];
  const controller = manager
    .controller(Secret, { filter: ({ metadata }) => metadata.labels?.ours === 'yes', when: () => false })
    .finalizer(FINALIZER, () => {}, { onLeave: 'cleanup' })
    .onGone(({ name, last }) => void calls.push(`gone ${name} ${last?.metadata.labels.ours}`))
    .reconcile(({ metadata }) => void calls.push(`run ${metadata.name}`));
  await make(Secret, 'other');
  await make(Secret, 'ours', inScope);
  await start();
  await expect.poll(() => calls).toEqual(['run ours']);
  controller.trigger(`${namespace}/other`);
  await expect.poll(() => calls.at(-1)).toBe('gone other undefined');
  expect((await read(Secret, 'other')).metadata.finalizers).toBeUndefined();
  await change(Secret, 'other', inScope);
  await expect.poll(() => calls.at(-1)).toBe('run other');
  await change(Secret, 'ours', outOfScope);
  await expect.poll(() => calls.at(-1)).toBe('gone ours yes');
  expect([(await read(Secret, 'ours')).metadata.finalizers, errors]).toEqual([undefined, []]);
});

test('a filter that throws cleans nothing up, and is reported with the object', async () => {
  const filter = ({ metadata }) => metadata.labels.ours === 'yes';
  const { make, change, start, errors, cleaned, finalizers } = await operator({ filter }, { onLeave: 'cleanup' });
  await make(Widget, 'w', inScope);
  await start();
  await expect.poll(finalizers).toEqual({ w: [FINALIZER] });
  await change(Widget, 'w', { metadata: { labels: null } });
  await expect.poll(() => errors.length).toBeGreaterThan(2);
  expect(errors[0].message).toMatch(/the filter of the controller "widget" failed on Widget .*\/w: /);
  expect([cleaned(), await finalizers()]).toEqual([[], { w: [FINALIZER] }]);
});

test.each(SCOPES)('an object that leaves the %s with our finalizer is reported, with an Event', async (_, scope) => {
  const { make, change, remove, start, errors, all, cleaned, finalizers } = await operator(scope);
  await make(Widget, 'earlier', { metadata: { finalizers: [FINALIZER] } });
  await remove(Widget, 'earlier');
  for (const name of ['leaves', 'deleted']) await make(Widget, name, inScope);
  await start();
  await expect.poll(finalizers).toEqual({ earlier: [FINALIZER], leaves: [FINALIZER], deleted: [FINALIZER] });
  await remove(Widget, 'deleted');
  await expect.poll(finalizers).not.toHaveProperty('deleted');
  await change(Widget, 'leaves', outOfScope);
  const events = async () =>
    (await all(Event)).map(({ type, reason, involvedObject }) => `${type} ${reason} ${involvedObject.name}`);
  await expect.poll(events).toEqual(['Warning FinalizerStranded earlier', 'Warning FinalizerStranded leaves']);
  expect(errors.map(({ message }) => message)).toEqual(
    Array(2).fill(expect.stringContaining(`finalizer ${FINALIZER}`)),
  );
  expect([cleaned(), await finalizers()]).toEqual([['clean deleted'], { earlier: [FINALIZER], leaves: [FINALIZER] }]);
});

test.each(SCOPES)(
  "with onLeave: 'cleanup', what leaves the %s is released, even while no replica ran",
  async (_, scope) => {
    const namespace = await freshNamespace(admin);
    const options = { namespace, user: await userWho([namespace], Widget, []) };
    const first = await operator(scope, { onLeave: 'cleanup' }, options);
    const { make, change, remove, finalizers } = first;
    const names = ['now', 'while-down', 'deleted-while-down', 'stays'];
    for (const name of names) await make(Widget, name, inScope);
    await make(Widget, 'theirs', { metadata: { finalizers: ['example.com/theirs'] } });
    const stop = await first.start();
    await expect.poll(finalizers).toMatchObject(Object.fromEntries(names.map((name) => [name, [FINALIZER]])));
    await change(Widget, 'now', outOfScope);
    await expect.poll(finalizers).toMatchObject({ now: [] });
    await stop();
    for (const name of ['while-down', 'deleted-while-down']) await change(Widget, name, outOfScope);
    await remove(Widget, 'deleted-while-down');

    const second = await operator(scope, { onLeave: 'cleanup' }, options, ({ failures }) => {
      if (failures === 0) throw new Error('once');
    });
    await second.start();
    await expect
      .poll(finalizers)
      .toEqual({ now: [], 'while-down': [], stays: [FINALIZER], theirs: ['example.com/theirs'] });
    expect([first.cleaned(), first.errors]).toEqual([['clean now'], []]);
    expect(second.cleaned()).toEqual(
      ['deleted-while-down', 'while-down'].flatMap((name) => Array(2).fill(`clean ${name}`)),
    );
  },
);

test.each(SCOPES)(
  'an object that is back in the %s is not cleaned up, though the cache has yet to show it',
  async (_, scope) => {
    const { make, change, start, proxy, calls, cleaned, silenceWatches } = await operator(scope, {
      onLeave: 'cleanup',
    });
    await make(Widget, 'w', { metadata: { ...outOfScope.metadata, finalizers: [FINALIZER] } });
    silenceWatches('widgets');
    const read = proxy.inject({ match: ({ path }) => path.endsWith('/widgets/w'), respond: { status: 503 } });
    await start();
    await expect.poll(() => read.hits).toBeGreaterThan(0);
    await change(Widget, 'w', inScope);
    read.remove();
    await expect.poll(() => calls).not.toEqual([]);
    expect(cleaned()).toEqual([]);
  },
);

test('a transform that drops finalizers and owner references does not keep them from working', async () => {
  const { manager, make, remove, start, all } = await setUp();
  const transform = ({ metadata: { name, namespace, uid, resourceVersion } }) => ({
    metadata: { name, namespace, uid, resourceVersion },
  });
  const [widgets, maps] = [Widget, ConfigMap].map((kind) => manager.cache.informer(kind, { transform }));
  const cleaned = [];
  manager
    .controller(widgets)
    .owns(maps)
    .finalizer(FINALIZER, ({ metadata }) => void cleaned.push(metadata.name))
    .reconcile(async (_, ctx) => {
      if (ctx.owned(maps).length === 0) await ctx.create(ConfigMap, { metadata: { name: 'c' } });
    });
  await make(Widget, 'w');
  await start();
  await expect.poll(all).toHaveLength(1);
  await remove(ConfigMap, 'c');
  await expect.poll(all).toHaveLength(1);
  await remove(Widget, 'w');
  await expect.poll(() => all(Widget)).toEqual([]);
  expect(cleaned).toEqual(['w']);
});

test('a mapper or a predicate that throws on the old state does not hide the new one', async () => {
  const sources = [];
  const { manager, make, change, start, namespace } = await setUp({
    onError: (error, source) => sources.push([error.message, source]),
  });
  const seen = [];
  manager
    .controller(Widget)
    .watches(Secret, (secret) => secret.metadata.labels.for, { when: (before) => before.metadata.labels.for })
    .reconcile((_, { reasons }) => void seen.push(reasons[0].type));
  await make(Widget, 'w');
  await make(Secret, 's');
  await start();
  await expect.poll(() => seen).toEqual(['initial']);
  await change(Secret, 's', { metadata: { labels: { for: 'w' } } });
  await expect.poll(() => seen).toEqual(['initial', 'updated']);
  const failure = (what) => [
    expect.stringContaining(`the ${what} of the controller "widget" failed on Secret ${namespace}/s`),
    { controller: 'widget' },
  ];
  expect(sources).toEqual(['mapping function', 'predicate', 'mapping function'].map(failure));
});

test('a bad filter or onLeave is refused', async () => {
  const { manager } = await setUp();
  expect(() => manager.controller(Widget, { filter: 'ours' })).toThrow(UsageError);
  expect(() => manager.controller(Widget).finalizer(FINALIZER, () => {}, { onLeave: 'clean' })).toThrow('"cleanup"');
});
