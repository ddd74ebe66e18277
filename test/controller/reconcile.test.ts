import {
  ConfigMap,
  generationChanged,
  HotLoopError,
  labelsChanged,
  Secret,
  TerminalError,
  TimeoutError,
  UsageError,
} from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, test } from 'vitest';
import { customKind, gate, setUp } from './harness.ts';

const Widget = await customKind();

test('owned, watched and outside changes each trigger a run that knows why', async () => {
  const { manager, make, change, remove, start, namespace, errors } = await setUp();
  const heard = [];
  const controller = manager
    .controller(Widget)
    .owns(ConfigMap)
    .watches(Secret, (secret) => secret.metadata.labels?.for)
    .reconcile(async (widget, ctx) => {
      await ctx.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: widget.metadata.name } });
      for (const { type, kind, own } of ctx.reasons)
        heard.push([widget.metadata.name, own && 'own', type, kind].filter(Boolean).join(' '));
    });
  const hears = async (...lines) => {
    await expect.poll(() => heard).toEqual(expect.arrayContaining(lines));
    heard.length = 0;
  };
  await make(Widget, 'a');
  await start();
  await hears('a initial Widget', 'a own created ConfigMap');
  await make(Widget, 'b');
  await hears('b created Widget', 'b own created ConfigMap');
  await remove(ConfigMap, 'a');
  await hears('a deleted ConfigMap', 'a own created ConfigMap');
  await make(Secret, 's', { metadata: { labels: { for: 'a' } } });
  await hears('a created Secret');
  await change(Secret, 's', { metadata: { labels: { for: 'b' } } });
  await hears('a updated Secret', 'b updated Secret');
  controller.trigger(`${namespace}/b`);
  await hears('b triggered');
  expect(errors).toEqual([]);
});

test('predicates drop other updates, but never the start of a deletion', async () => {
  const { manager, make, change, remove, start } = await setUp();
  const seen = [];
  manager.controller(Widget, { when: [generationChanged, labelsChanged] }).reconcile(({ metadata }) => {
    seen.push(metadata.name + (metadata.deletionTimestamp ? ' deleting' : ''));
  });
  for (const name of ['status', 'note', 'label', 'spec'])
    await make(Widget, name, { metadata: { finalizers: ['example.com/x'] } });
  await start();
  await expect.poll(() => seen).toHaveLength(4);
  await change(Widget, 'status', { status: { n: 1 } }, { subresource: 'status' });
  await change(Widget, 'note', { metadata: { annotations: { a: 'b' } } });
  await change(Widget, 'label', { metadata: { labels: { a: 'b' } } });
  await change(Widget, 'spec', { spec: { n: 1 } });
  await remove(Widget, 'note');
  await expect.poll(() => seen.slice(4)).toEqual(['label', 'spec', 'note deleting']);
});

test('a throw is retried, a terminal error waits for a change, and requeueAfterMs is kept', async () => {
  const clock = new FakeClock();
  const { manager, make, change, start, errors } = await setUp({ clock });
  const runs = { throws: [], terminal: [], requeues: [] };
  manager.controller(Widget).reconcile(({ metadata: { name } }, { reasons, failures }) => {
    runs[name].push(`${reasons[0].type} at ${clock.monotonic()}`);
    if (name === 'terminal') throw new TerminalError('never');
    if (name === 'throws' && failures < 2) throw failures === 0 ? 'not an Error' : Object.create(null);
    return name === 'requeues' ? { requeueAfterMs: 15 } : undefined;
  });
  for (const name of Object.keys(runs)) await make(Widget, name);
  await start();
  for (const [count, ms] of [
    [3, 5],
    [4, 10],
    [6, 0],
  ]) {
    await expect.poll(() => Object.values(runs).flat()).toHaveLength(count);
    await clock.advance(ms);
  }
  await change(Widget, 'terminal', { spec: {} });
  await expect
    .poll(() => runs)
    .toEqual({
      throws: ['initial at 0', 'retry at 5', 'retry at 15'],
      terminal: ['initial at 0', 'updated at 15'],
      requeues: ['initial at 0', 'requeue at 15'],
    });
  expect(errors.map(({ message }) => message).sort()).toEqual(['[object Object]', 'never', 'never', 'not an Error']);
});

test('a run that times out is aborted, may not write, and is retried even if it never returns', async () => {
  const clock = new FakeClock();
  const { manager, make, start, errors, writes } = await setUp({ clock });
  const contexts = [];
  manager
    .controller(Widget, { timeoutMs: 1000 })
    .reconcile((_, ctx) => (contexts.push(ctx) === 1 ? gate() : undefined));
  await make(Widget, 'w');
  await start();
  await expect.poll(() => contexts).toHaveLength(1);
  await clock.advance(1999);
  expect([contexts.length, contexts[0].signal.aborted]).toEqual([1, true]);
  await expect(contexts[0].setStatus({ late: true })).rejects.toThrow(TimeoutError);
  await clock.advance(6);
  await expect.poll(() => contexts).toHaveLength(2);
  expect([errors, writes()]).toEqual([[expect.any(TimeoutError)], []]);
});

test('runs overlap up to the concurrency, and never for one key', async () => {
  const { manager, make, start, namespace } = await setUp();
  const release = gate();
  const started = [];
  const controller = manager.controller(Widget, { concurrency: 3 }).reconcile(({ metadata }) => {
    started.push(metadata.name);
    return release;
  });
  await make(Widget, 'a');
  await start();
  await expect.poll(() => started).toEqual(['a']);
  controller.trigger({ namespace, name: 'a' });
  for (const name of ['b', 'c', 'd']) await make(Widget, name);
  await expect.poll(() => [manager.cache.informers[0].size, started]).toEqual([4, ['a', 'b', 'c']]);
  release.open();
  await expect.poll(() => started.toSorted()).toEqual(['a', 'a', 'b', 'c', 'd']);
});

test('onGone hears the last state, is retried, and comes before a successor of the same name', async () => {
  const { manager, make, remove, start, namespace } = await setUp();
  const release = gate();
  const calls = [];
  const controller = manager
    .controller(Widget)
    .onGone(({ name, last }, { failures }) => {
      calls.push(`gone ${name} ${last?.spec.n}`);
      if (last && failures === 0) throw new Error('once');
    })
    .reconcile(({ spec }) => calls.push(`run ${spec.n}`) && release);
  await make(Widget, 'w', { spec: { n: 1 } });
  await start();
  await expect.poll(() => calls).toEqual(['run 1']);
  await remove(Widget, 'w');
  await make(Widget, 'w', { spec: { n: 2 } });
  await manager.cache.informers[0].waitFor(`${namespace}/w`, (widget) => widget?.spec.n === 2);
  release.open();
  await expect.poll(() => calls).toEqual(['run 1', 'gone w 1', 'gone w 1', 'run 2']);
  controller.trigger(`${namespace}/never`);
  await expect.poll(() => calls.at(-1)).toBe('gone never undefined');
});

test('a reconcile that writes a changing status and then throws keeps its backoff', async () => {
  const clock = new FakeClock();
  const { manager, make, change, start, errors, namespace } = await setUp({ clock });
  const runs = [];
  manager.controller(Widget, { backoff: { baseMs: 1000, maxMs: 8000 } }).reconcile(async ({ metadata }, ctx) => {
    runs.push(`${metadata.name} at ${clock.monotonic()}`);
    if (metadata.name !== 'w') return;
    await ctx.setStatus({ attempt: ctx.failures });
    throw new Error('again');
  });
  await make(Widget, 'w');
  await start();
  for (const attempt of [0, 1]) {
    await expect.poll(() => errors).toHaveLength(attempt + 1);
    // The marker's event follows the status's, so its run shows that the status triggered none.
    await make(Widget, `marker-${attempt}`);
    await expect.poll(() => runs.at(-1)).toContain(`marker-${attempt}`);
    expect(manager.cache.informers[0].get(`${namespace}/w`).status.attempt).toBe(attempt);
    await clock.advance(1000);
  }
  await change(Widget, 'w', { spec: { mended: true } });
  await expect.poll(() => runs).toEqual(['w at 0', 'marker-0 at 0', 'w at 1000', 'marker-1 at 1000', 'w at 2000']);
});

test('a key that keeps triggering itself is reported and slowed, and still hears others at once', async () => {
  const clock = new FakeClock();
  const { manager, make, change, start, errors } = await setUp({ clock });
  const runs = { hot: 0, marker: 0 };
  manager.controller(Widget).reconcile(async ({ metadata: { name } }, ctx) => {
    runs[name]++;
    if (name === 'hot') await ctx.setStatus({ runs: runs.hot });
  });
  await make(Widget, 'hot');
  await start();
  await expect.poll(() => manager.cache.informers[0].list()[0].status?.runs).toBe(21);
  await make(Widget, 'marker');
  await expect.poll(() => runs).toEqual({ hot: 21, marker: 1 });
  expect(errors).toEqual([expect.any(HotLoopError)]);
  await clock.advance(100);
  await expect.poll(() => manager.cache.informers[0].list().some(({ status }) => status?.runs === 22)).toBe(true);
  await change(Widget, 'hot', { spec: {} });
  await expect.poll(() => runs.hot).toBe(23);
});

test('during a large first sync, fresh changes go first and no key starves', async () => {
  const { manager, make, change, start, namespace } = await setUp();
  const names = Array.from({ length: 60 }, (_, index) => `old-${index}`);
  await Promise.all([...names, 'busy'].map((name) => make(ConfigMap, name)));
  const order = [];
  const cache = manager.cache.informer(ConfigMap);
  manager.controller(cache).reconcile(async ({ metadata: { name } }) => {
    order.push(name);
    if (order.length > 21 || (order.length > 1 && name !== 'busy')) return;
    const { data } = await change(ConfigMap, 'busy', { data: { n: String(order.length) } });
    await cache.waitFor(`${namespace}/busy`, (busy) => busy.data?.n === data.n);
  });
  await start();
  await expect.poll(() => new Set(order).size).toBe(61);
  const early = order.slice(1, 21);
  expect(early[0]).toBe('busy');
  expect(early.filter((name) => name !== 'busy')).toHaveLength(4);
});

test('a failing mapper is reported, and the controller goes on', async () => {
  const { manager, make, start, errors } = await setUp();
  const seen = [];
  manager
    .controller(Widget)
    .watches(Secret, async () => 'w')
    .reconcile(({ metadata }) => void seen.push(metadata.name));
  await start();
  await make(Secret, 's');
  await make(Widget, 'w');
  await expect.poll(() => [seen, errors.map(String)]).toEqual([['w'], [expect.stringContaining('must not be async')]]);
});

test('mistakes in a declaration are refused by name', async () => {
  const { manager, run } = await setUp();
  const controller = manager.controller(Widget);
  const cut = manager.cache.informer(ConfigMap, { select: ['data'] });
  for (const [act, message] of [
    [() => manager.controller(Widget), 'already a controller named "widget"'],
    [() => manager.controller(Secret, { workers: 2 }), 'no option "workers"'],
    [() => manager.controller(Secret, { concurrency: 0 }), 'concurrency'],
    [() => controller.owns(cut), 'metadata.ownerReferences'],
    [() => controller.reads(cut, { labelSelector: 'a' }), 'give labelSelector to the informer'],
    [() => controller.finalizer('cleanup', () => {}), 'example.com/cleanup'],
    [() => controller.trigger('w'), 'namespace/name'],
  ]) {
    expect(act).toThrow(UsageError);
    expect(act).toThrow(message);
  }
  await expect(run()).rejects.toThrow('has nothing to do');
});
