import { ConfigMap } from 'kinform';
import { describe, type TestContext, test } from 'vitest';
import { spawnTs } from '../support/process.ts';
import { isList, isStream, scene } from './scene.ts';

describe.concurrent.for([
  ['HTTP/2', true],
  ['HTTP/1.1', false],
] as const)('over %s, no event follows stop() and the process exits', ([, http2]) => {
  async function prepare(t: TestContext) {
    const parts = await scene(t, { http2 });
    await Promise.all([parts.put('a'), parts.put('b')]);
    const { kubeconfig } = parts.proxy;
    const run = (moment: string) =>
      spawnTs(new URL('stop.child.ts', import.meta.url), [moment, parts.namespace], { kubeconfig });
    return { ...parts, run };
  }

  test('during the first list', async (t) => {
    const { proxy, run } = await prepare(t);
    proxy.inject({ match: isStream, respond: { status: 422 } });
    const list = proxy.inject({ match: isList, respond: { status: 200, body: '{"items":[', keepOpen: true } });
    const child = run('list');
    await t.expect.poll(() => list.hits).toBe(1);
    child.child.stdin.end();
    t.expect(await child.exited).toMatchObject({ code: 0, stdout: 'stopping\nStoppedError\n', stderr: '' });
  });

  test('during a reconnect', async (t) => {
    const { proxy, run } = await prepare(t);
    const child = run('reconnect');
    await child.waitFor('started');
    proxy.reset();
    proxy.partition();
    await t.expect.poll(() => proxy.connections).toBe(1);
    child.child.stdin.end();
    t.expect(await child.exited).toMatchObject({ code: 0, stdout: 'add\nadd\nstarted\nstopping\n', stderr: '' });
  });

  test('during a handler', async (t) => {
    const child = (await prepare(t)).run('handler');
    t.expect(await child.exited).toMatchObject({ code: 0, stdout: 'add\nstopping\nStoppedError\n', stderr: '' });
  });

  test('and closing the client leaves no socket', async (t) => {
    const { factory, kube, proxy } = await prepare(t);
    const maps = factory.informer(ConfigMap);
    await factory.start();
    t.expect(proxy.connections).toBeGreaterThan(0);
    await kube.close();
    await t.expect.poll(() => [proxy.connections, maps.freshness.state]).toEqual([0, 'stopped']);
  });
});
