import {
  AlreadyExistsError,
  ConfigMap,
  ConflictError,
  Deployment,
  ForbiddenError,
  InvalidError,
  jsonPointer,
  type KubeObject,
  Namespace,
  NotFoundError,
  Pod,
  resource,
  retryOnConflict,
  UsageError,
} from 'kinform';
import { describe, test } from 'vitest';
import { scene } from '../cache/scene.ts';
import { podDraft, uniqueName } from '../support/plane.ts';
import { Spawned } from '../support/process.ts';

describe.concurrent('the verbs', () => {
  test('create, get, update and delete, with typed errors that keep the message', async (t) => {
    const { admin: kube, namespace } = await scene(t);
    const draft = { metadata: { namespace, name: 'a' }, data: { k: '1' } };
    await kube.create(ConfigMap, draft, { dryRun: true });
    await t.expect(kube.get(ConfigMap, draft)).rejects.toThrow(NotFoundError);
    const first = await kube.create(ConfigMap, draft);
    await t.expect(kube.create(ConfigMap, draft)).rejects.toThrow(AlreadyExistsError);
    const second = await kube.update(ConfigMap, { ...first, data: { k: '2' } });
    await t
      .expect(kube.update(ConfigMap, first))
      .rejects.toThrow(/cannot update configmaps "a".*the object has been modified/);
    for (const preconditions of [{ uid: 'other' }, { resourceVersion: first.metadata.resourceVersion }]) {
      await t.expect(kube.delete(ConfigMap, first, { preconditions })).rejects.toThrow(ConflictError);
    }
    await kube.delete(ConfigMap, first, { dryRun: true });
    t.expect(await kube.get(ConfigMap, `${namespace}/a`)).toEqual(second);
    t.expect(Object.isFrozen(second.data)).toBe(true);
    await kube.delete(ConfigMap, first, { preconditions: { uid: first.metadata.uid } });
    await t.expect(kube.get(ConfigMap, first)).rejects.toMatchObject({ code: 404, reason: 'NotFound' });
  });

  test('each patch type, and server-side apply', async (t) => {
    const { admin: kube, namespace } = await scene(t);
    const pod = await kube.create(Pod, podDraft(namespace, 'p', { inert: true, labels: { 'example.com/a': '1' } }));
    const path = jsonPointer('metadata', 'labels', 'example.com/a');
    await t.expect(kube.patch(Pod, pod, [{ op: 'test', path, value: '2' }])).rejects.toThrow(InvalidError);
    await kube.patch(Pod, pod, [{ op: 'replace', path, value: '2' }]);
    await kube.patch(Pod, pod, { metadata: { labels: { b: '3' } } });
    await kube.patch(Pod, pod, { status: { message: 'hello' } }, { subresource: 'status' });
    const last = await kube.patch(
      Pod,
      pod,
      { spec: { containers: [{ name: 'app', image: 'new' }] } },
      { type: 'strategic' },
    );
    t.expect(last).toMatchObject({
      metadata: { labels: { 'example.com/a': '2', b: '3' } },
      status: { message: 'hello' },
    });
    t.expect(last.spec?.containers).toEqual([{ ...pod.spec?.containers[0], image: 'new' }]);

    const odd = 'line\u2028break \x7f \x85 \ufeff 🦀';
    const map = (k: string) => ({ metadata: { namespace, name: 'a' }, data: { k } });
    t.expect((await kube.apply(ConfigMap, map(odd))).data).toEqual({ k: odd });
    await t.expect(kube.apply(ConfigMap, map('2'), { fieldManager: 'other' })).rejects.toThrow(ConflictError);
    t.expect((await kube.apply(ConfigMap, map('2'), { fieldManager: 'other', force: true })).data).toEqual({ k: '2' });
  });

  test('list in pages, watch, and delete a collection', async (t) => {
    const { admin: kube, namespace, put } = await scene(t);
    for (const name of 'abc') await put(name, '', { name });
    const first = await kube.list(ConfigMap, { namespace, limit: 2 });
    const rest = await kube.list(ConfigMap, { namespace, limit: 2, continue: first.continue });
    const all = await kube.list(ConfigMap, { namespace });
    t.expect([[...first.items, ...rest.items], rest.continue]).toEqual([all.items, undefined]);
    t.expect(all.items[0]).toEqual(await kube.get(ConfigMap, { namespace, name: 'a' }));
    await kube.deleteCollection(ConfigMap, { namespace, labelSelector: 'name=b' });
    for await (const event of kube.watch(ConfigMap, { namespace, resourceVersion: all.resourceVersion })) {
      if (event.type === 'BOOKMARK') continue;
      t.expect(event).toMatchObject({ type: 'DELETED', object: { metadata: { name: 'b' } } });
      break;
    }
    t.expect((await kube.list(ConfigMap, { namespace })).items).toHaveLength(2);
  });

  test('subresources, eviction, access reviews and discovery', async (t) => {
    const { admin: kube, namespace, plane } = await scene(t);
    const { spec } = podDraft(namespace, '');
    const template = { metadata: { labels: { a: 'b' } }, spec };
    const metadata = { namespace, name: 'web' };
    await kube.create(Deployment, { metadata, spec: { replicas: 1, selector: { matchLabels: { a: 'b' } }, template } });
    await kube.subresource(Deployment, metadata, 'scale', { method: 'PATCH', body: { spec: { replicas: 0 } } });
    t.expect((await kube.get(Deployment, metadata)).spec?.replicas).toBe(0);
    const pod = await kube.create(Pod, podDraft(namespace, 'p', { inert: true }));
    await kube.evict(pod);
    await t.expect(kube.get(Pod, pod)).rejects.toThrow(NotFoundError);

    const nobody = await (await plane.addUser(uniqueName())).connect();
    const access = { verb: 'list', resource: Pod, namespace };
    t.expect([await kube.can(access), await nobody.can(access)]).toEqual([true, false]);
    await t.expect(nobody.list(Pod, { namespace })).rejects.toThrow(ForbiddenError);

    const found = await Promise.all(
      ['po', 'Deployment', 'leases.coordination.k8s.io', 'ns'].map((text) => kube.resolve(text)),
    );
    t.expect(found.map(({ kind, namespaced }) => `${kind} ${namespaced}`)).toEqual([
      'Pod true',
      'Deployment true',
      'Lease true',
      'Namespace false',
    ]);
    await t.expect(kube.resolve('nope')).rejects.toThrow('no resource called "nope"');
  });

  test('retryOnConflict loses no increment', async (t) => {
    const { admin: kube, put } = await scene(t);
    const counter = await put('counter', '0');
    const increment = async () => {
      const map = await kube.get(ConfigMap, counter);
      await kube.update(ConfigMap, { ...map, data: { value: String(Number(map.data?.value) + 1) } });
    };
    await Promise.all(Array.from({ length: 8 }, () => retryOnConflict(increment)));
    t.expect((await kube.get(ConfigMap, counter)).data).toEqual({ value: '8' });
  });
});

describe.concurrent('a write that would lose data is refused', () => {
  test('an integer beyond 2^53, with its path', async (t) => {
    const { admin: kube, plane, namespace, proxy } = await scene(t);
    const group = `${uniqueName()}.example.com`;
    const openAPIV3Schema = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
    const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema } }];
    const names = { kind: 'Count', plural: 'counts' };
    await plane.installCrd({
      metadata: { name: `counts.${group}` },
      spec: { group, scope: 'Namespaced', names, versions },
    });
    const Count = resource<KubeObject & { spec: object }>({ ...names, group, version: 'v1', namespaced: true });
    const kubectl = new Spawned(plane.binaries.kubectl as string, ['create', '-f', '-', '--validate=false'], {
      kubeconfig: proxy.kubeconfig,
    });
    kubectl.child.stdin.end(
      `{"apiVersion":"${group}/v1","kind":"Count","metadata":{"namespace":"${namespace}","name":"c"},"spec":{"ids":[9007199254740993]}}`,
    );
    t.expect(await kubectl.exited).toMatchObject({ code: 0 });
    const count = await kube.get(Count, { namespace, name: 'c' });
    await t.expect(kube.update(Count, count)).rejects.toThrow(/^cannot write spec\.ids\[0\]: .* beyond 2\^53/);
    t.expect(await kube.get(Count, count)).toEqual(count);
  });

  test('an object cut down by select or metadataOnly, even when copied', async (t) => {
    const { admin: kube, factory, namespace, put } = await scene(t);
    const map = await put('a', 'precious');
    const informers = [
      factory.informer(ConfigMap, { select: ['metadata.labels'] }),
      factory.informer(ConfigMap, { metadataOnly: true }),
    ];
    await factory.start();
    const listed = await kube.list(ConfigMap, { namespace, metadataOnly: true });
    for (const cut of [...informers.map((informer) => informer.get(map)), listed.items[0]]) {
      await t
        .expect(kube.update(ConfigMap, structuredClone(cut) as never))
        .rejects.toThrow(/would erase the other fields/);
    }
    t.expect(await kube.get(ConfigMap, map)).toEqual(map);
  });
});

test("a user's text stays text in a URL", async (t) => {
  const { kube, proxy, namespace, put } = await scene(t);
  await put('a');
  for (const name of ['..', 'a/status', 'a%2Fb', ''])
    await t.expect(kube.get(ConfigMap, { namespace, name })).rejects.toThrow(UsageError);
  await t.expect(kube.delete(Namespace, '')).rejects.toThrow(UsageError);
  t.expect(proxy.requests).toEqual([]);
  await t.expect(kube.get(ConfigMap, { namespace, name: 'a?x=1#y' })).rejects.toThrow('configmaps "a?x=1#y" not found');
  const fieldSelector = 'metadata.name=a&limit\\=1 +';
  t.expect((await kube.list(ConfigMap, { namespace, fieldSelector })).items).toEqual([]);
  t.expect(proxy.requests.at(-1)?.query.fieldSelector).toBe(fieldSelector);
});
