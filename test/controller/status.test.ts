import { Job, Pod, UsageError } from 'kinform';
import { expect, test } from 'vitest';
import { podDraft } from '../support/plane.ts';
import { customKind, onDemand, setUp } from './harness.ts';

const text = { type: 'string' };
const condition = {
  type: text,
  status: text,
  reason: text,
  lastTransitionTime: text,
  message: { ...text, maxLength: 32_768 },
};
const Widget = await customKind({
  status: {
    type: 'object',
    'x-kubernetes-preserve-unknown-fields': true,
    properties: { conditions: { type: 'array', items: { type: 'object', properties: condition } } },
  },
});

async function running(informerOptions = {}) {
  const setup = await setUp();
  const run = onDemand(setup.manager.controller(setup.manager.cache.informer(Widget, informerOptions)));
  const widget = await setup.make(Widget, 'w');
  await setup.start();
  return { ...setup, run: (act) => run(widget, act), status: async () => (await setup.read(Widget, 'w')).status };
}

test.each([{}, { metadataOnly: true }])(
  "setStatus starts from the run's other writes, with a cache of %o",
  async (options) => {
    const { run, status, writes } = await running(options);
    for (const _ of [1, 2]) {
      await run(async (ctx, widget) => {
        await ctx.setStatus({ seen: true });
        await ctx.patch(Widget, widget, { status: { phase: 'Working' } }, { subresource: 'status' });
        await ctx.setStatus({ phase: 'Ready' });
      });
      expect((await status()).phase).toBe('Ready');
    }
    expect(writes().map(({ status }) => status)).toEqual(Array(5).fill(200));
  },
);

test('the merge is deep, replace is not, and a condition can be removed', async () => {
  const { run, status, writes } = await running();
  const conditions = ['Ready', 'Degraded'].map((type) => ({ type, status: true, reason: 'Because' }));
  await run(async (ctx) => {
    await ctx.setStatus({ members: { a: 1 }, url: 'u', conditions });
    await ctx.setStatus({ members: { b: 2 } });
  });
  expect((await status()).members).toEqual({ a: 1, b: 2 });
  for (const _ of [1, 2]) {
    await run(async (ctx) => {
      await ctx.setStatus({ members: { b: 3 } }, { replace: true });
      await ctx.removeCondition('Degraded');
    });
  }
  const kept = [expect.objectContaining({ type: 'Ready' })];
  expect(await status()).toEqual({ observedGeneration: 1, members: { b: 3 }, url: 'u', conditions: kept });
  expect(writes()).toHaveLength(4);
});

test('a message longer than the usual schema allows is cut to fit, and stored once', async () => {
  const { run, status, writes } = await running();
  const failed = { type: 'Ready', status: false, reason: 'Failed', message: 'é😀'.repeat(23_500) };
  for (const _ of [1, 2]) await run((ctx) => ctx.setCondition(failed));
  expect((await status()).conditions).toMatchObject([{ status: 'False', message: 'é😀'.repeat(16_384) }]);
  expect(writes()).toHaveLength(1);
});

test('a status that cannot be written is refused by the name of the field', async () => {
  const { run, writes } = await running();
  const cycle = { list: [] };
  cycle.list.push(cycle);
  for (const [change, options, named] of [
    [{ conditions: null }, {}, 'status.conditions'],
    [{ conditions: [null] }, {}, 'status.conditions'],
    [{ conditions: [{ type: 'A', status: true, reason: 'B', message: new Error() }] }, {}, 'status.conditions'],
    [{ load: { mean: Number.NaN } }, {}, 'status.load.mean'],
    [{ list: [1n] }, {}, 'status.list[0]'],
    [{ since: new Date('never') }, {}, 'status.since'],
    [{ cycle }, {}, 'status.cycle'],
    [{}, { replaces: true }, 'replaces'],
  ]) {
    const error = await run((ctx) => ctx.setStatus(change, options)).catch((thrown) => thrown);
    expect([error?.constructor, error?.message]).toEqual([UsageError, expect.stringContaining(named)]);
  }
  expect(writes()).toEqual([]);
});

test('deleting a Job deletes its pods, unless a policy says otherwise', async () => {
  const { run, make, all, namespace } = await running();
  const { spec, metadata } = podDraft(namespace, 'p', { inert: true });
  for (const [name, options] of Object.entries({ deleted: {}, orphaned: { propagationPolicy: 'Orphan' } })) {
    const job = await make(Job, name, {
      spec: { parallelism: 0, template: { spec: { ...spec, restartPolicy: 'Never' } } },
    });
    const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name, uid: job.metadata.uid }];
    await make(Pod, name, { metadata: { annotations: metadata.annotations, ownerReferences }, spec });
    await run((ctx) => ctx.delete(Job, job, options));
  }
  const owners = async () => (await all(Pod)).map(({ metadata }) => [metadata.name, metadata.ownerReferences]);
  await expect.poll(owners).toEqual([['orphaned', undefined]]);
});
