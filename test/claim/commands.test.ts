import { Pod } from 'kinform';
import { expect, test } from 'vitest';
import { kinformCli } from '../support/process.ts';
import { addPods, isWatch, setUp } from './support.ts';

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

test('claim --wait and wait both finish once a pod is Ready', async () => {
  const { run, pods, makeReady, proxy } = await commands(2);
  const claim = run('claim pods --label claimed-by=a --for condition=Ready --wait 1m -o name');
  const wait = run('wait pod/pod-1 --for condition=ready');
  await wait.waitFor('waiting for');
  await expect.poll(() => proxy.requests.some(({ query }) => query.labelSelector === '!claimed-by')).toBe(true);
  await makeReady(pods[1]);
  expect(await claim.exited).toMatchObject({ code: 0, stdout: 'pod/pod-1\n' });
  expect(await wait.exited).toMatchObject({ code: 0, stdout: 'pod/pod-1 condition met\n' });
});

test('wait --for delete sees a pod that was replaced during an outage', async () => {
  const { run, pods, admin, namespace, proxy } = await commands(1);
  const wait = run('wait pod/pod-0 --for delete');
  await wait.waitFor('waiting for');
  const outage = proxy.inject({ match: isWatch, respond: { status: 503 } });
  proxy.reset();
  await wait.waitFor('still trying');
  await admin.delete(Pod, pods[0]);
  await addPods(admin, namespace, 1);
  outage.remove();
  expect(await wait.exited).toMatchObject({ code: 0, stdout: 'pod/pod-0 deleted\n' });
});

test('a timeout exits 3, and wrong usage 2', async () => {
  const { run } = await commands(1);
  const lines = ['wait pod/pod-0 --for condition=Ready --timeout 300ms', 'wait nonsense/a --for delete'];
  expect(await Promise.all(lines.map((line) => run(line).exited))).toMatchObject([
    { code: 3, stdout: '', stderr: expect.stringContaining('timed out after 300 ms') },
    { code: 2, stdout: '', stderr: expect.stringContaining('no resource called "nonsense"') },
  ]);
});
