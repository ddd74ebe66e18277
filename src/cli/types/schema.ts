import { Fields } from '../../client/config/fields.ts';
import { LimitError } from '../../core/errors.ts';
import type { Field, NamedType, Type } from './declarations.ts';
import { type Names, pascalCase } from './names.ts';

export const MAX_DEPTH = 100;
/** YAML aliases can make a small file stand for a huge schema, so what is counted is the schema. */
const MAX_SCHEMA_SIZE = 16 * 1024 * 1024;
const FIELD_SIZE = 64;

const UNKNOWN = keyword('unknown');
const SCALARS = new Map<string, 'string' | 'number' | 'boolean'>([
  ['string', 'string'],
  ['integer', 'number'],
  ['number', 'number'],
  ['boolean', 'boolean'],
]);

interface Place {
  /** Names the whole schema in errors. */
  readonly subject: string;
  /** Such as `.spec.ports[*]`. */
  readonly path: string;
  /** What a type declared here is called. */
  readonly name: string;
  readonly depth: number;
}

/**
 * Turns structural schemas into types.
 * `allOf`, `anyOf`, `oneOf` and `not` are left out, since in a structural schema they only restrict values.
 */
export class SchemaConverter {
  readonly #names: Names;
  #size = 0;

  constructor(names: Names) {
    this.#names = names;
  }

  /** The type of a whole object, under a name that is already declared. */
  convert(schema: Fields, name: string): NamedType {
    const place = { subject: schema.subject, path: '', name, depth: 0 };
    const description = this.#enter(schema, place);
    return {
      kind: 'named',
      name,
      description,
      type: this.#struct(schema, place, identity('StoredMeta'), ['metadata']),
    };
  }

  #value(node: Fields, place: Place): Pick<Field, 'type' | 'description'> {
    const description = this.#enter(node, place);
    const shape = this.#shape(node, place);
    const nullable = node.flag('nullable') && shape !== UNKNOWN;
    return { type: nullable ? union([shape, keyword('null')]) : shape, description };
  }

  /** Checks the limits, and gives the node's description. */
  #enter(node: Fields, { subject, depth }: Place): string {
    if (depth > MAX_DEPTH) throw new LimitError(`${subject} nests deeper than the limit of ${MAX_DEPTH} levels`);
    if (node.raw('$ref')) throw node.error('a CRD cannot use "$ref"; write the schema out in its place');
    const description = node.text('description') ?? '';
    this.#count(FIELD_SIZE + description.length, subject);
    return description;
  }

  #count(size: number, subject: string): void {
    this.#size += size;
    if (this.#size > MAX_SCHEMA_SIZE) {
      throw new LimitError(`${subject} takes the schemas past the limit of ${MAX_SCHEMA_SIZE >> 20} MiB in all`);
    }
  }

  #shape(node: Fields, place: Place): Type {
    if (node.flag('x-kubernetes-int-or-string')) return union([keyword('number'), keyword('string')]);
    const type = node.text('type') ?? (node.raw('properties') ? 'object' : undefined);
    if (type === undefined) return UNKNOWN;
    if (type === 'object') return this.#object(node, place);
    if (type === 'array') return this.#array(node, place);
    const scalar = SCALARS.get(type);
    if (!scalar) throw node.error('"type" must be object, array, string, integer, number or boolean');
    const values = node.list('enum').filter((value) => value !== null) as (string | number | boolean)[];
    if (values.some((value) => typeof value !== scalar || (scalar === 'number' && !Number.isFinite(value)))) {
      throw node.error(`each item of "enum" must be a ${scalar}${scalar === 'string' ? '; put it in quotes' : ''}`);
    }
    for (const value of values) this.#count(String(value).length + 4, place.subject);
    if (values.length === 0) return keyword(scalar);
    return union([...new Set(values)].map((value) => ({ kind: 'literal', value })));
  }

  #array(node: Fields, place: Place): Type {
    const inner = step(place, '[*]', 'Item');
    const { type } = this.#value(at(node.raw('items'), inner), inner);
    if (type.kind === 'keyword' || type.kind === 'named') return { kind: 'array', item: type };
    return { kind: 'array', item: { kind: 'named', name: this.#names.declare(inner.name), type } };
  }

  #object(node: Fields, place: Place): Type {
    if (node.flag('x-kubernetes-embedded-resource')) {
      const name = this.#names.declare(place.name);
      return { kind: 'named', name, type: this.#struct(node, place, identity('ObjectMeta'), ['apiVersion', 'kind']) };
    }
    if (node.child('properties').keys().length > 0) {
      return { kind: 'named', name: this.#names.declare(place.name), type: this.#struct(node, place, {}, []) };
    }
    const values = node.raw('additionalProperties');
    if (typeof values !== 'object') {
      return { kind: 'object', fields: [{ key: undefined, type: isOpen(node) ? UNKNOWN : keyword('never') }] };
    }
    const inner = step(place, '.*', 'Value');
    const { type, description } = this.#value(at(values, inner), inner);
    return { kind: 'object', fields: [{ key: undefined, type: union(alternatives(type)), description }] };
  }

  /** `given` are the fields that the server supplies, whatever the schema says of them. */
  #struct(node: Fields, place: Place, given: Readonly<Record<string, Type>>, always: string[]): Type {
    const declared = node.child('properties');
    const own = declared
      .keys()
      .filter((key) => !Object.hasOwn(given, key))
      .map((key) => {
        this.#count(key.length, place.subject);
        const inner = step(place, `.${key}`, pascalCase(key) || 'Field');
        return { key, ...this.#value(at(declared.raw(key), inner), inner) };
      });
    const listed = node.texts('required');
    this.#count(listed.length, place.subject);
    const required = new Set([...always, ...listed]);
    const all = [...Object.entries(given).map(([key, type]) => ({ key, type })), ...own];
    const fields: Field[] = all.map((field) => ({ ...field, optional: !required.has(field.key) }));
    if (isOpen(node)) fields.push({ key: undefined, type: UNKNOWN });
    return { kind: 'object', fields };
  }
}

function keyword(text: string): Type {
  return { kind: 'keyword', text };
}

function union(members: Type[]): Type {
  return members.length === 1 && members[0] ? members[0] : { kind: 'union', members };
}

function alternatives(type: Type): Type[] {
  return type.kind === 'union' ? type.members.flatMap(alternatives) : [type];
}

function identity(metadata: 'StoredMeta' | 'ObjectMeta'): Record<string, Type> {
  return { apiVersion: keyword('string'), kind: keyword('string'), metadata: keyword(`kinform.${metadata}`) };
}

function isOpen(node: Fields): boolean {
  return node.flag('x-kubernetes-preserve-unknown-fields') || Boolean(node.raw('additionalProperties'));
}

function step({ subject, path, name, depth }: Place, segment: string, word: string): Place {
  return { subject, path: path + segment, name: name + word, depth: depth + 1 };
}

function at(schema: unknown, { path, subject }: Place): Fields {
  return new Fields(schema, `${path} of ${subject}`);
}
