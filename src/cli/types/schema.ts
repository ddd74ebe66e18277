import type { JSONSchema } from 'json-schema-to-typescript';
import { Fields } from '../../client/config/fields.ts';
import { LimitError } from '../../core/errors.ts';
import { type Names, pascalCase } from './names.ts';

export const MAX_DEPTH = 100;
/** YAML aliases can make a small file stand for a huge schema, so what is counted is the schema. */
const MAX_SCHEMA_SIZE = 16 * 1024 * 1024;
const FIELD_SIZE = 64;

const UNKNOWN = 'unknown';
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
 * Turns structural schemas into the generator's input. That input is built afresh, keyword by keyword: the generator
 * pastes `tsType` into its output and follows `$ref`, so nothing that a CRD says is handed over as it stands.
 * `allOf`, `anyOf`, `oneOf` and `not` are left out, since in a structural schema they only restrict values.
 */
export class SchemaConverter {
  readonly #names: Names;
  #size = 0;

  constructor(names: Names) {
    this.#names = names;
  }

  /** The schema of a whole object, whose type is declared under `placeholder`. */
  convert(schema: Fields, placeholder: string): JSONSchema {
    const place = { subject: schema.subject, path: '', name: this.#names.resolve(placeholder), depth: 0 };
    const description = this.#enter(schema, place);
    const identity = {
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: meta('StoredMeta'),
    } as const;
    return { ...this.#struct(schema, place, identity, ['metadata']), title: placeholder, ...description };
  }

  #value(node: Fields, place: Place): JSONSchema {
    const description = this.#enter(node, place);
    const shape = this.#shape(node, place);
    const nullable = node.flag('nullable') && shape.tsType !== UNKNOWN;
    // A named type takes its description along, and would leave the field without one.
    const wrapped = nullable ? { anyOf: [shape, { type: 'null' } as const] } : shape.title ? { anyOf: [shape] } : shape;
    return { ...wrapped, ...description };
  }

  /** Checks the limits, and gives the node's description if it has one. */
  #enter(node: Fields, { subject, depth }: Place): JSONSchema {
    if (depth > MAX_DEPTH) throw new LimitError(`${subject} nests deeper than the limit of ${MAX_DEPTH} levels`);
    if (node.raw('$ref')) throw node.error('a CRD cannot use "$ref"; write the schema out in its place');
    const description = node.text('description') ?? '';
    this.#count(FIELD_SIZE + description.length, subject);
    return description.trim() ? { description: toComment(description) } : {};
  }

  #count(size: number, subject: string): void {
    this.#size += size;
    if (this.#size > MAX_SCHEMA_SIZE) {
      throw new LimitError(`${subject} takes the schemas past the limit of ${MAX_SCHEMA_SIZE >> 20} MiB in all`);
    }
  }

  #shape(node: Fields, place: Place): JSONSchema {
    if (node.flag('x-kubernetes-int-or-string')) return { type: ['number', 'string'] };
    const type = node.text('type') ?? (node.raw('properties') ? 'object' : undefined);
    if (type === undefined) return { tsType: UNKNOWN };
    if (type === 'object') return this.#object(node, place);
    if (type === 'array') return this.#array(node, place);
    const scalar = SCALARS.get(type);
    if (!scalar) throw node.error('"type" must be object, array, string, integer, number or boolean');
    const values = node.list('enum').filter((value) => value !== null) as (string | number | boolean)[];
    if (values.some((value) => typeof value !== scalar || (scalar === 'number' && !Number.isFinite(value)))) {
      throw node.error(`each item of "enum" must be a ${scalar}${scalar === 'string' ? '; put it in quotes' : ''}`);
    }
    for (const value of values) this.#count(String(value).length + 4, place.subject);
    return values.length > 0 ? { enum: values } : { type: scalar };
  }

  /** The item is always one word, which is what lets `readonly` be put before it afterwards. */
  #array(node: Fields, place: Place): JSONSchema {
    const inner = step(place, '[*]', 'Item');
    const { description: _, ...item } = this.#value(at(node.raw('items'), inner), inner);
    const [only] = item.anyOf?.length === 1 ? item.anyOf : [];
    const word = item.tsType === UNKNOWN || SCALARS.has(item.type as string);
    return { type: 'array', items: only ?? (word ? item : { ...item, title: this.#names.declare(inner.name) }) };
  }

  #object(node: Fields, place: Place): JSONSchema {
    if (node.flag('x-kubernetes-embedded-resource')) {
      const title = this.#names.declare(place.name);
      const identity = {
        apiVersion: { type: 'string' },
        kind: { type: 'string' },
        metadata: meta('ObjectMeta'),
      } as const;
      return { title, ...this.#struct(node, place, identity, ['apiVersion', 'kind']) };
    }
    if (node.child('properties').keys().length > 0) {
      return { title: this.#names.declare(place.name), ...this.#struct(node, place, {}, []) };
    }
    const values = node.raw('additionalProperties');
    if (typeof values !== 'object') {
      return { type: 'object', additionalProperties: { tsType: isOpen(node) ? UNKNOWN : 'never' } };
    }
    const inner = step(place, '.*', 'Value');
    return { type: 'object', additionalProperties: this.#value(at(values, inner), inner) };
  }

  /** `given` are the fields that the server supplies, whatever the schema says of them. */
  #struct(node: Fields, place: Place, given: Readonly<Record<string, JSONSchema>>, always: string[]): JSONSchema {
    const declared = node.child('properties');
    const fields = declared
      .keys()
      .filter((key) => !Object.hasOwn(given, key))
      .map((key): [string, JSONSchema] => {
        this.#count(key.length, place.subject);
        const inner = step(place, `.${key}`, pascalCase(key) || 'Field');
        return [key, this.#value(at(declared.raw(key), inner), inner)];
      });
    const properties = Object.fromEntries([...Object.entries(given), ...fields]);
    const required = node.texts('required');
    this.#count(required.length, place.subject);
    return {
      type: 'object',
      properties,
      required: [...always, ...required].filter((key) => Object.hasOwn(properties, key)),
      additionalProperties: isOpen(node),
    };
  }
}

function meta(name: 'StoredMeta' | 'ObjectMeta'): JSONSchema {
  return { tsType: `kinform.${name}` };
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

/** Prose that cannot end its comment, or be read as a tag such as `@internal`, which tools act on. */
function toComment(description: string): string {
  return description
    .trim()
    .replace(/\r\n?|[\p{Zl}\p{Zp}]/gu, '\n')
    .replace(/(?!\n)[\p{Cc}\p{Bidi_Control}]/gu, ' ')
    .replaceAll('*/', '*\\/')
    .replace(/(?<!\w)@/g, '\\@');
}
