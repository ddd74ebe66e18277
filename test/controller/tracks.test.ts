// What a run reads of a tracked resource is what runs it again.
import { ConfigMap, labelsChanged, Namespace, Secret, TerminalError, UsageError } from 'kinform';
import { expect, test } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { admin, customKind, gate, isWatchOf, setUp } from './harness.ts';

const Widget = await customKind();
const NO_RETRY = { backoff: { baseMs: 3_600_000, maxMs: 3_600_000 } };
const labelled = (labels) => ({ metadata: { labels } });
const data = (value) => ({ data: { value } });

/**
 * Runs a Widget for each of `readers`, which is its reconciler. `ranFor(act)` gives the keys that a change ran: a marker
 * follows it down the same watch and the same queue, so any run for the change has begun before the marker's.
 */
async function scene(readers, { declare, options, ...rest } = {}) {
  const setup = await setUp(rest);
  const controller = setup.manager.controller(Widget, { ...NO_RETRY, ...options });
  const maps = declare ? declare(controller, setup) : void controller.tracks(ConfigMap);
  const runs = [];
  const marked = [];
  controller.reconcile(({ metadata: { name } }, ctx) => {
    if (name === 'marker') return void marked.push(ctx.get(maps ?? ConfigMap, 'marker').metadata.labels.at);
    runs.push(name);
    return readers[name](ctx, maps);
  });
  let marks = 0;
  const ranFor = async (act) => {
    runs.length = 0;
    await act();
    await setup.change(ConfigMap, 'marker', labelled({ at: `${++marks}` }));
    await expect.poll(() => marked.at(-1)).toBe(`${marks}`);
    return runs.toSorted();
  };
  await setup.make(ConfigMap, 'marker', labelled({ at: '0' }));
  for (const name of [...Object.keys(readers), 'marker']) await setup.make(Widget, name);
  const stop = await setup.start();
  await expect.poll(() => [new Set(runs).size, marked.at(-1)]).toEqual([Object.keys(readers).length, '0']);
  return {
    ...setup,
    controller,
    maps,
    runs,
    ranFor,
    stop,
    run: (name) => controller.trigger(`${setup.namespace}/${name}`),
  };
}

test('a name, present or absent, runs exactly the keys that read it', async () => {
  const reads = (name) => (ctx) => void ctx.get(ConfigMap, name);
  const { ranFor, make, change, remove, errors } = await scene({ a: reads('x'), b: reads('x'), c: reads('y') });
  expect(await ranFor(() => make(ConfigMap, 'x'))).toEqual(['a', 'b']);
  expect(await ranFor(() => change(ConfigMap, 'x', data('1')))).toEqual(['a', 'b']);
  expect(await ranFor(() => make(ConfigMap, 'z'))).toEqual([]);
  expect(await ranFor(() => make(ConfigMap, 'y'))).toEqual(['c']);
  expect(await ranFor(() => remove(ConfigMap, 'x'))).toEqual(['a', 'b']);
  expect(errors).toEqual([]);
});

test('a list runs a key for an object that enters it, changes in it or leaves it, by namespace and selector', async () => {
  const [namespace, other] = [await freshNamespace(admin), await freshNamespace(admin)];
  // One watch covers every namespace, so the label is one that no other test uses.
  const colour = namespace;
  const lists = (filter) => (ctx) => void ctx.list(ConfigMap, filter);
  const { ranFor, make, change, remove } = await scene(
    {
      here: lists({ namespace, selector: `${colour}=red` }),
      narrow: lists({ namespace, selector: { matchLabels: { [colour]: 'red', tier: 'front' } } }),
      anywhere: lists({ selector: `${colour} in (red,blue)` }),
      negative: lists({ selector: `${colour},!tier` }),
      there: lists({ namespace: other }),
    },
    { namespace, namespaces: undefined, options: { namespaces: [namespace] } },
  );
  expect(await ranFor(() => make(ConfigMap, 'x', labelled({ [colour]: 'red' })))).toEqual([
    'anywhere',
    'here',
    'negative',
  ]);
  expect(await ranFor(() => change(ConfigMap, 'x', labelled({ tier: 'front' })))).toEqual([
    'anywhere',
    'here',
    'narrow',
    'negative',
  ]);
  expect(await ranFor(() => change(ConfigMap, 'x', data('1')))).toEqual(['anywhere', 'here', 'narrow']);
  expect(await ranFor(() => change(ConfigMap, 'x', labelled({ [colour]: 'green' })))).toEqual([
    'anywhere',
    'here',
    'narrow',
  ]);
  expect(await ranFor(() => remove(ConfigMap, 'x'))).toEqual([]);
  const elsewhere = { metadata: { namespace: other, labels: { [colour]: 'red', tier: 'front' } } };
  expect(await ranFor(() => make(ConfigMap, 'x', elsewhere))).toEqual(['anywhere', 'there']);
});

test('a tracked informer may be read directly, by name and by index, also after an await', async () => {
  const declare = (controller, { manager }) => {
    const maps = manager.cache.informer(ConfigMap, { indexes: { value: (map) => map.data?.value.split(',') } });
    controller.tracks(maps);
    return maps;
  };
  const { ranFor, make, change, remove } = await scene(
    {
      red: (_, maps) => void maps.byIndex('value', 'red'),
      blue: (_, maps) => new Promise(setImmediate).then(() => void maps.byIndex('value', 'blue')),
      named: (ctx, maps) => void maps.get(ctx.key.replace('/named', '/y')),
    },
    { declare },
  );
  expect(await ranFor(() => make(ConfigMap, 'x', data('red,green')))).toEqual(['red']);
  expect(await ranFor(() => change(ConfigMap, 'x', data('blue')))).toEqual(['blue', 'red']);
  expect(await ranFor(() => change(ConfigMap, 'x', data('green')))).toEqual(['blue']);
  expect(await ranFor(() => remove(ConfigMap, 'x'))).toEqual([]);
  expect(await ranFor(() => make(ConfigMap, 'y'))).toEqual(['named']);
});

test("a key's triggers are those of its last run, and go with the key", async () => {
  let name = 'x';
  const declare = (controller) =>
    void controller.tracks(ConfigMap).onGone((_, ctx) => void gone.push(ctx.get(ConfigMap, 'y')));
  const gone = [];
  const { ranFor, make, change, remove, run } = await scene({ a: (ctx) => void ctx.get(ConfigMap, name) }, { declare });
  name = 'y';
  expect(await ranFor(() => run('a'))).toEqual(['a']);
  expect(await ranFor(() => make(ConfigMap, 'x'))).toEqual([]);
  expect(await ranFor(() => make(ConfigMap, 'y'))).toEqual(['a']);
  await remove(Widget, 'a');
  await expect.poll(() => gone).toHaveLength(1);
  await ranFor(() => change(ConfigMap, 'y', data('1')));
  expect(gone).toHaveLength(1);
});

test.each([
  ['an error', Error],
  ['a terminal error', TerminalError],
])('a run that fails with %s keeps its triggers, and those of the last success', async (_, Failure) => {
  let failAfter = '';
  const { ranFor, make, change, run } = await scene({
    a(ctx) {
      ctx.get(ConfigMap, failAfter || 'x');
      if (failAfter) throw new Failure('no');
    },
  });
  failAfter = 'y';
  await ranFor(() => run('a'));
  expect(await ranFor(() => make(ConfigMap, 'x'))).toEqual(['a']);
  failAfter = 'z';
  expect(await ranFor(() => make(ConfigMap, 'y'))).toEqual(['a']);
  expect(await ranFor(() => change(ConfigMap, 'y', data('1')))).toEqual([]);
  failAfter = '';
  expect(await ranFor(() => make(ConfigMap, 'z'))).toEqual(['a']);
  expect(await ranFor(() => change(ConfigMap, 'z', data('1')))).toEqual([]);
});

const reads = (ctx) => void ctx.get(ConfigMap, 'x');
const nothing = () => {};
const fails = () => {
  throw new TerminalError('no');
};

test.each([
  ['after its first read runs the key again', nothing, reads, nothing, 2],
  ['after a read that the last run made too runs the key again', reads, reads, nothing, 2],
  ['between two reads runs the key again', nothing, reads, reads, 2],
  ['before the read does not', reads, nothing, reads, 1],
  ['to what is no longer read does not', reads, nothing, nothing, 1],
  ['to what the last run read runs the key again if this run fails first', reads, nothing, fails, 2],
  ['before the read does not, even if the run fails', reads, nothing, (ctx) => fails(reads(ctx)), 1],
])('a change during a run %s', async (_, earlier, before, after, count) => {
  const [entered, changed] = [gate(), gate()];
  const steps = [
    earlier,
    async (ctx) => {
      before(ctx);
      entered.open();
      await changed;
      after(ctx);
    },
  ];
  const { ranFor, make, run, runs } = await scene(
    { a: (ctx) => steps.shift()?.(ctx) },
    { options: { concurrency: 2 } },
  );
  run('a');
  await entered;
  await ranFor(() => make(ConfigMap, 'x'));
  // The run that is under way is not among those that `runs` counts from here on.
  await ranFor(() => changed.open());
  const later = runs.length + (await ranFor(nothing)).length;
  expect(1 + later).toBe(count);
});

test('a change that a read has seen does not run the key again, though the change had yet to be matched to its readers', async () => {
  const [entered, seen] = [gate(), gate()];
  let onAdd = nothing;
  const declare = (controller, { manager }) => {
    // Both informers share a watch, and the first one's handlers are called before the second hears of a change.
    manager.cache.informer(ConfigMap).subscribe({ onAdd: () => onAdd() });
    controller.tracks(ConfigMap);
  };
  const steps = [
    nothing,
    (ctx) => {
      onAdd = () => seen.open(ctx.get(ConfigMap, 'x'));
      entered.open();
      return seen;
    },
  ];
  const { ranFor, make, run } = await scene({ a: (ctx) => steps.shift()?.(ctx) }, { declare });
  run('a');
  await entered;
  expect(await ranFor(() => make(ConfigMap, 'x'))).toEqual([]);
  expect(await seen).toBeDefined();
});

test('a read after the end of its run is no trigger', async () => {
  const ended = [];
  const { ranFor, make } = await scene({ a: (ctx) => void ended.push(ctx) });
  await ranFor(nothing);
  reads(ended[0]);
  expect(await ranFor(() => make(ConfigMap, 'x'))).toEqual([]);
});

test('a list is tracked until its last reader drops it or is filtered out, and a cache until the loop stops', async () => {
  const judged = [];
  const when = (_, { metadata }) => metadata.name === 'marker' || judged.push(metadata.name) > 0;
  const declare = (controller, { manager }) => {
    const maps = manager.cache.informer(ConfigMap);
    controller.tracks(maps, { when }).onGone((_, ctx) => lists(ctx));
    return maps;
  };
  const lists = (ctx) => void ctx.list(ConfigMap, { selector: 'app=web' });
  const readers = { a: lists, b: lists };
  const options = { filter: ({ spec }) => !spec?.ignored };
  const { ranFor, make, change, run, controller, namespace, maps, stop } = await scene(readers, { declare, options });
  readers.a = nothing;
  await ranFor(() => run('a'));
  expect(await ranFor(() => make(ConfigMap, 'x', labelled({ app: 'web' })))).toEqual(['b']);
  await change(Widget, 'b', { spec: { ignored: true } });
  await expect.poll(() => controller.inspect({ namespace, name: 'b' }).tracks).toEqual([]);
  expect([await ranFor(() => change(ConfigMap, 'x', data('1'))), judged]).toEqual([[], []]);
  await stop();
  expect(maps.readObservers.size).toBe(0);
});

test('other content under the same version, as after an etcd restore, runs the key', async () => {
  const { ranFor, make, manager, proxy, namespace } = await scene({ a: reads });
  const maps = manager.cache.informers.find(({ resource }) => resource === ConfigMap);
  await ranFor(() => make(ConfigMap, 'x', data('1')));
  const { items, resourceVersion } = await admin.list(ConfigMap, { namespace });
  const restored = items.map((map) => (map.metadata.name === 'x' ? { ...map, ...data('2') } : map));
  proxy.inject({
    match: ({ watch, path }) => !watch && path.endsWith('/configmaps'),
    respond: { status: 200, body: { kind: 'ConfigMapList', metadata: { resourceVersion }, items: restored } },
  });
  expect(await ranFor(() => maps.relist())).toEqual(['a']);
});

test('`when` narrows the updates of an object that stays in the answer, and a throw lets one through', async () => {
  const when = (_, after) => JSON.parse(after.data?.value ?? 'false') || after.metadata.name === 'marker';
  const { ranFor, make, change, remove, errors } = await scene(
    {
      named: reads,
      listed: (ctx) => void ctx.list(ConfigMap, { selector: 'app=web' }),
    },
    { declare: (controller) => void controller.tracks(ConfigMap, { when }) },
  );
  expect(await ranFor(() => make(ConfigMap, 'x'))).toEqual(['named']);
  expect(await ranFor(() => change(ConfigMap, 'x', labelled({ app: 'web' })))).toEqual(['listed']);
  expect(await ranFor(() => change(ConfigMap, 'x', data('false')))).toEqual([]);
  expect(await ranFor(() => change(ConfigMap, 'x', data('true')))).toEqual(['listed', 'named']);
  expect(await ranFor(() => change(ConfigMap, 'x', data('{')))).toEqual(['listed', 'named']);
  expect(errors.map(({ message }) => message)).toEqual([
    expect.stringMatching(/the predicate of .* on ConfigMap .*\/x/),
  ]);
  expect(await ranFor(() => remove(ConfigMap, 'x'))).toEqual(['listed', 'named']);
});

test('a relist that finds nothing new, and a change to what is only read, run nothing', async () => {
  const declare = (controller, { manager }) => {
    const maps = manager.cache.informer(ConfigMap);
    controller.tracks(maps).reads(Secret);
    return maps;
  };
  const { ranFor, make, manager, maps } = await scene(
    { a: (ctx, maps) => void [ctx.get(Secret, 'x'), ctx.get(maps, 'x')] },
    { declare },
  );
  await ranFor(() => make(ConfigMap, 'x'));
  expect(await ranFor(() => maps.relist())).toEqual([]);
  const secret = await make(Secret, 'x');
  const secrets = manager.cache.informers.find(({ resource }) => resource === Secret);
  expect(await ranFor(() => secrets.waitFor(secret, Boolean))).toEqual([]);
});

test("another key's write runs a reader at once, and not again when the watch brings it", async () => {
  let write = false;
  const declare = (controller, { proxy }) => {
    proxy.inject({ match: isWatchOf('configmaps'), lagMs: 300 });
    controller.tracks(ConfigMap);
  };
  const { ranFor, run } = await scene(
    { reader: reads, writer: (ctx) => write && ctx.apply(ConfigMap, { metadata: { name: 'x' } }, { owner: false }) },
    { declare },
  );
  write = true;
  const ran = await ranFor(() => run('writer'));
  expect([...ran, ...(await ranFor(nothing))]).toEqual(['reader', 'writer']);
});

test('a key that writes what it tracks on every run is found to be a hot loop', async () => {
  let count = 0;
  const { errors } = await scene({
    async a(ctx) {
      reads(ctx);
      await ctx.apply(ConfigMap, { metadata: { name: 'x' }, ...data(`${count++}`) }, { owner: false });
    },
  });
  await expect.poll(() => errors[0]?.name).toBe('HotLoopError');
});

test('a second cache of the resource that lags does not hide what the tracked one shows', async () => {
  const { manager, proxy, make, change, remove, start } = await setUp();
  proxy.inject({
    match: (request) => isWatchOf('configmaps')(request) && request.query.labelSelector,
    lagMs: 3_600_000,
  });
  const seen = [];
  manager
    .controller(Widget)
    .reads(ConfigMap, { labelSelector: 'app' })
    .tracks(ConfigMap)
    .reconcile(
      (_, ctx) =>
        void seen.push(
          [ctx.get(ConfigMap, 'x'), ...ctx.list(ConfigMap, { selector: 'app' })].map((map) => map?.data.value),
        ),
    );
  await make(ConfigMap, 'x', { ...labelled({ app: 'web' }), ...data('1') });
  await make(Widget, 'a');
  await start();
  await expect.poll(() => seen.at(-1)).toEqual(['1', '1']);
  await change(ConfigMap, 'x', data('2'));
  await expect.poll(() => seen.at(-1)).toEqual(['2', '2']);
  await remove(ConfigMap, 'x');
  await expect.poll(() => seen.at(-1)).toEqual([undefined]);
});

test('a second cache that lags does not hide an object that has entered the selector of the tracked one', async () => {
  const { manager, proxy, make, change, start } = await setUp();
  proxy.inject({
    match: (request) => isWatchOf('configmaps')(request) && !request.query.labelSelector,
    lagMs: 3_600_000,
  });
  const seen = [];
  manager
    .controller(Widget)
    .reads(ConfigMap)
    .tracks(ConfigMap, { labelSelector: 'app' })
    .reconcile((_, ctx) => void seen.push(ctx.get(ConfigMap, 'x').data.value));
  await make(ConfigMap, 'x', data('1'));
  await make(Widget, 'a');
  await start();
  await expect.poll(() => seen).toEqual(['1']);
  await change(ConfigMap, 'x', { ...labelled({ app: 'web' }), ...data('2') });
  await expect.poll(() => seen).toEqual(['1', '2']);
});

test('a namespace that joins or leaves the cache changes a list, and a cluster-scoped kind is tracked too', async () => {
  const { manager, make, start, namespace } = await setUp();
  const other = await freshNamespace(admin);
  const seen = [];
  manager
    .controller(Widget)
    .tracks(Secret)
    .tracks(Namespace, { when: labelsChanged })
    .reconcile(
      (_, ctx) => void seen.push([ctx.list(Secret).length, ctx.list(Namespace, { namespace, selector: other }).length]),
    );
  await make(Secret, 'x', { metadata: { namespace: other } });
  await make(Widget, 'a');
  await start();
  await expect.poll(() => seen.at(-1)).toEqual([0, 0]);
  await manager.cache.setNamespaces([namespace, other]);
  await expect.poll(() => seen.at(-1)).toEqual([1, 0]);
  await manager.cache.setNamespaces([namespace]);
  await expect.poll(() => seen.at(-1)).toEqual([0, 0]);
  await admin.patch(Namespace, other, labelled({ [other]: '' }));
  await expect.poll(() => seen.at(-1)).toEqual([0, 1]);
});

test('a controller that tracks its own informer keeps its `when`, and an informer is tracked once', async () => {
  const { manager, make, change, start } = await setUp();
  const widgets = manager.cache.informer(Widget);
  const runs = [];
  const controller = manager
    .controller(widgets, { when: labelsChanged })
    .tracks(widgets)
    .reconcile(({ metadata }) => void runs.push(metadata.name));
  expect(() => controller.tracks(widgets)).toThrow(UsageError);
  await make(Widget, 'a');
  await start();
  await expect.poll(() => runs).toEqual(['a']);
  await change(Widget, 'a', { spec: { n: 1 } });
  await make(Widget, 'b');
  await expect.poll(() => runs).toEqual(['a', 'b']);
});

test('a selector that is too long to track fails its read, and the controller goes on', async () => {
  // It is exactly at the limit, and its canonical form has one more space.
  const values = Array.from({ length: 32_000 }, (_, n) => `${n}`.padStart(63, '0'));
  let selector = `a in(${values.join()})`;
  for (let n = 0; 2 ** 21 - selector.length > 60; n++) selector += `,k${n}`;
  selector += ','.padEnd(2 ** 21 - selector.length, 'z');
  const { ranFor, run, errors } = await scene({ long: (ctx) => void ctx.list(ConfigMap, { selector }) });
  await expect.poll(() => errors).toMatchObject([{ name: 'LimitError' }]);
  selector = 'a=1';
  expect(await ranFor(() => run('long'))).toEqual(['long']);
});
