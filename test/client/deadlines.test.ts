import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigMap, connect, TimeoutError } from 'kinform';
import { describe, test } from 'vitest';

const TIMEOUT_MS = 1000;
const list = { kind: 'ConfigMapList', apiVersion: 'v1', metadata: { resourceVersion: '7' }, items: [] };
const ref = { namespace: 'a', name: 'b' };

/** A real server cannot be made to answer slowly. This one sends spaces for twice the timeout, and then `last`. */
async function trickling({ onTestFinished }, last?: string) {
  const server = createServer(async (_, response) => {
    response.writeHead(200, { 'content-type': 'application/json' });
    for (let piece = 0; piece < 40; piece++) {
      response.write(' ');
      await sleep(TIMEOUT_MS / 20);
    }
    if (last) response.end(last);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const clusters = [{ name: 'c', cluster: { server: `http://127.0.0.1:${server.address().port}` } }];
  const kubeconfigText = JSON.stringify({ clusters, contexts: [{ name: 'c', context: { cluster: 'c' } }] });
  const kube = await connect({ kubeconfigText, context: 'c', requestTimeoutMs: TIMEOUT_MS });
  onTestFinished(async () => {
    await kube.close();
    server.close();
  });
  return kube;
}

describe.concurrent('requestTimeoutMs', () => {
  test('does not cut off a list or a log that keeps arriving', async (t) => {
    const kube = await trickling(t, JSON.stringify(list));
    const [listed, log] = await Promise.all([kube.list(ConfigMap), kube.logs(ref)]);
    t.expect(listed.resourceVersion).toBe('7');
    t.expect(log).toContain('ConfigMapList');
  });

  test('ends a read that falls silent halfway', async (t) => {
    await t.expect((await trickling(t)).list(ConfigMap)).rejects.toThrow(TimeoutError);
  });

  test("is a whole deadline for a write, as a read's own timeoutMs is", async (t) => {
    const kube = await trickling(t, JSON.stringify(list));
    await Promise.all([
      t.expect(kube.patch(ConfigMap, ref, {})).rejects.toThrow(TimeoutError),
      t.expect(kube.list(ConfigMap, { timeoutMs: TIMEOUT_MS })).rejects.toThrow(TimeoutError),
    ]);
  });
});

test('a stalled event loop is not taken for a silent server', async (t) => {
  const listing = (await trickling(t, JSON.stringify(list))).list(ConfigMap);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1.2 * TIMEOUT_MS);
  t.expect((await listing).resourceVersion).toBe('7');
});
