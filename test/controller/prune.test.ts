import { ConfigMap, NotOwnedError, Secret, UsageError } from 'kinform';
import { describe, expect, test } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { admin, customKind, onDemand, setUp } from './harness.ts';

const Widget = await customKind();
const isDelete = ({ method }) => method === 'DELETE';

describe.each([
  ['by reference', true],
  ['by label', 'label'],
])('children owned %s', (_, owner) => {
  /** Two Widgets, whose children are in their own namespace or in another. */
  async function scene({ silent = false } = {}) {
    const namespace = await freshNamespace(admin);
    const where = owner === true ? namespace : await freshNamespace(admin);
    const setup = await setUp({ namespace, namespaces: [...new Set([namespace, where])] });
    if (silent) setup.silenceWatches('configmaps');
    const inRun = onDemand(setup.manager.controller(Widget).owns(ConfigMap).owns(Secret));
    const [ours, theirs] = [await setup.make(Widget, 'ours'), await setup.make(Widget, 'theirs')];
    await setup.start();
    const ref = (name) => ({ namespace: where, name });
    const apply = (ctx, name, kind = ConfigMap) => ctx.apply(kind, { metadata: ref(name) }, { owner });
    const names = async (kind = ConfigMap) =>
      (await admin.list(kind, { namespace: where })).items
        .map(({ metadata }) => metadata.name)
        .filter((name) => name !== 'kube-root-ca.crt');
    const applyAll = (widget, ...names) => inRun(widget, (ctx) => Promise.all(names.map((name) => apply(ctx, name))));
    const prune = () => inRun(ours, (ctx) => ctx.prune(ConfigMap));
    return { ...setup, inRun, ours, theirs, where, ref, apply, applyAll, prune, names };
  }

  test("go unless this run applied or created them, and others' objects and other kinds stay", async () => {
    const { inRun, ours, theirs, apply, applyAll, names, ref, where, writes } = await scene();
    await applyAll(ours, 'skipped', 'old', 'older', 'unawaited', 'exists', 'dry');
    await applyAll(theirs, 'theirs');
    await inRun(ours, (ctx) => apply(ctx, 'old', Secret));
    await admin.create(ConfigMap, { metadata: ref('plain') });
    const before = writes('/configmaps/skipped').length;
    const generated = await inRun(ours, async (ctx) => {
      await apply(ctx, 'skipped');
      await apply(ctx, 'older', Secret);
      await ctx.apply(ConfigMap, { metadata: ref('dry') }, { owner, dryRun: true });
      await ctx.create(ConfigMap, { metadata: ref('created') }, { owner });
      await ctx.create(ConfigMap, { metadata: ref('exists') }, { owner }).catch(() => {});
      const { metadata } = await ctx.create(
        ConfigMap,
        { metadata: { namespace: where, generateName: 'z-' } },
        { owner },
      );
      void ctx.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: ref('unawaited') }, { owner });
      await ctx.prune(ConfigMap);
      expect(ctx.owned(ConfigMap)).toHaveLength(6);
      return metadata.name;
    });
    expect(await names()).toEqual(['created', 'dry', 'exists', 'plain', 'skipped', 'theirs', 'unawaited', generated]);
    expect([await names(Secret), writes('/configmaps/skipped').length]).toEqual([['old', 'older'], before]);
  });

  test('stay in a run where an apply or a create failed, though the error was caught or has yet to come', async () => {
    const { inRun, ours, apply, applyAll, names, ref, proxy } = await scene();
    await applyAll(ours, 'old');
    await admin.create(Secret, { metadata: ref('taken') });
    proxy.inject({ match: '/secrets/late', delayMs: 100 });
    const failures = [
      (ctx) => apply(ctx, 'taken', Secret).catch(() => {}),
      (ctx) => ctx.create(ConfigMap, { metadata: ref('Not valid') }, { owner }).catch(() => {}),
      (ctx) => ctx.apply(ConfigMap, {}).catch(() => {}),
      (ctx) => void ctx.apply(Secret, { metadata: ref('late'), data: { 'not valid': '' } }, { owner }).catch(() => {}),
    ];
    const errors = [];
    for (const fail of failures) {
      await inRun(ours, async (ctx) => {
        await fail(ctx);
        await ctx.prune(ConfigMap).catch((error) => errors.push(error));
      });
    }
    expect(errors).toHaveLength(failures.length);
    expect(errors[0].message).toMatch(/^cannot prune configmaps in a run where .* failed: cannot apply Secret/);
    expect([errors[0].cause, await names()]).toEqual([expect.any(NotOwnedError), ['old']]);
  });

  test('are told from a successor, and from one that was released or given away, by the server and not the cache', async () => {
    const { applyAll, ours, theirs, prune, names, ref } = await scene({ silent: true });
    const [, , replaced] = await applyAll(ours, 'edited', 'given', 'replaced', 'released', 'vanished');
    const [{ metadata: given }] = await applyAll(theirs, 'theirs');
    await admin.patch(ConfigMap, ref('edited'), { data: { a: 'b' } });
    await admin.patch(ConfigMap, ref('given'), {
      metadata: { labels: given.labels, ownerReferences: given.ownerReferences },
    });
    await admin.patch(ConfigMap, ref('released'), { metadata: { labels: null, ownerReferences: null } });
    await admin.delete(ConfigMap, ref('vanished'));
    await admin.delete(ConfigMap, ref('replaced'));
    const { labels, annotations, ownerReferences } = replaced.metadata;
    await admin.create(ConfigMap, { metadata: { ...ref('replaced'), labels, annotations, ownerReferences } });
    await prune();
    expect(await names()).toEqual(['given', 'released', 'replaced', 'theirs']);
  });

  test('stay if an apply that began while the prune was waiting fails', async () => {
    const { inRun, ours, apply, applyAll, names, ref, proxy } = await scene();
    await applyAll(ours, 'old');
    proxy.inject({ match: '/secrets/late', delayMs: 100 });
    const pruning = inRun(ours, (ctx) => {
      void apply(ctx, 'first', Secret);
      const pruning = ctx.prune(ConfigMap);
      ctx.apply(Secret, { metadata: ref('late'), data: { 'not valid': '' } }, { owner }).catch(() => {});
      return pruning;
    });
    await expect(pruning).rejects.toThrow('cannot prune');
    expect(await names()).toEqual(['old']);
  });

  test("are left to their owner's deletion in the foreground, which cuts the run short", async () => {
    const { inRun, ours, apply, remove } = await scene();
    // The garbage collector cannot finish while this child is there.
    const blocker = { metadata: { name: 'blocker', finalizers: ['example.com/slow'] } };
    await inRun(ours, (ctx) => ctx.apply(Secret, blocker));
    await remove(Widget, 'ours', { propagationPolicy: 'Foreground' });
    await expect.poll(() => inRun(ours, (_, { metadata }) => metadata.deletionTimestamp)).toBeDefined();
    const pruning = inRun(ours, async (ctx) => {
      await apply(ctx, 'new').catch(() => {});
      await ctx.prune(ConfigMap);
    });
    await expect(pruning).rejects.toMatchObject({ name: 'ObsoleteError' });
  });

  test('are told from a successor by their UID, once conflicts have used up the attempts that name a version', async () => {
    const { applyAll, ours, prune, names, ref, proxy } = await scene({ silent: true });
    const [old] = await applyAll(ours, 'replaced');
    const { resourceVersion } = old.metadata;
    await admin.delete(ConfigMap, old);
    await admin.create(ConfigMap, { metadata: ref('replaced') });
    // Each read before the last deletion still finds the old child.
    const reads = proxy.inject({
      match: ({ watch, query }) => !watch && query.fieldSelector === 'metadata.name=replaced',
      respond: { status: 200, body: { kind: 'ConfigMapList', metadata: { resourceVersion }, items: [old] } },
      times: 3,
    });
    await prune();
    expect([reads.hits, await names()]).toEqual([3, ['replaced']]);
  });

  test('go though they keep changing or another will not, and one that is terminating gets no second request', async () => {
    const { applyAll, ours, prune, names, ref, proxy } = await scene();
    await applyAll(ours, 'a-refused', 'busy', 'slow');
    await admin.patch(ConfigMap, ref('slow'), { metadata: { finalizers: ['example.com/slow'] } });
    const refusal = proxy.inject({
      match: (request) => isDelete(request) && request.path.endsWith('refused'),
      respond: { status: 403 },
    });
    proxy.inject({ match: (request) => isDelete(request) && request.path.endsWith('busy'), delayMs: 100 });
    let changing = true;
    const changes = (async () => {
      for (let n = 0; changing; n++) await admin.patch(ConfigMap, ref('busy'), { data: { n: `${n}` } }).catch(() => {});
    })();
    await expect(prune()).rejects.toMatchObject({ name: 'ForbiddenError' });
    changing = false;
    await changes;
    expect(await names()).toEqual(['a-refused', 'slow']);
    refusal.remove();
    const sent = proxy.requests.length;
    await prune();
    expect(proxy.requests.slice(sent).filter(isDelete)).toHaveLength(1);
    await admin.patch(ConfigMap, ref('slow'), { metadata: { finalizers: null } });
  });
});

test('a kind that is neither owned nor tracked cannot be pruned', async () => {
  const { manager, make, start } = await setUp();
  const inRun = onDemand(manager.controller(Widget).reads(ConfigMap));
  const widget = await make(Widget, 'w');
  await start();
  const refusal = inRun(widget, (ctx) => ctx.prune(ConfigMap));
  await expect(refusal).rejects.toThrow(
    new UsageError("this controller's cache of configmaps is not declared; add it with owns or tracks"),
  );
});
