import type {
  CustomResourceDefinition,
  CustomResourceDefinitionVersion,
  JSONSchemaProps,
} from '../api/generated/apiextensions.ts';
import type { Draft } from '../api/object.ts';
import { qualifiedName } from '../api/resource.ts';
import { UsageError } from '../core/errors.ts';
import { type DefinedResource, isDefined } from './define.ts';
import type { StandardSchema } from './standard-schema.ts';
import { byPriority } from './version-order.ts';

/** The CustomResourceDefinition of a defined resource, given each of its versions. It sends no request. */
export function crdOf(...versions: readonly DefinedResource[]): Draft<CustomResourceDefinition> {
  const [first] = versions;
  if (!first || !versions.every(isDefined)) throw new UsageError('crdOf takes what defineResource returns');
  const oldest = versions.toSorted((a, b) => byPriority(a.version, b.version))[0];
  const stored = versions.find(({ definition }) => definition.storage) ?? oldest;
  const { group, kind, plural, namespaced, shortNames, categories } = first.definition;
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: qualifiedName(first) },
    spec: {
      group,
      names: { kind, plural, ...(shortNames && { shortNames }), ...(categories && { categories }) },
      scope: namespaced ? 'Namespaced' : 'Cluster',
      conversion: { strategy: 'None' },
      versions: versions.map((version) => versionOf(version, version === stored)),
    },
  };
}

function versionOf({ definition }: DefinedResource, storage: boolean): CustomResourceDefinitionVersion {
  const text = { type: 'string' };
  const observedGeneration = { type: 'integer' };
  const conditions = {
    type: 'array',
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': ['type'],
    items: {
      type: 'object',
      required: ['type'],
      properties: {
        type: text,
        status: text,
        reason: text,
        message: text,
        lastTransitionTime: text,
        observedGeneration,
      },
    },
  };
  const own = definition.status && schemaOf(definition.status);
  const status = { ...own, type: 'object', properties: { ...own?.properties, conditions, observedGeneration } };
  const properties = { spec: schemaOf(definition.spec), status };
  const columns = definition.printerColumns?.map((column) => ({ type: 'string', ...column }));
  return {
    name: definition.version,
    served: definition.served ?? true,
    storage,
    schema: { openAPIV3Schema: { type: 'object', required: ['spec'], properties } },
    subresources: { status: {} },
    ...(columns && { additionalPrinterColumns: columns }),
  };
}

function schemaOf(schema: StandardSchema): JSONSchemaProps {
  return { ...schema['~standard'].jsonSchema.input({ target: 'openapi-3.0' as never }) };
}
