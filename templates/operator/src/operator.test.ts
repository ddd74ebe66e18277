import { Deployment, type Kube, offlineClient } from 'kinform';
import { type ControlPlane, startControlPlane } from 'kinform/testing';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { createManager, NAME } from './operator.ts';
import { App } from './schema.ts';

// The first run may have to install etcd and kube-apiserver.
vi.setConfig({ hookTimeout: 600_000, testTimeout: 120_000 });
const eventually = <T>(read: () => Promise<T>) => expect.poll(read, { timeout: 60_000 });

let plane: ControlPlane;
let kube: Kube;

// A real API server on loopback, with the common workload controllers. A stand-in for the kubelet marks pods Ready.
beforeAll(async () => {
  plane = await startControlPlane({
    controllerManager: { controllers: ['job', 'cronjob'] },
    kubelet: true,
    crds: [App],
  });
  kube = await plane.connect();
  // The operator has the Roles from its own manifests, so a missing right fails here and not in production.
  const manifests = await createManager(offlineClient()).manifests({ name: NAME, namespace: 'ops', image: 'unused' });
  const account = await plane.deploy(manifests);
  await plane.run(createManager(await account.connect()));
});
afterAll(() => plane?.stop());

test('runs the image, reports when it is ready, and cleans up', async () => {
  const metadata = { namespace: 'default', name: 'web' };
  const app = await kube.create(App, { metadata, spec: { image: 'nginx:1.27' } });
  expect(app.spec.replicas).toBe(1);
  expect(app.metadata.labels).toEqual({ 'example.com/team': 'unassigned' });

  await eventually(() => kube.get(App, app)).toMatchObject({
    status: { availableReplicas: 1, conditions: [{ type: 'Ready', status: 'True' }] },
  });

  await kube.delete(App, app);
  await eventually(() => kube.get(Deployment, metadata).catch((error) => error.code)).toBe(404);
});

test('refuses an image that is not pinned', async () => {
  const metadata = { namespace: 'default', name: 'unpinned' };
  await expect(kube.create(App, { metadata, spec: { image: 'nginx:latest' } })).rejects.toThrow('pin the image');
});
