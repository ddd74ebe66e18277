// The keywords that pass into a CRD as they are: descriptions, defaults, CEL rules and list types.
import type { Place } from './place.ts';
import { PRESERVE, type Props } from './props.ts';

const LIST_KEYS = 'x-kubernetes-list-map-keys';
export const LIST_TYPE = 'x-kubernetes-list-type';
const RULES = 'x-kubernetes-validations';

/** On a union these belong to the whole, and not to each branch. */
export const ANNOTATIONS = [
  'description',
  'title',
  'example',
  'externalDocs',
  'default',
  RULES,
  LIST_TYPE,
  LIST_KEYS,
  PRESERVE,
  'x-kubernetes-map-type',
  'x-kubernetes-embedded-resource',
];

/** Adds the annotations in `given` to a schema, and refuses those that the server would ignore or reject. */
export function annotate(bare: Props, given: Props, at: Place): Props {
  if (given.default === null) at.refuse('the server ignores a default of null; make the field optional');
  const rules = [bare[RULES] ?? [], given[RULES] ?? []].flat();
  if (rules.some((it) => typeof it?.rule !== 'string')) at.refuse(`${RULES} must be a list of { rule, message }`);
  const schema = {
    ...bare,
    ...(given[LIST_KEYS] && { [LIST_TYPE]: 'map' }),
    ...given,
    ...(rules.length > 0 && { [RULES]: rules }),
  };
  const items = schema.items as Props | undefined;
  if (given[LIST_TYPE] === 'atomic' && bare[LIST_TYPE] === 'set') at.refuse('a list with uniqueItems cannot be atomic');
  if (schema[LIST_TYPE] && !items) at.refuse(`only a list can have ${LIST_TYPE} or ${LIST_KEYS}`);
  else if (schema[LIST_TYPE] === 'map') checkListKeys(schema[LIST_KEYS], items ?? {}, at);
  return schema;
}

function checkListKeys(keys: readonly string[] | undefined, { properties, required }: Props, at: Place): void {
  if (!Array.isArray(keys) || keys.length === 0) at.refuse(`a list of type map needs a list of names in ${LIST_KEYS}`);
  for (const key of Array.isArray(keys) ? keys : []) {
    const field = properties?.[key];
    const scalar = field && !field.nullable && field.type !== 'object' && field.type !== 'array';
    if (!(scalar && (required?.includes(key) || field.default !== undefined))) {
      at.refuse(
        `its key "${key}" must be a scalar field of the items that is required or has a default, and is not nullable`,
      );
    }
  }
}
