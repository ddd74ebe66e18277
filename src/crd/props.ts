// Small operations on the schema of a CRD.
import type { JSONSchemaProps } from '../api/generated/apiextensions.ts';
import type { Place } from './place.ts';

export type Props = JSONSchemaProps;

export const PRESERVE = 'x-kubernetes-preserve-unknown-fields';
export const INT_OR_STRING = 'x-kubernetes-int-or-string';
export const RULES = 'x-kubernetes-validations';

/** The server keeps whatever it is given here. */
export const ANY_VALUE: Props = Object.freeze({ [PRESERVE]: true, nullable: true });

/** The keywords among `names` that `schema` has. */
export function pick(schema: object, names: readonly string[]): Props {
  return Object.fromEntries(Object.entries(schema).filter(([name, it]) => names.includes(name) && it !== undefined));
}

export function omit(schema: object, names: readonly string[]): Record<string, unknown> {
  return Object.fromEntries(Object.entries(schema).filter(([name]) => !names.includes(name)));
}

export function isEmpty(schema: object): boolean {
  return Object.keys(schema).length === 0;
}

/** Adds checks to a schema. One that needs a keyword which is taken goes into `allOf`. */
export function withChecks(schema: Props, ...checks: readonly Props[]): Props {
  const all = { ...schema };
  for (const check of checks) {
    const taken = Object.keys(check).some((keyword) => keyword in all);
    Object.assign(all, taken ? { allOf: [...(all.allOf ?? []), check] } : check);
  }
  return all;
}

/** On the server, null passes no `enum`, even one that lists it. It skips `allOf`, so the enum moves there. */
export function nullable({ enum: values, ...schema }: Props): Props {
  return { ...schema, nullable: true, ...(values && { allOf: [...(schema.allOf ?? []), { enum: values }] }) };
}

/** A value that the server stores as it comes, in the place of `parts`, whose shape a CRD cannot describe. */
export function unchecked(parts: readonly unknown[], shape: string, at: Place): Props {
  if (parts.some(needsServer)) {
    at.refuse(`a CRD cannot describe ${shape}, so the defaults, CEL rules and list types in it would not apply`);
  } else at.lose(shape);
  return ANY_VALUE;
}

/** Whether a schema holds anything that only the server acts on. */
export function needsServer(schema: unknown): boolean {
  if (typeof schema !== 'object' || schema === null) return false;
  const { properties = {}, items, additionalProperties, allOf, anyOf, oneOf } = schema as Props;
  const below = [Object.values(properties), items, additionalProperties, allOf, anyOf, oneOf].flat();
  return !isEmpty(pick(schema, ['default', RULES, 'x-kubernetes-list-type'])) || below.some(needsServer);
}

/** CEL cannot read a value that has no type, nor a list or map of such values. */
export function visibleToCel(schema: Props): boolean {
  const inner = (schema.items ?? schema.additionalProperties) as Props | undefined;
  return inner ? visibleToCel(inner) : schema.type !== undefined || schema[INT_OR_STRING] === true;
}
