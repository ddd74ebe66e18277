import { Pod, Pool } from 'kinform';
import { expect, onTestFinished, test } from 'vitest';
import { freshNamespace, podDraft, sharedPlane, uniqueName } from '../../test/support/plane.ts';
import { spawnTs } from '../../test/support/process.ts';
import { WarmPool } from './warm-pool.ts';

test('six jobs on three spares each get a pod of their own, on the documented rights', async () => {
  const plane = await sharedPlane();
  const kube = await plane.connect();
  const namespace = await freshNamespace(kube);
  const rules = [
    { apiGroups: [''], resources: ['pods'], verbs: ['get', 'list', 'watch', 'patch', 'delete'] },
    { apiGroups: ['apps'], resources: ['deployments'], verbs: ['create', 'patch'] },
  ];
  const { kubeconfig } = await plane.addUser(uniqueName(), { namespace, rules });
  const example = spawnTs('examples/warm-pool/main.ts', [], { kubeconfig });
  expect(await example.exited).toMatchObject({ code: 0, stderr: '' });
  expect(new Set(example.lines.map((line) => line.split(' ').at(-1))).size).toBe(6);
  const owners = async () =>
    (await kube.list(Pod, { namespace })).items.map(({ metadata }) => metadata.labels['claimed-by']);
  await expect.poll(owners).toEqual([undefined, undefined, undefined]);
});

test("a crashed holder's pod is thrown away, not used again", async () => {
  const kube = await (await sharedPlane()).connect();
  const namespace = await freshNamespace(kube);
  const add = (name) => kube.create(Pod, podDraft(namespace, name, { labels: { pool: 'p' } }));
  await add('dirty');
  const crashed = new Pool(kube, Pod, { namespace, label: 'claimed-by', ttlMs: 1000 });
  await crashed.start();
  await crashed.claim('crashed');
  await crashed.stop();

  const pool = new WarmPool(kube, { namespace, name: 'p', spare: 0, image: 'example.invalid/app:1' });
  onTestFinished(() => pool.stop());
  await pool.start();
  const ranOn = pool.run('job', async (pod) => pod.metadata.name);
  await expect.poll(async () => (await kube.list(Pod, { namespace })).items).toEqual([]);
  await add('clean');
  expect(await ranOn).toBe('clean');
});
