import { ConfigMap, connect, Manager, resource, UsageError, WorkQueue } from 'kinform';
import { describe, test } from 'vitest';
import { scene } from '../cache/scene.ts';

describe.concurrent('a slip', () => {
  test('in the options of a write is refused, and changes nothing', async (t) => {
    const { admin: kube, namespace, put } = await scene(t);
    const map = await put('a');
    for (const [call, word] of [
      [() => kube.deleteCollection(ConfigMap, { namespace, selector: 'x=y' }), 'selector'],
      [() => kube.delete(ConfigMap, map, { dryrun: true }), 'dryrun'],
      [() => kube.delete(ConfigMap, map, { preconditions: { UID: 'other' } }), 'UID'],
      [() => kube.patch(ConfigMap, map, { data: { k: 'v' } }, { dry: true }), 'dry'],
      [() => kube.list(ConfigMap, { namespaces: [namespace] }), 'namespaces'],
      [() => connect({ kubeConfig: 'other' }), 'kubeConfig'],
    ]) {
      await t.expect(call()).rejects.toThrow(`has no option "${word}"`);
    }
    await t
      .expect(kube.delete(ConfigMap, map, { signal: new AbortController() }))
      .rejects.toThrow('must be an AbortSignal');
    t.expect(await kube.get(ConfigMap, map)).toEqual(map);
  });

  test('in a read of the cache is refused, not answered wrongly', async (t) => {
    const { factory, put } = await scene(t);
    const map = await put('a', 'x', { app: 'web' });
    const maps = factory.informer(ConfigMap);
    const slim = factory.informer(ConfigMap, { select: ['data'] });
    await factory.start();
    t.expect(() => maps.list({ labelSelector: 'app=api' })).toThrow('"labelSelector"');
    t.expect(() => maps.get('a')).toThrow('is not a namespace/name');
    t.expect(() => maps.subscribe({ onAdded() {} })).toThrow(UsageError);
    t.expect(() => slim.list({ selector: '!app' })).toThrow('metadata.labels');
    await t.expect(maps.waitFor(map, Boolean, { timeout: 1 })).rejects.toThrow('"timeout"');
  });

  test('in a resource, a queue or a manager is named', async (t) => {
    const { admin: kube } = await scene(t);
    const Absent = resource({
      group: 'absent.test',
      version: 'v1',
      kind: 'Thing',
      plural: 'things',
      namespaced: false,
    });
    await t.expect(kube.get(Absent, 'a')).rejects.toThrow('check that its CRD is installed');
    await t.expect(kube.get('configmaps', 'shop/a')).rejects.toThrow('name a resource');
    t.expect(() => new WorkQueue().add('a', { delay: 5 })).toThrow('"delay"');
    t.expect(() => new Manager(kube, { probes: 0 })).toThrow('probes takes an object');
    t.expect(() => new Manager(kube, { leaderElection: { name: 'a', leaseDurationMs: 15 } })).toThrow('milliseconds');
  });
});
