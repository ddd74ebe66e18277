import { isDeepStrictEqual } from 'node:util';
import type { CustomResourceDefinition } from '../../api/builtins.ts';
import type { JSONSchemaProps } from '../../api/generated/apiextensions.ts';
import type { Draft } from '../../api/object.ts';
import { UsageError } from '../../core/errors.ts';
import type { Conversions } from '../../webhook/conversions.ts';

/**
 * Refuses a CRD with two versions that nothing converts between. Without any conversion, the server would only change
 * `apiVersion`, and prune the fields that the other version lacks.
 */
export function checkConvertible(crds: readonly Draft<CustomResourceDefinition>[], conversions: Conversions): void {
  for (const { metadata, spec } of crds) {
    const [first, ...others] = spec.versions;
    const hasWebhook = conversions.crdNames.includes(metadata.name as string);
    const stranded = others.find(({ name, schema }) =>
      hasWebhook
        ? !conversions.route(spec.names.kind, `${spec.group}/${first?.name}`, `${spec.group}/${name}`)
        : !isDeepStrictEqual(fieldsOf(schema?.openAPIV3Schema), fieldsOf(first?.schema?.openAPIV3Schema)),
    );
    if (stranded) {
      throw new UsageError(
        `nothing converts ${spec.names.kind} between ${first?.name} and ${stranded.name}; call manager.conversion`,
      );
    }
  }
}

/** A schema's fields and their types, without its rules and descriptions. */
function fieldsOf(schema: JSONSchemaProps | boolean | readonly unknown[] | undefined): unknown {
  if (typeof schema !== 'object') return schema;
  const { type, properties = {}, items, additionalProperties } = schema as JSONSchemaProps;
  const fields = Object.fromEntries(Object.entries(properties).map(([name, field]) => [name, fieldsOf(field)]));
  return [type, fields, fieldsOf(items), fieldsOf(additionalProperties)];
}
