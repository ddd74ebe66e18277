import type { CustomResourceDefinition, CustomResourceDefinitionVersion } from '../api/generated/apiextensions.ts';
import type { Draft } from '../api/object.ts';
import { qualifiedName } from '../api/resource.ts';
import { UsageError } from '../core/errors.ts';
import { type DefinedResource, type DefineResourceOptions, isDefined } from './define.ts';
import { pathOptions } from './field-paths.ts';
import { objectSchema } from './object-schema.ts';
import { oldestFirst } from './version-order.ts';

/**
 * The CustomResourceDefinition of a defined resource, given each of its versions. It sends no request.
 * It throws a UsageError that names each rule which neither the CRD nor a webhook would enforce.
 */
export function crdOf(...versions: readonly DefinedResource[]): Draft<CustomResourceDefinition> {
  const [first] = versions;
  if (!(first && versions.every(isDefined))) {
    throw new UsageError('crdOf takes each version of one resource, as defineResource returns it');
  }
  const definitions = versions.map(({ definition }) => definition).sort((a, b) => oldestFirst(a.version, b.version));
  checkAgreement(first.definition, definitions);
  const stored = storedAmong(definitions, first.kind);
  const { group, kind, plural, namespaced } = first;
  const gathered = (option: 'shortNames' | 'categories'): string[] | undefined => {
    const names = [...new Set(definitions.flatMap((definition) => definition[option] ?? []))];
    return names.length > 0 ? names : undefined;
  };
  const crd: Draft<CustomResourceDefinition> = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: qualifiedName(first) },
    spec: {
      group,
      names: { kind, plural, shortNames: gathered('shortNames'), categories: gathered('categories') },
      scope: namespaced ? 'Namespaced' : 'Cluster',
      conversion: { strategy: 'None' },
      versions: definitions.map((definition) => versionOf(definition, definition === stored)),
    },
  };
  // Plain JSON that shares nothing, so that the caller may edit it, and YAML of it has no aliases.
  return JSON.parse(JSON.stringify(crd));
}

function checkAgreement(first: DefineResourceOptions, sorted: readonly DefineResourceOptions[]): void {
  for (const [index, other] of sorted.entries()) {
    const field = (['group', 'kind', 'plural', 'namespaced'] as const).find((name) => other[name] !== first[name]);
    if (field) {
      throw new UsageError(
        `the versions of a CRD must agree on ${field}, but ${first.version} has ${first[field]} and ` +
          `${other.version} has ${other[field]}; call crdOf once for each resource`,
      );
    }
    if (other.version === sorted[index - 1]?.version) {
      throw new UsageError(`crdOf was given ${first.kind} ${other.version} twice`);
    }
  }
}

function storedAmong(sorted: readonly DefineResourceOptions[], kind: string): DefineResourceOptions {
  const chosen = sorted.filter(({ storage }) => storage);
  const stored = chosen[0] ?? sorted.find(({ storage }) => storage === undefined);
  if (!stored || chosen.length > 1) {
    throw new UsageError(`one version of ${kind} must be stored, but ${chosen.length} say storage: true`);
  }
  return stored;
}

function versionOf(definition: DefineResourceOptions, storage: boolean): CustomResourceDefinitionVersion {
  const { version, served = true, deprecated } = definition;
  const schema = objectSchema(definition);
  return {
    name: version,
    served,
    storage,
    ...(deprecated && { deprecated: true }),
    ...(deprecated && typeof deprecated === 'string' && { deprecationWarning: deprecated }),
    ...pathOptions(definition, schema),
    schema: { openAPIV3Schema: schema },
  };
}
