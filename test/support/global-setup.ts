import type { TestProject } from 'vitest/node';
import { type ControlPlaneAddress, startControlPlane } from '../../src/testing/index.ts';

declare module 'vitest' {
  interface ProvidedContext {
    plane: ControlPlaneAddress;
  }
}

export default async function setup(project: TestProject) {
  const plane = await startControlPlane({ controllerManager: true, kubelet: true });
  project.provide('plane', plane.address);
  // No test, and no process that one starts, may find the developer's own cluster.
  process.env.KUBECONFIG = `${plane.dir}/no-kubeconfig`;
  delete process.env.KUBERNETES_SERVICE_HOST;
  return () => plane.stop();
}
