import { type KubeObject, resource } from 'kinform';
import { uniqueName } from '../support/plane.ts';

/** A CRD in a group of its own, whose objects may hold anything. */
export function widgets(group = `${uniqueName()}.example.com`, plural = 'widgets') {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced' as const,
      names: { kind: 'Widget', plural },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  };
  const Widget = resource<KubeObject & { status?: unknown }>({
    group,
    version: 'v1',
    kind: 'Widget',
    plural,
    namespaced: true,
  });
  return { crd, Widget };
}
