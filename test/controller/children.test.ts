// Tracking, pruning and ownership together, and at the edges of a controller's scope.
import { ConfigMap, keyOf, NotOwnedError, Secret, TerminalError, UsageError } from 'kinform';
import { expect, test } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { admin, customKind, onDemand, setUp, userWho } from './harness.ts';

const Widget = await customKind();

test.each([true, 'label'])(
  "tracking a kind does not let a controller prune another's children, with owner %s",
  async (owner) => {
    const [home, away] = [await freshNamespace(admin), await freshNamespace(admin)];
    const { manager, make, start, all } = await setUp({ namespace: home, namespaces: [home, away] });
    const [one, two] = ['one', 'two'].map((name) =>
      onDemand(
        manager
          .controller(Widget, { name })
          .owns(Secret, { namespaces: [home], labelSelector: `by=${name}` })
          .tracks(Secret),
      ),
    );
    const widget = await make(Widget, 'w');
    await start();
    const apply = (ctx, name, by) => ctx.apply(Secret, { metadata: { name, labels: { by } } }, { owner });
    await two(widget, (ctx) => apply(ctx, 'two', 'two'));
    await one(widget, (ctx) => apply(ctx, 'one', 'one'));
    // Where `owns` does not watch, the tracked cache holds the children.
    await one(widget, (ctx) => ctx.apply(Secret, { metadata: { namespace: away, name: 'far' } }, { owner: 'label' }));
    expect(await one(widget, (ctx) => ctx.owned(Secret).map(keyOf))).toEqual([`${home}/one`, `${away}/far`]);
    await one(widget, (ctx) => ctx.prune(Secret));
    expect((await all(Secret)).map(keyOf)).toEqual([`${home}/two`]);
  },
);

test('a child outside the selector of `owns` gets a warning, or is refused if it is owned by label', async () => {
  const { manager, make, start, logged } = await setUp();
  const inRun = onDemand(manager.controller(Widget).owns(Secret, { labelSelector: 'mine' }).tracks(Secret));
  const widget = await make(Widget, 'w');
  await start();
  const apply = (metadata, options) => inRun(widget, (ctx) => ctx.apply(Secret, { metadata }, options));
  await apply({ name: 'a', labels: { mine: '' } });
  expect(logged('warn')).toEqual([]);
  await apply({ name: 'b' });
  expect(logged('warn')).toMatchObject([{ message: expect.stringMatching(/not run its owner; .* leave it out/) }]);
  await expect(apply({ name: 'c' }, { owner: 'label' })).rejects.toThrow('leave it out');
});

test("an apply that the guard refuses is among the run's writes, and a missing name is a clear error", async () => {
  const { manager, make, start, namespace } = await setUp();
  const controller = manager.controller(Widget).owns(ConfigMap);
  const inRun = onDemand(controller);
  const [widget] = [await make(Widget, 'w'), await make(ConfigMap, 'taken')];
  await start();
  await expect(inRun(widget, (ctx) => ctx.get(ConfigMap, undefined))).rejects.toThrow(UsageError);
  await expect(inRun(widget, (ctx) => ctx.apply(ConfigMap, { metadata: { name: 'taken' } }))).rejects.toThrow(
    NotOwnedError,
  );
  expect(controller.inspect(widget).runs[0].writes).toEqual([`apply ConfigMap ${namespace}/taken: NotOwnedError`]);
});

/** A manager whose Widgets, in `home`, each have a Secret of their name in `away`. */
async function labelOwner({ options, reconcile = () => {}, isWatchShared = false } = {}) {
  const [home, away] = [await freshNamespace(admin), await freshNamespace(admin)];
  const setup = await setUp({ namespace: home, namespaces: [home, away] });
  const other = isWatchShared ? setup.manager.cache.informer(Widget, { namespaces: [home] }) : undefined;
  const controller = setup.manager
    .controller(Widget, options)
    .owns(Secret)
    .reconcile(async (widget, ctx) => {
      reconcile(widget);
      await ctx.apply(Secret, { metadata: { namespace: away, name: widget.metadata.name } }, { owner: 'label' });
    });
  const children = async () =>
    (await admin.list(Secret, { namespace: away })).items.map(({ metadata }) => metadata.name);
  const widget = await setup.make(Widget, 'w');
  const stop = await setup.start();
  await expect.poll(children).toEqual(['w']);
  return { ...setup, home, away, controller, children, widget, stop, other };
}

test('children go with an owner that was deleted outside the filter', async () => {
  const { controller, widget, change, remove, children } = await labelOwner({
    options: { filter: ({ spec }) => !spec },
  });
  await change(Widget, 'w', { spec: { off: true } });
  await expect.poll(() => controller.inspect(widget)).toMatchObject({ object: 'filtered', state: 'idle' });
  await remove(Widget, 'w');
  await expect.poll(children).toEqual([]);
});

test.each([
  ['a new watch', false],
  ["another informer's watch", true],
])(
  'children go with an owner that was deleted in an unwatched namespace, once %s covers it',
  async (_, isWatchShared) => {
    const { manager, controller, widget, home, away, remove, children, other } = await labelOwner({ isWatchShared });
    await manager.cache.setNamespaces([away]);
    await expect.poll(() => controller.inspect(widget)).toMatchObject({ object: 'unwatched', state: 'idle' });
    await remove(Widget, 'w');
    await other?.waitFor(widget, (object) => !object);
    expect(await children()).toEqual(['w']);
    await manager.cache.setNamespaces([home, away]);
    await expect.poll(children).toEqual([]);
  },
);

test("a predecessor's child that will not go is tried again, though the successor's run fails for good", async () => {
  const reconcile = ({ spec }) => {
    if (spec) throw new TerminalError('no');
  };
  const { proxy, make, remove, children, errors } = await labelOwner({ reconcile });
  const fault = proxy.inject({ match: ({ method }) => method === 'DELETE', respond: { status: 403 } });
  await remove(Widget, 'w');
  await make(Widget, 'w', { spec: { bad: true } });
  await expect.poll(() => errors.map(({ name }) => name).join()).toContain('TerminalError,ForbiddenError');
  fault.remove();
  await expect.poll(children).toEqual([]);
});

test("a controller that only reads a kind is not run by another's children, and does not fail on their orphans", async () => {
  const { home, away, stop, remove, children, widget } = await labelOwner();
  await stop();
  const user = await userWho([home, away], Widget, [
    { apiGroups: [''], resources: ['secrets'], verbs: ['list', 'watch'] },
  ]);
  const { manager, start, errors, logged } = await setUp({ user, namespace: home, namespaces: [home, away] });
  const reasons = [];
  const controller = manager
    .controller(Widget)
    .tracks(Secret)
    .reconcile((_, ctx) => {
      ctx.get(Secret, { namespace: away, name: 'marker' });
      reasons.push(...ctx.reasons.map(({ key }) => key));
    });
  await start();
  await expect.poll(() => controller.inspect(widget).tracks).toHaveLength(1);
  await admin.patch(Secret, { namespace: away, name: 'w' }, { stringData: { a: 'b' } });
  await admin.create(Secret, { metadata: { namespace: away, name: 'marker' } });
  await expect.poll(() => reasons).toEqual([`${home}/w`, `${away}/marker`]);
  await remove(Widget, 'w');
  await expect.poll(() => logged('warn')).toMatchObject([{ message: expect.stringContaining('has lost its owner') }]);
  expect([errors, await children()]).toEqual([[], ['marker', 'w']]);
});

test('a child that is owned by label must show that it meets the field selector of its cache', async () => {
  const { manager, make, start } = await setUp();
  const inRun = onDemand(manager.controller(Widget).owns(Secret, { fieldSelector: 'type=example.com/key' }));
  const widget = await make(Widget, 'w');
  await start();
  const apply = (type) =>
    inRun(widget, (ctx) => ctx.apply(Secret, { metadata: { name: 's' }, type }, { owner: 'label' }));
  await expect(apply(undefined)).rejects.toThrow(UsageError);
  await apply('example.com/key');
});

test("another's change that a key first sees in the answer to its own write runs it again, after a terminal error too", async () => {
  const { manager, make, change, start, silenceWatches } = await setUp();
  silenceWatches('configmaps');
  const seen = [];
  manager
    .controller(Widget)
    .tracks(ConfigMap)
    .reconcile(async (_, ctx) => {
      if (seen.push(ctx.get(ConfigMap, 'settings').data.mode) > 1) return;
      await change(ConfigMap, 'settings', { data: { mode: 'fixed' } });
      await ctx.patch(ConfigMap, 'settings', { data: { note: 'rejected' } });
      throw new TerminalError('the mode is wrong');
    });
  await make(ConfigMap, 'settings', { data: { mode: 'wrong' } });
  await make(Widget, 'w');
  await start();
  await expect.poll(() => seen).toEqual(['wrong', 'fixed']);
});
