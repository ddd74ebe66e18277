import type { CustomResourceDefinition } from '../api/builtins.ts';
import type { Draft } from '../api/object.ts';
import { qualifiedName, type Resource } from '../api/resource.ts';
import { groupBy } from '../core/group-by.ts';
import { crdOf } from './crd.ts';
import { isDefined } from './define.ts';

/** One CRD for each kind among the defined resources, with all its versions. Other resources are passed over. */
export function crdsOf(resources: readonly Resource[]): Draft<CustomResourceDefinition>[] {
  const kinds = groupBy([...new Set(resources)].filter(isDefined), qualifiedName);
  return [...kinds.values()].map((versions) => crdOf(...versions));
}
