import { typeOf } from './json-schema.ts';
import type { Props } from './props.ts';

/**
 * `value` with the defaults of its fields, at every depth, as the server would store it.
 * The server runs CEL rules on a default as it is written, so a rule that reads a defaulted field would fail on `{}`.
 */
export function withDefaults(value: unknown, schema: Props | undefined): unknown {
  if (Array.isArray(value)) return value.map((item) => withDefaults(item, schema?.items as Props | undefined));
  if (!schema || typeOf(value) !== 'object') return value;
  const fields = new Map(Object.entries(schema.properties ?? {}));
  const defaults = [...fields].map(([name, field]) => [name, field.default]);
  const given = Object.entries(value as object).map(([name, field]) => [
    name,
    withDefaults(field, fields.get(name) ?? (schema.additionalProperties as Props | undefined)),
  ]);
  return Object.fromEntries([...defaults, ...given].filter(([, field]) => field !== undefined));
}
