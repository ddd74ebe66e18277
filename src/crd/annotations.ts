// The keywords that pass into a CRD as they are: descriptions, defaults, CEL rules and list types.
import { isDeepStrictEqual } from 'node:util';
import { withDefaults } from './defaults.ts';
import type { Place } from './place.ts';
import { PRESERVE, type Props, RULES, visibleToCel } from './props.ts';

const LIST_KEYS = 'x-kubernetes-list-map-keys';
export const LIST_TYPE = 'x-kubernetes-list-type';
const MAP_TYPE = 'x-kubernetes-map-type';
const EMBEDDED_RESOURCE = 'x-kubernetes-embedded-resource';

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
  MAP_TYPE,
  EMBEDDED_RESOURCE,
];

/** Adds the annotations in `given` to a schema, and refuses those that the server would ignore or reject. */
export function annotate(bare: Props, given: Props, at: Place): Props {
  if (given.default === null) at.refuse('the server ignores a default of null; make the field optional');
  const rules = [bare[RULES] ?? [], given[RULES] ?? []]
    .flat()
    .filter((rule, index, all) => all.findIndex((other) => isDeepStrictEqual(other, rule)) === index);
  if (rules.some((it) => typeof it?.rule !== 'string')) at.refuse(`${RULES} must be a list of { rule, message }`);
  if (rules.length > 0 && !visibleToCel(bare)) {
    at.refuse('a CEL rule cannot read a value that has no type; make it an object that keeps unknown fields');
  }
  if (given[EMBEDDED_RESOURCE] && bare.type !== 'object') {
    at.refuse(`only an object can have ${EMBEDDED_RESOURCE}; make it one that keeps unknown fields`);
  }
  if (given[LIST_TYPE] === 'atomic' && bare[LIST_TYPE] === 'set') at.refuse('a list with uniqueItems cannot be atomic');
  const schema = {
    ...bare,
    ...(given[LIST_KEYS] && { [LIST_TYPE]: 'map' }),
    ...given,
    ...(given.default !== undefined && { default: withDefaults(given.default, bare) }),
    ...(rules.length > 0 && { [RULES]: rules }),
  };
  return schema[LIST_TYPE] ? typedList(schema, at) : schema;
}

/** Checks the items of a list against its list type. */
function typedList(list: Props, at: Place): Props {
  const type = list[LIST_TYPE];
  const items = list.items as Props | undefined;
  if (!items) at.refuse(`only a list can have ${LIST_TYPE} or ${LIST_KEYS}`);
  else if (type !== 'atomic' && items.nullable) at.refuse(`the items of a list of type ${type} must not allow null`);
  else if (type === 'map') checkListKeys(list[LIST_KEYS], items, at);
  // The server wants the objects in a set to be replaced whole.
  return type === 'set' && items?.type === 'object' ? { ...list, items: { ...items, [MAP_TYPE]: 'atomic' } } : list;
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
