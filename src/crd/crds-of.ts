import type { CustomResourceDefinition } from '../api/builtins.ts';
import type { Draft } from '../api/object.ts';
import { qualifiedName, type Resource } from '../api/resource.ts';
import { crdOf } from './crd.ts';
import { type DefinedResource, isDefined } from './define.ts';

/** One CRD for each kind among the defined resources, with all its versions. Other resources are passed over. */
export function crdsOf(resources: readonly Resource[]): Draft<CustomResourceDefinition>[] {
  const kinds = new Map<string, Set<DefinedResource>>();
  for (const resource of resources.filter(isDefined)) {
    kinds.set(qualifiedName(resource), (kinds.get(qualifiedName(resource)) ?? new Set()).add(resource));
  }
  return [...kinds.values()].map((versions) => crdOf(...versions));
}
