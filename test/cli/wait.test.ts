import { Pod } from 'kinform';
import { expect, test } from 'vitest';
import { addPods, isWatch, setUp } from '../claim/support.ts';
import { kinformCli } from '../support/process.ts';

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

test('wait finishes once a pod is Ready', async () => {
  const { run, pods, makeReady } = await commands(2);
  const wait = run('wait pod/pod-1 --for condition=ready');
  await wait.waitFor('waiting for');
  await makeReady(pods[1]);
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
