import { CustomResourceDefinition, type Kube, type KubeObject, resource } from 'kinform';
import type { ControlPlaneHandle } from 'kinform/testing';
import { uniqueName } from './plane.ts';

/** A kind that no other test uses, whose CRD is not installed yet. */
export function optionalKind(plane: ControlPlaneHandle, admin: Kube, group = `${uniqueName()}.example.com`) {
  const names = { kind: 'Thing', plural: 'things' };
  const name = `things.${group}`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = (served: boolean) => [
    { name: 'v1', served, storage: true, schema },
    { name: 'v2', served: true, storage: false, schema },
  ];
  return {
    Thing: resource<KubeObject>({ ...names, group, version: 'v1', namespaced: true }),
    install: (scope: 'Namespaced' | 'Cluster' = 'Namespaced') =>
      plane.installCrd({ metadata: { name }, spec: { group, scope, names, versions: versions(true) } }),
    uninstall: () => admin.delete(CustomResourceDefinition, name),
    /** Whether the CRD serves `Thing`'s version. It always serves another. */
    serve: (served: boolean) => admin.patch(CustomResourceDefinition, name, { spec: { versions: versions(served) } }),
  };
}
