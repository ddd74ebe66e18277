// Children that are owned by label: in other namespaces, or cluster-scoped.
import { ConfigMap, CustomResourceDefinition, keyOf, NotOwnedError, Secret, UsageError } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, test } from 'vitest';
import { undefinedIfMissing } from '../../src/client/errors.ts';
import { freshNamespace, uniqueName } from '../support/plane.ts';
import { admin, customKind, onDemand, setUp, userWho } from './harness.ts';

const Widget = await customKind();
const Global = await customKind({ namespaced: false });
const BY_LABEL = { owner: 'label' };
const find = (kind, ref) => admin.get(kind, ref).catch(undefinedIfMissing);
const ownerUid = async (kind, ref) => (await find(kind, ref))?.metadata.labels?.['kinform.dev/owner-uid'];

async function scene({ home, away, ...options } = {}) {
  home ??= await freshNamespace(admin);
  away ??= await freshNamespace(admin);
  const setup = await setUp({ namespace: home, namespaces: [home, away], ...options });
  return { ...setup, home, away, ref: (name) => ({ namespace: away, name }) };
}

/** Gives each Widget a Secret of its name in the other namespace. */
async function operator({ how = 'owns', kind = Widget, scope, ...options } = {}) {
  const setup = await scene(options);
  const runs = [];
  const controller = setup.manager.controller(kind, scope)[how](Secret);
  controller.reconcile(async ({ metadata: { name } }, ctx) => {
    runs.push(name);
    await ctx.apply(Secret, { metadata: setup.ref(name), stringData: { a: 'b' } }, BY_LABEL);
  });
  const withChild = async (name, rest) => {
    const owner = await setup.make(kind, name, rest);
    await expect.poll(() => ownerUid(Secret, setup.ref(name))).toBe(owner.metadata.uid);
    return owner;
  };
  const children = async () =>
    (await admin.list(Secret, { namespace: setup.away })).items.map(({ metadata }) => metadata.name);
  return { ...setup, controller, runs, withChild, children };
}

test.each(['owns', 'tracks'])('with %s, a child is marked, is restored, and goes with its owner', async (how) => {
  const { start, withChild, ref, home, away, remove, children, errors, logged, controller, runs, proxy } =
    await operator({ how });
  await start();
  const { metadata } = await withChild('w');
  await withChild('other');
  const child = await find(Secret, ref('w'));
  expect([child.metadata.labels, child.metadata.annotations, child.metadata.ownerReferences]).toEqual([
    { 'kinform.dev/owner-uid': metadata.uid },
    { 'kinform.dev/owner': `Widget.${Widget.group}/${home}/w`, 'kinform.dev/child': `Secret/${away}/w` },
    undefined,
  ]);
  await admin.patch(Secret, ref('w'), { stringData: { a: 'changed' } });
  await expect.poll(async () => (await find(Secret, ref('w'))).data).toEqual(child.data);
  await admin.delete(Secret, ref('w'));
  await expect.poll(children).toEqual(['other', 'w']);
  await remove(Widget, 'w');
  await expect.poll(children).toEqual(['other']);
  // An apply that changes nothing costs no request.
  const [sent, ran] = [proxy.requests.length, runs.length];
  controller.trigger(`${home}/other`);
  await expect.poll(() => runs.length).toBe(ran + 1);
  controller.trigger(`${home}/other`);
  await expect.poll(() => runs.length).toBe(ran + 2);
  expect([proxy.requests.slice(sent), errors, logged('warn')]).toEqual([[], [], []]);
});

test('a cluster-scoped child is owned, and goes with its owner', async () => {
  const { manager, make, remove, start } = await setUp();
  const inRun = onDemand(manager.controller(Widget).owns(Global));
  const widget = await make(Widget, 'w');
  await start();
  const name = uniqueName();
  await inRun(widget, (ctx) => ctx.apply(Global, { metadata: { name } }, BY_LABEL));
  expect(await inRun(widget, (ctx) => ctx.owned(Global).map(keyOf))).toEqual([name]);
  await remove(Widget, 'w');
  await expect.poll(() => find(Global, name)).toBeUndefined();
});

test('the children of owners that went or were replaced while no replica ran are removed, under the least Role', async () => {
  const first = await operator();
  const { home, away, ref } = first;
  const stop = await first.start();
  for (const name of ['deleted', 'kept', 'replaced']) await first.withChild(name);
  await stop();
  const [kept, replaced] = [await find(Secret, ref('kept')), await find(Secret, ref('replaced'))];
  await first.remove(Widget, 'deleted');
  await first.remove(Widget, 'replaced');
  const successor = await first.make(Widget, 'replaced');
  const user = await userWho([home, away], Widget, [
    { apiGroups: [''], resources: ['secrets'], verbs: ['list', 'watch', 'create', 'patch', 'delete'] },
  ]);
  const second = await operator({ home, away, user, how: 'tracks' });
  await second.start();
  await expect.poll(() => ownerUid(Secret, ref('replaced'))).toBe(successor.metadata.uid);
  await expect.poll(second.children).toEqual(['kept', 'replaced']);
  expect((await find(Secret, ref('replaced'))).metadata.uid).not.toBe(replaced.metadata.uid);
  expect(await find(Secret, ref('kept'))).toEqual(kept);
});

test('a process that has written no child removes an orphan, unless its owner was in a namespace that is not watched', async () => {
  const { start, ref, home, away, children, controller, errors } = await operator();
  const unwatched = await freshNamespace(admin);
  for (const [name, namespace] of Object.entries({ orphan: home, unwatched })) {
    const annotations = {
      'kinform.dev/owner': `Widget.${Widget.group}/${namespace}/w`,
      'kinform.dev/child': `Secret/${away}/${name}`,
    };
    await admin.create(Secret, {
      metadata: { ...ref(name), labels: { 'kinform.dev/owner-uid': 'gone' }, annotations },
    });
  }
  await start();
  await expect.poll(() => controller.inspect(`${unwatched}/w`).runs[0]?.outcome).toBe('success');
  await expect.poll(children).toEqual(['unwatched']);
  expect(errors).toEqual([]);
});

test('a child that the watch has not brought yet goes with its owner', async () => {
  // On a clock that stands still, the cache never gives up on the watch and relists.
  const { start, withChild, remove, children, silenceWatches } = await operator({ clock: new FakeClock() });
  silenceWatches('secrets');
  await start();
  await withChild('w');
  await remove(Widget, 'w');
  await expect.poll(children).toEqual([]);
});

test("a predecessor's child that is still terminating is not among a successor's", async () => {
  const { manager, make, remove, start, ref } = await scene();
  const inRun = onDemand(manager.controller(Widget).owns(Secret));
  const first = await make(Widget, 'w');
  await start();
  const metadata = { ...ref('slow'), finalizers: ['example.com/slow'] };
  await inRun(first, (ctx) => ctx.apply(Secret, { metadata }, BY_LABEL));
  await remove(Widget, 'w');
  await expect.poll(async () => (await find(Secret, ref('slow'))).metadata.deletionTimestamp).toBeDefined();
  const successor = await make(Widget, 'w');
  expect(await inRun(successor, (ctx) => ctx.owned(Secret))).toEqual([]);
});

test('an apply asks the server when a `when` could hide a change to the child', async () => {
  const { manager, make, start, ref, silenceWatches } = await scene();
  silenceWatches('secrets');
  const inRun = onDemand(manager.controller(Widget).tracks(Secret, { when: () => false }));
  const widget = await make(Widget, 'w');
  await start();
  const apply = () => inRun(widget, (ctx) => ctx.apply(Secret, { metadata: ref('x'), data: { a: 'Yg==' } }, BY_LABEL));
  await apply();
  await admin.patch(Secret, ref('x'), { stringData: { a: 'changed' } });
  await apply();
  expect((await find(Secret, ref('x'))).data).toEqual({ a: 'Yg==' });
});

test('a child stays while its owner exists, though the cache lacks the owner', async () => {
  const scope = { labelSelector: 'shard=a' };
  const [mine, theirs] = [{ metadata: { labels: { shard: 'a' } } }, { metadata: { labels: { shard: 'b' } } }];
  const { start, withChild, change, children, controller, remove, home } = await operator({ scope });
  const gone = [];
  controller.onGone(({ name }) => void gone.push(name));
  await start();
  await withChild('moved', mine);
  await change(Widget, 'moved', theirs);
  await expect.poll(() => gone).toEqual(['moved']);
  expect(await children()).toEqual(['moved']);
  await remove(Widget, 'moved');
  controller.trigger(`${home}/moved`);
  await expect.poll(children).toEqual([]);
});

test("a child stays while its owner cannot be read, and a predecessor's that will not go does not stop a successor", async () => {
  const { start, withChild, proxy, remove, make, children, errors, runs } = await operator();
  await start();
  await withChild('w');
  const isOwnerRead = ({ path, query, watch }) => !watch && path.endsWith('/widgets') && query.fieldSelector;
  const fault = proxy.inject({ match: isOwnerRead, respond: { status: 404 } });
  await remove(Widget, 'w');
  await expect.poll(() => errors[0]?.name).toBe('NotFoundError');
  runs.length = 0;
  await make(Widget, 'w');
  await expect.poll(() => runs).toContain('w');
  await remove(Widget, 'w');
  expect(await children()).toEqual(['w']);
  fault.remove();
  await expect.poll(children).toEqual([]);
});

test("children go when their owner's CRD is deleted", async () => {
  const kind = await customKind();
  const { start, withChild, children } = await operator({ kind, scope: { debounceMs: 1000 } });
  await start();
  await withChild('w');
  await admin.delete(CustomResourceDefinition, `widgets.${kind.group}`);
  await expect.poll(children).toEqual([]);
});

test("an apply never takes over another's object, whichever way either is owned", async () => {
  const { manager, make, start, ref, home, silenceWatches } = await scene();
  silenceWatches('secrets');
  const inRun = onDemand(manager.controller(Widget).owns(Secret));
  const [a, b] = [await make(Widget, 'a'), await make(Widget, 'b')];
  await start();
  const apply = (widget, metadata, options) => inRun(widget, (ctx) => ctx.apply(Secret, { metadata }, options));
  await admin.create(Secret, { metadata: ref('plain') });
  await expect(apply(a, ref('plain'), BY_LABEL)).rejects.toThrow(NotOwnedError);
  await apply(a, ref('plain'), { ...BY_LABEL, adopt: true });
  await expect(apply(b, ref('plain'), { ...BY_LABEL, adopt: true })).rejects.toThrow(
    `Widget.${Widget.group}/${home}/a (UID ${a.metadata.uid}) controls it`,
  );
  await apply(a, { name: 'by-reference' });
  await expect(apply(b, { name: 'by-reference' }, { ...BY_LABEL, adopt: true })).rejects.toThrow(NotOwnedError);
  await apply(a, { name: 'by-label' }, BY_LABEL);
  await expect(apply(b, { name: 'by-label' }, { adopt: true })).rejects.toThrow(NotOwnedError);
  // Its own owner may change the way.
  const changed = await apply(a, { name: 'by-reference' }, BY_LABEL);
  expect([changed.metadata.ownerReferences, await ownerUid(Secret, changed)]).toEqual([undefined, a.metadata.uid]);
});

test("a copy of a child, one that another controls by reference, and one with a senseless mark are nobody's children", async () => {
  const { start, withChild, ref, remove, children, errors, away, controller, home } = await operator();
  const gone = [];
  controller.onGone((key) => void gone.push(keyOf(key)));
  await start();
  await withChild('w');
  const { labels, annotations } = (await find(Secret, ref('w'))).metadata;
  const named = (name, more) => ({ ...annotations, 'kinform.dev/child': `Secret/${away}/${name}`, ...more });
  const other = await admin.create(ConfigMap, { metadata: ref('other') });
  const ownerReferences = [
    { apiVersion: 'v1', kind: 'ConfigMap', name: 'other', uid: other.metadata.uid, controller: true },
  ];
  await admin.create(Secret, { metadata: { ...ref('copy'), labels, annotations } });
  await admin.create(Secret, {
    metadata: { ...ref('controlled'), labels, annotations: named('controlled'), ownerReferences },
  });
  for (const [at, key] of ['../x', 'x', `${home}/`, `${home}/a/b`].entries()) {
    const marks = named(`senseless-${at}`, { 'kinform.dev/owner': `Widget.${Widget.group}/${key}` });
    await admin.create(Secret, { metadata: { ...ref(`senseless-${at}`), labels, annotations: marks } });
  }
  const foreign = named('foreign', { 'kinform.dev/owner': `Gadget.${Widget.group}/${home}/gadget` });
  await admin.create(Secret, { metadata: { ...ref('foreign'), labels, annotations: foreign } });
  // This one shows that the cache has the others.
  await admin.create(Secret, { metadata: { ...ref('last'), labels, annotations: named('last') } });
  await remove(Widget, 'w');
  await expect
    .poll(children)
    .toEqual(['controlled', 'copy', 'foreign', 'senseless-0', 'senseless-1', 'senseless-2', 'senseless-3']);
  await expect.poll(() => gone).toContain(`${home}/w`);
  expect([new Set(gone), errors]).toEqual([new Set([`${home}/w`]), []]);
});

test('a child that the controller could not see is refused, with what to declare', async () => {
  const { manager, make, start, ref, home, away } = await scene();
  const cutDown = manager.cache.informer(ConfigMap, { select: ['metadata.ownerReferences'] });
  const transformed = manager.cache.informer(Global, { transform: (object) => object });
  const controller = manager
    .controller(Widget)
    .owns(Secret, { namespaces: [away], labelSelector: 'app' })
    .owns(cutDown)
    .tracks(transformed);
  const inRun = onDemand(controller);
  const onGone = [];
  controller.onGone((_, ctx) =>
    ctx.apply(Secret, { metadata: ref('x') }, BY_LABEL).catch((error) => void onGone.push(error)),
  );
  const widget = await make(Widget, 'w');
  await start();
  const apply = (kind, metadata, options = BY_LABEL) => inRun(widget, (ctx) => ctx.apply(kind, { metadata }, options));
  const labels = { app: 'x' };
  await expect(apply(Secret, ref('x'))).rejects.toThrow(/nothing would remove it .* selectors of .* leave it out/);
  await expect(apply(Secret, { name: 'x', labels })).rejects.toThrow(UsageError);
  await expect(apply(ConfigMap, ref('x'))).rejects.toThrow('declare .owns(ConfigMap) or .tracks(ConfigMap)');
  await expect(apply(Global, { name: 'x' })).rejects.toThrow('no transform');
  await expect(apply(Secret, { ...ref('x'), labels }, { owner: 'labels' })).rejects.toThrow(
    'owner is true, false or "label"',
  );
  await expect(apply(Secret, { ...ref('x'), labels }, {})).rejects.toThrow("pass { owner: 'label' }");
  await apply(Secret, { ...ref('x'), labels });
  controller.trigger(`${home}/absent`);
  await expect.poll(() => onGone[0]?.message).toMatch(/needs a reconciled object/);
});
