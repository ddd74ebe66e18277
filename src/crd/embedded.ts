import type { JSONSchemaProps } from '../api/generated/apiextensions.ts';
import { UsageError } from '../core/errors.ts';
import { EMBEDDED_SCHEMAS } from './embedded-schemas.ts';

const names = new WeakMap<object, string>();
let schemas: ReadonlyMap<string, unknown> | undefined;

/**
 * Gives a field the schema of a built-in type, as in
 * `z.custom<corev1.PodTemplateSpec>(embedded('corev1.PodTemplateSpec'))`, or the same with Valibot's `custom`.
 * The function that it returns takes any object: the server checks what is inside.
 */
export function embedded(type: string): (value: unknown) => boolean {
  schemaNamed(type);
  const check = (value: unknown): boolean => typeof value === 'object' && value !== null && !Array.isArray(value);
  names.set(check, type);
  return check;
}

/** The type's name, if `embedded` made this check. */
export function embeddedName(check: unknown): string | undefined {
  return typeof check === 'function' ? names.get(check) : undefined;
}

/** The structural schema of a built-in type, with those that it contains written out. */
export function embeddedSchema(type: string): JSONSchemaProps {
  return JSON.parse(JSON.stringify(schemaNamed(type)), (_key, value) => {
    if (typeof value?.$ref !== 'string') return value;
    const { $ref, ...own } = value;
    return { ...embeddedSchema($ref), ...own };
  });
}

function schemaNamed(type: string): unknown {
  schemas ??= new Map(Object.entries(JSON.parse(EMBEDDED_SCHEMAS)));
  if (schemas.has(type)) return schemas.get(type);
  const meant = [...schemas.keys()].find((name) => name.endsWith(`.${String(type).split('.').at(-1)}`));
  const advice = meant ? `write "${meant}"` : 'name a spec or a part of one, such as "corev1.PodTemplateSpec"';
  throw new UsageError(`cannot embed ${JSON.stringify(type)}; ${advice}`);
}
