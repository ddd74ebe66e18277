import type { TestProject } from 'vitest/node';
import { type ControlPlaneAddress, startControlPlane } from '../../src/testing/index.ts';

declare module 'vitest' {
  interface ProvidedContext {
    plane: ControlPlaneAddress;
  }
}

const CRDS = ['chart/crds/podprotectors.yaml', 'examples/operator/crd.yaml'];

export default async function setup(project: TestProject) {
  const crds = CRDS.map((path) => new URL(`../../${path}`, import.meta.url));
  const plane = await startControlPlane({ controllerManager: true, kubelet: true, crds });
  project.provide('plane', plane.address);
  // No test, and no process that one starts, may find the developer's own cluster.
  process.env.KUBECONFIG = `${plane.dir}/no-kubeconfig`;
  delete process.env.KUBERNETES_SERVICE_HOST;
  return () => plane.stop();
}
