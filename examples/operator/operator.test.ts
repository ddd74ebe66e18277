import { Deployment, Event, Lease, offlineClient, Pod } from 'kinform';
import { expect, test } from 'vitest';
import { freshNamespace, sharedPlane, uniqueName } from '../../test/support/plane.ts';
import { spawnTs } from '../../test/support/process.ts';
import { App, appOperator } from './operator.ts';

const here = (name) => new URL(name, import.meta.url);

test('the operator runs an App from creation to garbage collection, with only the Roles of its manifests', async () => {
  const plane = await sharedPlane();
  const kube = await plane.connect();
  const namespace = await freshNamespace(kube);
  const place = { name: uniqueName('operator'), namespace: await freshNamespace(kube) };
  const manifests = await appOperator(offlineClient(), new Set()).manifests({
    ...place,
    image: 'example.invalid/op:1',
  });
  const user = await plane.deploy(manifests);
  const operator = spawnTs(here('main.ts'), [], { kubeconfig: user.kubeconfig });
  const key = `${namespace}/web`;
  const status = async () => (await kube.get(App, key)).status;
  const all = async (resource) => (await kube.list(resource, { namespace })).items;
  const ready = (generation, availableReplicas) => ({
    observedGeneration: generation,
    availableReplicas,
    conditions: [{ type: 'Ready', status: 'True', observedGeneration: generation }],
  });

  const app = await kube.create(App, { metadata: { namespace, name: 'web' }, spec: { image: 'web:1', replicas: 2 } });
  await operator.waitFor(`listed ${key}`);
  await expect.poll(status).toMatchObject(ready(1, 2));
  const first = await kube.get(Deployment, key);
  expect(first.metadata.ownerReferences).toMatchObject([{ uid: app.metadata.uid, controller: true }]);
  await expect.poll(async () => (await all(Event)).map(({ message }) => message)).toContain('2 replicas run web:1');

  await kube.patch(App, key, { spec: { replicas: 1 } });
  await expect.poll(status).toMatchObject(ready(2, 1));

  await kube.delete(Deployment, key);
  await expect
    .poll(async () => (await all(Deployment)).map(({ metadata }) => metadata.uid === first.metadata.uid))
    .toEqual([false]);

  await kube.delete(App, key);
  await operator.waitFor(`unlisted ${key}`);
  // The operator may not delete anything, so this is the garbage collector's work.
  await expect.poll(() => Promise.all([App, Deployment, Pod].map(all))).toEqual([[], [], []]);

  const { code, stderr } = await operator.kill('SIGTERM');
  expect([code, stderr.match(/ (WARN|ERROR) .*/g)]).toEqual([0, null]);
  expect((await kube.get(Lease, `${place.namespace}/app-operator`)).spec.holderIdentity).toBe('');
});
