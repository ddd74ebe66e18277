import { once } from 'node:events';
import { connect } from 'node:net';
import { ConfigMap, NotFoundError, TimeoutError, UsageError } from 'kinform';
import { startControlPlane } from 'kinform/testing';
import { expect, onTestFinished, test } from 'vitest';

test('two API servers share one etcd and one address, fail one at a time, and end with the control plane', async () => {
  await expect(startControlPlane({ apiServers: 3 })).rejects.toThrow('apiServers is 1 or 2');
  const plane = await startControlPlane({ apiServers: 2 });
  onTestFinished(() => plane.stop());
  const [first, second] = [plane.apiServer(0), plane.apiServer(1)];
  const nextServers = async (count: number) => {
    const found: number[] = [];
    while (found.length < count) found.push(await plane.apiServerOf(await plane.connect()));
    return found;
  };
  expect(() => plane.apiServer(2)).toThrow(UsageError);
  expect(() => plane.balance([])).toThrow(UsageError);
  plane.balance([1, 1, 0]);
  expect(await nextServers(4)).toEqual([1, 1, 0, 1]);

  const snapshot = await plane.snapshot();
  const direct = await plane.connect({ server: first.url });
  const map = await (await plane.connect({ server: second.url })).create(ConfigMap, {
    metadata: { namespace: 'default', name: 'shared' },
  });
  await first.freeze();
  await expect(direct.request({ path: '/version', timeoutMs: 300 })).rejects.toThrow(TimeoutError);
  await first.recover();
  expect(await direct.get(ConfigMap, map)).toEqual(map);

  await second.kill();
  await expect(second.freeze()).rejects.toThrow('has been killed');
  expect(await nextServers(2)).toEqual([0, 0]);

  await first.cutOffFromEtcd();
  expect(await plane.apiServerOf(direct)).toBe(0);
  await expect(direct.get(ConfigMap, map, { timeoutMs: 300 })).rejects.toThrow(TimeoutError);

  await plane.restore(snapshot);
  for (const { url } of [first, second]) {
    await expect((await plane.connect({ server: url })).get(ConfigMap, map)).rejects.toThrow(NotFoundError);
  }

  await first.freeze();
  await plane.stop();
  for (const { url } of [plane, first, second]) {
    await expect(once(connect(Number(new URL(url).port), '127.0.0.1'), 'connect')).rejects.toThrow('ECONNREFUSED');
  }
  expect(plane.crashed.aborted).toBe(false);
}, 240_000);
