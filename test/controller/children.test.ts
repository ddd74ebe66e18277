// Which caches hold a controller's children, and what it is told about a child that it cannot have.
import { ConfigMap, keyOf, NotOwnedError, Secret, UsageError } from 'kinform';
import { expect, test } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { admin, customKind, onDemand, setUp } from './harness.ts';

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
