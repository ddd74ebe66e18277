import { rm } from 'node:fs/promises';
import type { TestProject } from 'vitest/node';
import { type ControlPlaneAddress, startControlPlane } from '../../src/testing/index.ts';
import { compile } from './compile.ts';

declare module 'vitest' {
  interface ProvidedContext {
    plane: ControlPlaneAddress;
    compiled: string;
  }
}

const CRDS = ['chart/crds/podprotectors.yaml', 'examples/operator/crd.yaml', 'examples/warm-pool/crd.yaml'];

export default async function setup(project: TestProject) {
  const compiled = compile();
  project.provide('compiled', compiled);
  const crds = CRDS.map((path) => new URL(`../../${path}`, import.meta.url));
  const plane = await startControlPlane({
    controllerManager: { controllers: ['job', 'cronjob'] },
    kubelet: true,
    crds,
  });
  project.provide('plane', plane.address);
  // No test, and no process that one starts, may find the developer's own cluster.
  process.env.KUBECONFIG = `${plane.dir}/no-kubeconfig`;
  process.env.KUBERC = 'off';
  delete process.env.KUBERNETES_SERVICE_HOST;
  return async () => {
    await Promise.all([plane.stop(), rm(compiled, { recursive: true })]);
  };
}
