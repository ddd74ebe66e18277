import { ConfigMap, Pod } from 'kinform';
import { expect, test } from 'vitest';
import { addPods, commands, isWatch } from '../claim/support.ts';
import { freshNamespace, uniqueName } from '../support/plane.ts';
import { kinformCli, Spawned } from '../support/process.ts';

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

const reports = (names, ending) => names.map((name) => `pod/${name} ${ending}`).sort();

test('wait reports each of several objects as it is done, and names those that are left', async () => {
  const { run, pods, makeReady, admin, namespace } = await commands(3);
  await makeReady(pods[0]);
  const wait = run('wait pods pod-0 pod-1 pod-2 pod-1 --for condition=Ready');
  const mixed = run(`wait po/pod-0 configmap/late namespace/${namespace} --for create`);
  expect(await run('wait pod/pod-0 pod/pod-1 --for condition=Ready --timeout 0').exited).toMatchObject({
    code: 3,
    stdout: 'pod/pod-0 condition met\n',
    stderr: 'error: still waiting for pod/pod-0, pod/pod-1 to have Ready=True; 1 of 2 left: pod/pod-1\n',
  });
  await Promise.all([wait.waitFor('2 of 3 left: pod/pod-1, pod/pod-2'), mixed.waitFor('1 of 3 left: configmap/late')]);
  await makeReady(pods[2]);
  await wait.waitFor('pod/pod-2 condition met');
  await Promise.all([makeReady(pods[1]), admin.create(ConfigMap, { metadata: { namespace, name: 'late' } })]);
  expect(await Promise.all([wait.exited, mixed.exited])).toMatchObject([
    { code: 0, stdout: 'pod/pod-0 condition met\npod/pod-2 condition met\npod/pod-1 condition met\n' },
    { code: 0, stdout: `pod/pod-0 created\nnamespace/${namespace} created\nconfigmap/late created\n` },
  ]);
});

test.each([2, 7])(
  'wait follows the %i pods that matched at first, through relabelling and an outage',
  async (count) => {
    const { run, pods, admin, namespace, proxy, label } = await commands(count);
    const wait = run('wait pods -l pool=warm --for delete');
    await wait.waitFor(`${count} of ${count} left`);
    await label('pod-0', { pool: null });
    await addPods(admin, namespace, 1, 'newcomer');
    const outage = proxy.inject({ respond: { status: 503 } });
    proxy.reset();
    await wait.waitFor('still trying');
    await Promise.all(pods.slice(1).map((pod) => admin.delete(Pod, pod)));
    outage.remove();
    const names = pods.map(({ metadata }) => metadata.name);
    await expect.poll(() => wait.lines.sort()).toEqual(reports(names.slice(1), 'deleted'));
    await admin.delete(Pod, pods[0]);
    expect([(await wait.exited).code, wait.lines.sort()]).toEqual([0, reports(names, 'deleted')]);
  },
);

test('wait -A tells namesakes apart, and waits on a field', async () => {
  const { admin, proxy } = await commands(0);
  const name = uniqueName();
  const create = async () => admin.create(ConfigMap, { metadata: { namespace: await freshNamespace(admin), name } });
  const [last, ...others] = await Promise.all(Array.from({ length: 7 }, create));
  const finish = (map) => admin.patch(ConfigMap, map, { data: { 'job.state': 'done' } });
  const args = [
    'wait',
    'cm',
    '-A',
    `--field-selector=metadata.name=${name}`,
    '--for=jsonpath={.data.job\\.state}=done',
  ];
  const wait = kinformCli(args, { kubeconfig: proxy.kubeconfig });
  await wait.waitFor('7 of 7 left');
  await Promise.all(others.map(finish));
  expect(await kinformCli([...args, '--timeout=0'], { kubeconfig: proxy.kubeconfig }).exited).toMatchObject({
    code: 3,
    stderr: expect.stringContaining(`1 of 7 left: configmap/${name} in namespace "${last.metadata.namespace}"\n`),
  });
  await expect.poll(() => wait.lines.length).toBe(6);
  await finish(last);
  expect(await wait.exited).toMatchObject({ code: 0, stdout: `configmap/${name} condition met\n`.repeat(7) });
});

test('a selection prints and exits as kubectl does', async () => {
  const { run, plane, proxy, namespace } = await commands(2);
  const compare = async (line, code) => {
    const args = [...line.split(' '), '-n', namespace, '--cache-dir', `${plane.kubeconfig}.cache`];
    const kubectl = new Spawned(plane.binaries.kubectl, args, { kubeconfig: proxy.kubeconfig });
    const [ours, { stdout, code: theirs }] = await Promise.all([run(line).exited, kubectl.exited]);
    expect([ours.stdout, ours.code, theirs], line).toEqual([stdout, code, code]);
  };
  await Promise.all([
    compare('wait pods,secrets --all --for jsonpath={.status.phase}=Pending', 0),
    compare('wait pods -l pool --field-selector metadata.name!=pod-0 --for jsonpath={.spec}', 0),
    compare('wait pods -l pool=cold --for condition=Ready', 1),
    compare('wait pods -l pool=cold --for delete', 0),
    compare('wait pods --field-selector nonsense=1 --for delete', 1),
    compare('wait pods --all --for jsonpath={.spec.containers}=app', 1),
  ]);
});

test('wait --for create with a selector waits for the first match', async () => {
  const { run, label } = await commands(2);
  const wait = run('wait pods -l pool=cold --for create');
  await wait.waitFor('nothing matches yet');
  await label('pod-1', { pool: 'cold' });
  expect(await wait.exited).toMatchObject({ code: 0, stdout: 'pod/pod-1 created\n' });
});

test('wait needs only a Role that names the objects', async () => {
  const { plane, namespace } = await commands(2);
  const rule = { apiGroups: [''], resources: ['pods'], verbs: ['list', 'watch'], resourceNames: ['pod-0', 'pod-1'] };
  const user = await plane.addUser(uniqueName(), { namespace, rules: [rule] });
  const { kubeconfig } = await plane.proxy({ user });
  const run = (...names) => kinformCli(['wait', 'pods', ...names, '--for=create', '-n', namespace], { kubeconfig });
  expect(await Promise.all([run('pod-0', 'pod-1').exited, run('pod-0', 'other').exited])).toMatchObject([
    { code: 0, stdout: 'pod/pod-0 created\npod/pod-1 created\n', stderr: '' },
    { code: 1, stderr: expect.stringMatching(/cannot (list|watch) pods/) },
  ]);
});

test('a timeout says whether the server was answering', async () => {
  // The commands run together, and those that must first reach the server get the time to do so on a busy machine.
  const timeOut = async (timeout, before, after?) => {
    const { run, proxy } = await commands(1);
    before?.(proxy);
    const wait = run(`wait pod/pod-0 --for condition=Ready --timeout ${timeout}`);
    await after?.(proxy, wait);
    const { code, stderr } = await wait.exited;
    return [code, stderr.trim().split('\n').at(-1)];
  };
  const fail = async (proxy, wait) => {
    await wait.waitFor('waiting for');
    const outage = proxy.inject({ respond: { status: 503 } });
    proxy.reset();
    await wait.waitFor('still trying');
    return outage;
  };
  const outcomes = await Promise.all([
    timeOut('8s', undefined, async (proxy, wait) => (await fail(proxy, wait)).remove()),
    timeOut('8s', undefined, fail),
    timeOut('1s', (proxy) => proxy.partition()),
    timeOut('1s', (proxy) => proxy.inject({ match: '/pods', hang: true })),
  ]);
  const unknown = [3, expect.stringMatching(/^error: timed out .*; without an answer from the API server/)];
  expect(outcomes).toEqual([
    [3, 'error: timed out after 8000 ms waiting for pod/pod-0 to have Ready=True'],
    ...Array(3).fill(unknown),
  ]);
});

test('wait refuses a bad command line, and no argument can steer the terminal', async () => {
  const { run } = await commands(1);
  const clear = '\u001b[2J';
  const outcomes = await Promise.all(
    [
      'wait pod/pod-0 -A --for delete',
      `wait pod/pod-0 --for jsonpath={.a[${clear}]}`,
      `wait pod/pod-0 --for jsonpath={.status.phase}=${clear} --timeout 0`,
      `wait pod/${clear},x=y --for delete`,
    ].map((line) => run(line).exited),
  );
  expect(outcomes).toMatchObject([
    { code: 2, stderr: expect.stringContaining('give -n in place of -A') },
    { code: 2, stderr: expect.stringContaining('at character 5 of the JSONPath') },
    { code: 3, stderr: expect.stringContaining('{.status.phase}=\\u001b[2J') },
    { code: 0, stdout: 'pod/\\u001b[2J,x=y deleted\n' },
  ]);
  expect(outcomes.map(({ stdout, stderr }) => stdout + stderr).join()).not.toContain(clear);
});
