import { Manager, offlineClient, Pod } from 'kinform';
import { expect, onTestFinished, test } from 'vitest';
import { holders } from '../../test/claim/support.ts';
import { freshNamespace, sharedPlane } from '../../test/support/plane.ts';
import { spawnTs } from '../../test/support/process.ts';
import { addSandboxController, Sandbox, sandboxOperator } from './sandboxes.ts';
import { keepSpares, poolOfSpares } from './spares.ts';

const here = (name) => new URL(name, import.meta.url);

async function setUp() {
  const plane = await sharedPlane();
  const kube = await plane.connect();
  const namespace = await freshNamespace(kube);
  const add = (name) => kube.create(Sandbox, { metadata: { namespace, name } });
  /** Each Sandbox's name, by the pod in its status. */
  const recorded = async () => {
    const { items } = await kube.list(Sandbox, { namespace });
    return Object.fromEntries(
      items.flatMap(({ metadata, status }) => (status?.pod ? [[status.pod, metadata.name]] : [])),
    );
  };
  return { plane, kube, namespace, add, recorded, held: () => holders(kube, namespace) };
}

test('a Sandbox whose status write fails twice holds one pod, and one that never has a status leaks none', async () => {
  const { plane, kube, namespace, add, recorded, held } = await setUp();
  const proxy = await plane.proxy();
  const client = await proxy.connect();
  const spares = { namespace, name: 'p', spare: 4, image: 'example.invalid/app:1' };
  await keepSpares(kube, spares);
  const pool = poolOfSpares(client, spares);
  await pool.start();
  await expect.poll(() => pool.available).toBe(4);
  const twice = proxy.inject({ match: '/sandboxes/a/status', times: 2, respond: { status: 400 } });
  const always = proxy.inject({ match: '/sandboxes/b/status', respond: { status: 400 } });
  const manager = new Manager(client, { namespaces: [namespace], onError: () => {} });
  addSandboxController(manager, pool);
  const stop = new AbortController();
  const running = manager.run({ signal: stop.signal, handleSignals: false });
  onTestFinished(async () => {
    stop.abort();
    await running.finally(() => pool.stop());
  });

  const [, b] = await Promise.all([add('a'), add('b')]);
  await expect.poll(async () => [Object.values(await recorded()), always.hits > 2]).toEqual([['a'], true]);
  expect([twice.hits, Object.values(await held()).sort()]).toEqual([2, ['a', 'b']]);
  await kube.delete(Sandbox, b);
  await expect.poll(held).toEqual(await recorded());
});

test('the operator keeps each Sandbox on its pod across a crash, and replaces a deleted pod, with only the Role of its manifests', async () => {
  const { plane, kube, namespace, add, recorded, held } = await setUp();
  const offline = offlineClient();
  const declared = sandboxOperator(offline, namespace, poolOfSpares(offline, { namespace, name: 'sandboxes' }));
  const user = await plane.deploy(
    await declared.manifests({ name: 'sandbox-operator', namespace, image: 'example.invalid/op:1' }),
  );
  const start = () => spawnTs(here('operator.ts'), [], { kubeconfig: user.kubeconfig });
  const names = ['a', 'b', 'c', 'd', 'e'];
  const crashing = start();
  await Promise.all(names.map(add));
  await expect.poll(async () => Object.values(await recorded()).sort()).toEqual(names);
  await crashing.kill('SIGKILL');

  const [[lost, orphan], ...others] = Object.entries(await held());
  const operator = start();
  await add('f');
  await expect.poll(async () => Object.values(await recorded())).toContain('f');
  await kube.delete(Pod, { namespace, name: lost });
  await expect
    .poll(async () => Object.entries(await recorded()).find(([, name]) => name === orphan)?.[0] ?? lost)
    .not.toBe(lost);
  await expect.poll(held).toEqual(await recorded());
  expect(await held()).toMatchObject(Object.fromEntries(others));

  await Promise.all([...names, 'f'].map((name) => kube.delete(Sandbox, { namespace, name })));
  await expect.poll(async () => [await held(), (await kube.list(Sandbox, { namespace })).items]).toEqual([{}, []]);
  const { code, stderr } = await operator.kill('SIGTERM');
  expect([code, stderr.match(/ (WARN|ERROR) .*/g)]).toEqual([0, null]);
});
