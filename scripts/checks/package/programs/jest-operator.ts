// A test as a user of Jest writes it. It starts a control plane, so that the test kit runs in Jest's sandbox too.
import assert from 'node:assert/strict';
import { ConfigMap, Manager, NotFoundError } from 'kinform';
import { startControlPlane } from 'kinform/testing';

declare function test(name: string, body: () => Promise<void>, timeoutMs: number): void;

test('a controller runs', async () => {
  const plane = await startControlPlane();
  try {
    const kube = await plane.connect();
    await kube.create(ConfigMap, { metadata: { namespace: 'default', name: 'parent' }, data: { a: 'b' } });
    const manager = new Manager(kube, { namespaces: ['default'], metrics: { host: '127.0.0.1', port: 0 } });
    const stop = new AbortController();
    manager.controller(ConfigMap).reconcile(async (parent, ctx) => {
      await ctx.apply(ConfigMap, { metadata: { name: 'child' }, data: parent.data });
      stop.abort();
    });
    await manager.run({ signal: stop.signal });
    assert.equal((await kube.get(ConfigMap, 'default/child')).data?.a, 'b');
    await assert.rejects(kube.get(ConfigMap, 'default/none'), NotFoundError);
  } finally {
    await plane.stop();
  }
}, 120_000);
