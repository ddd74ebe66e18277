import { ConfigMap, CustomResourceDefinition, InformerFactory, type KubeObject, resource } from 'kinform';
import { type ControlPlane, startControlPlane } from 'kinform/testing';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { uniqueName } from '../support/plane.ts';
import { isList, isStream, names, record, scene } from './scene.ts';

describe.concurrent.for([
  ['a watch cache', {}],
  ['streaming lists', { streamingLists: true, watchCache: false }],
] as const)('on a server with %s', ([, options]) => {
  let plane: ControlPlane;
  beforeAll(async () => {
    plane = await startControlPlane(options);
  });
  afterAll(() => plane.stop());

  test.sequential('the first view is whole, and is streamed only where the server can', async (t) => {
    const { factory, proxy, fill, put, converged } = await scene(t, { plane });
    await fill(30);
    const maps = factory.informer(ConfigMap);
    await factory.start();
    t.expect(maps.size).toBe(30);
    await put('later');
    await converged(maps);
    // Before 1.30 a server may never send the closing bookmark.
    const { minor } = await (await plane.connect()).request<{ minor: string }>({ path: '/version' });
    t.expect(proxy.requests.filter(isStream)).toHaveLength(1);
    if ('streamingLists' in options && Number.parseInt(minor, 10) >= 30)
      t.expect(proxy.requests.filter(isList)).toEqual([]);
  });

  test.sequential('a killed server is reported, and an etcd restore is noticed, even once overtaken', async (t) => {
    const [behind, overtaken] = [await scene(t, { plane }), await scene(t, { plane })];
    const both = [behind, overtaken];
    for (const { put } of both) await Promise.all([put('kept'), put('changed', 'old'), put('deleted')]);
    const snapshot = await plane.snapshot();
    const watched = [];
    for (const { factory, put, remove, converged } of both) {
      const maps = factory.informer(ConfigMap);
      watched.push({ maps, converged, ...record(maps) });
      await factory.start();
      await Promise.all([put('changed', 'new'), put('added'), remove('deleted')]);
      await converged(maps);
    }

    await plane.killApiServer();
    for (const { maps } of watched) await t.expect.poll(() => maps.freshness.state).toBe('stale');
    await plane.startApiServer();
    for (const { put } of both) await put('restarted');
    for (const { maps, converged } of watched) await converged(maps);
    for (const { put } of both) for (let write = 0; write < 30; write++) await put('restarted', String(write));
    for (const { maps, converged } of watched) await converged(maps);

    const outage = overtaken.proxy.inject({ respond: { status: 503 } });
    const lostVersion = Number(watched[1]?.maps.resourceVersion());
    await plane.restore(snapshot);
    await behind.converged(watched[0]?.maps as never);
    for (let version = 0; version <= lostVersion; )
      version = Number((await behind.put('kept', `${version}`)).metadata.resourceVersion);
    outage.remove();
    for (const { maps, converged, misfits, rebuilt } of watched) {
      await converged(maps);
      t.expect([names([...rebuilt.values()]), misfits]).toEqual([['changed', 'deleted', 'kept'], []]);
      t.expect(maps.list().find(({ metadata }) => metadata.name === 'changed')?.data).toEqual({ value: 'old' });
    }
  });
});

test.concurrent('a CRD that is removed and installed again empties, says why, and recovers', async (t) => {
  const { plane, admin, factory, namespace, converged } = await scene(t);
  const group = `${uniqueName()}.example.com`;
  const Thing = resource<KubeObject>({ group, version: 'v1', kind: 'Thing', plural: 'things', namespaced: true });
  const crd = {
    metadata: { name: `things.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind: 'Thing', plural: 'things' },
      versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
    },
  } as const;
  await plane.installCrd(crd);
  await admin.create(Thing, { metadata: { namespace, name: 'first' } });
  const things = factory.informer(Thing);
  const { log } = record(things);
  await factory.start();

  await admin.delete(CustomResourceDefinition, crd.metadata.name);
  await t.expect
    .poll(() => [things.size, things.freshness.state, things.freshness.reason])
    .toEqual([0, 'stale', t.expect.stringMatching(/things.*(404|not f)/i)]);
  await plane.installCrd(crd);
  await admin.create(Thing, { metadata: { namespace, name: 'second' } });
  await converged(things);
  t.expect(log).toEqual(['add first', 'delete first', 'add second']);
});

test.concurrent.for([
  ['another version takes its place', true, true],
  ['no version is served', false, true],
  ['another version takes its place, for a user who may not read CRDs', true, false],
  ['no version is served, for a user who may not read CRDs', false, false],
])('a cache keeps its objects and says why it is stale when %s', async ([, moved, isAdmin], t) => {
  const { plane, admin, namespace } = await scene(t);
  const group = `${uniqueName()}.example.com`;
  const Thing = resource({ group, version: 'v1', kind: 'Thing', plural: 'things', namespaced: true });
  const schema = { openAPIV3Schema: { type: 'object' } };
  const versions = (first, second) => [
    { name: 'v1', served: first, storage: true, schema },
    { name: 'v2', served: second, storage: false, schema },
  ];
  const name = `things.${group}`;
  const spec = { group, scope: 'Namespaced', names: { kind: 'Thing', plural: 'things' } };
  await plane.installCrd({ metadata: { name }, spec: { ...spec, versions: versions(true, moved) } });
  await admin.create(Thing, { metadata: { namespace, name: 'first' } });
  const rules = [{ apiGroups: [group], resources: ['things'], verbs: ['list', 'watch'] }];
  const kube = await (isAdmin ? plane : await plane.addUser(uniqueName(), { rules, namespace })).connect();
  t.onTestFinished(() => kube.close());
  const factory = new InformerFactory(kube, { namespaces: [namespace] });
  const things = factory.informer(Thing);
  const { log } = record(things);
  await factory.start();

  await admin.patch(CustomResourceDefinition, name, { spec: { versions: versions(false, moved) } });
  await t.expect.poll(() => things.freshness.reason).toMatch(/version v1 of things\..* is no longer served/);
  t.expect([things.size, things.freshness.state]).toEqual([1, 'stale']);
  await admin.patch(CustomResourceDefinition, name, { spec: { versions: versions(true, moved) } });
  await things.synced();
  t.expect(log).toEqual(['add first']);
});
