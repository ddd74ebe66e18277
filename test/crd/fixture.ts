import {
  CustomResourceDefinition,
  crdOf,
  type DefinedResource,
  type DefineResourceOptions,
  defineResource,
  InvalidError,
  type Kube,
} from 'kinform';
import { onTestFinished } from 'vitest';
import { sharedPlane, uniqueName } from '../support/plane.ts';

/** A resource in a group that no other test uses. */
export function define(options: Pick<DefineResourceOptions, 'spec'> & Partial<DefineResourceOptions>): DefinedResource {
  const group = `${uniqueName()}.example.com`;
  return defineResource({ group, version: 'v1', kind: 'App', plural: 'apps', namespaced: false, ...options });
}

/** Installs the CRD until the test ends. */
export async function install(kube: Kube, ...versions: DefinedResource[]): Promise<void> {
  await (await sharedPlane()).installCrd(versions);
  onTestFinished(async () => void (await kube.delete(CustomResourceDefinition, crdOf(...versions).metadata.name)));
}

/** The spec as the server would store it, or its reason for refusing. */
export async function dryRun(
  kube: Kube,
  App: DefinedResource,
  spec: unknown,
): Promise<{ spec?: unknown; refusal?: string }> {
  try {
    return { spec: (await kube.create(App, { metadata: { name: 'a' }, spec }, { dryRun: true })).spec };
  } catch (error) {
    if (error instanceof InvalidError) return { refusal: error.message };
    throw error;
  }
}
