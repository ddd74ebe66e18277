import { Pod } from 'kinform';
import { expect, test } from 'vitest';
import { kinformCli } from '../support/process.ts';
import { setUp } from './support.ts';

async function commands(count) {
  const scene = await setUp(count);
  const run = (line) => kinformCli([...line.split(' '), '-n', scene.namespace], { kubeconfig: scene.proxy.kubeconfig });
  const makeReady = (pod) =>
    scene.admin.patch(
      Pod,
      pod,
      { status: { conditions: [{ type: 'Ready', status: 'True' }] } },
      { subresource: 'status' },
    );
  return { ...scene, run, makeReady };
}

test('claim prints a name or exits 3, and release obeys the holder alone', async () => {
  const { run, held } = await commands(1);
  expect(await run('claim po -l pool=warm --label claimed-by=a').exited).toMatchObject({ code: 0, stdout: 'pod-0\n' });
  const [none, stranger] = await Promise.all([
    run('claim pods -l pool=warm --label claimed-by=b --wait 50ms').exited,
    run('release pod/pod-0 --label claimed-by=b').exited,
  ]);
  expect(none).toMatchObject({ code: 3, stdout: '', stderr: expect.stringContaining('nothing is free among 1 pods') });
  expect(stranger).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('is held by "a"') });
  expect(await run('release pod pod-0 --label claimed-by=a').exited).toMatchObject({
    code: 0,
    stdout: 'pod/pod-0 released\n',
  });
  expect(await held()).toEqual({});
});

test('claim --wait finishes once a pod is Ready', async () => {
  const { run, pods, makeReady, proxy } = await commands(2);
  const claim = run('claim pods --label claimed-by=a --for condition=Ready --wait 1m -o name');
  await expect.poll(() => proxy.requests.some(({ query }) => query.labelSelector === '!claimed-by')).toBe(true);
  await makeReady(pods[1]);
  expect(await claim.exited).toMatchObject({ code: 0, stdout: 'pod/pod-1\n' });
});
