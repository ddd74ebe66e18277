import { type JsonSchema, type Subschema, typeOf } from './json-schema.ts';
import type { Place } from './place.ts';
import { isEmpty, type Props } from './props.ts';
import { amongNumbers } from './scalars.ts';

/** The checks for `not`, which may exclude values or combinations of fields. */
export function negate(negation: Subschema, { type }: Props, at: Place): Props[] {
  const { anyOf, const: only, enum: listed, required, ...others } = negation as JsonSchema;
  if (isEmpty(others) && Object.keys(negation).length === 1) {
    if (anyOf) return anyOf.flatMap((branch) => negate(branch, { type }, at));
    if (required && type === 'object') return [{ not: { required } }];
    const numeric = type === 'integer' || type === 'number';
    const values = (listed ?? [only]).filter((value) => (numeric ? typeof value === 'number' : typeOf(value) === type));
    if (!required)
      return values.length > 0 ? [{ not: numeric ? amongNumbers(values as number[]) : { enum: values } }] : [];
  }
  at.lose('this use of "not"');
  return [];
}
