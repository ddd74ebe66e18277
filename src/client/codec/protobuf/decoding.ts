import { UnknownFieldError } from '../codec.ts';
import { countKeys } from '../share.ts';
import { type Fields, isRecord } from '../wire.ts';
import { Cursor, DELIMITED, malformed, VARINT } from './cursor.ts';
import type { Property } from './layout.ts';
import { readScalar, readText } from './scalars.ts';
import type { Field, Message, Scalar } from './schema.ts';
import type { Spellings } from './spellings.ts';

const EMPTY = Object.freeze({});
const MAP_KEY = (1 << 3) | DELIMITED;
const MAP_VALUE = 2 << 3;

/**
 * Decodes one object, straight into frozen plain objects of the JSON shape.
 *
 * Each value is read beside `like`, the value in the same place of an object decoded earlier. Where the two are
 * equal the result is `like` itself, and nothing is allocated. `spare` is the same place in a second object, for
 * branches that the first lacks. Sharing is thus exact, and a subtree goes with its last holder.
 */
export class Decoding extends Cursor {
  /** The properties of the messages being read, innermost last. They become an object only if it is a new one. */
  readonly #properties: Property[] = new Array(48);
  readonly #values: unknown[] = new Array(48);
  #top = 0;
  /** The latest new object of each message, and list of each field. A pod's containers often have equal mounts and states. */
  readonly #latest = new Map<Message | Field, object>();
  readonly #spellings: Spellings | undefined;
  /** The object has no earlier version, so whatever equals `like` is shared with another object. */
  readonly #isNew: boolean;

  constructor(bytes: Buffer, at: number, spellings?: Spellings, isNew = false) {
    super(bytes, at);
    this.#spellings = spellings;
    this.#isNew = isNew;
  }

  object(message: Message, end: number, like?: Fields, spare?: Fields): Fields {
    const base = this.#top;
    const same = this.#fields(message, end, like, spare);
    const top = this.#top;
    this.#top = base;
    if (same && like !== undefined && countKeys(like) === top - base) return like;
    if (top === base) return EMPTY;
    const twin = this.#latest.get(message) as Fields | undefined;
    if (twin !== undefined && this.#isPushed(twin, base, top)) return twin;
    return this.#built(message, message.layouts.build(this.#properties, this.#values, base, top));
  }

  /** Pushes a message's properties, and returns whether `like` has each of them with the same value. */
  #fields(message: Message, end: number, like: Fields | undefined, spare: Fields | undefined): boolean {
    const { fields, nullable, constants } = message;
    const base = this.#top;
    let same = true;
    for (let index = 0; index < constants.length; index++) {
      const [property, value] = constants[index] as Message['constants'][number];
      this.#push(property, value);
      same &&= like?.[property.name] === value;
    }
    let previous = 0;
    while (this.at < end) {
      const tag = this.tag(end);
      const number = tag >> 3;
      const field = number < fields.length ? fields[number] : undefined;
      if (field === undefined || field.form === 'skipped') {
        this.skip(tag, end);
        // Even an empty one: `false`, `0` and `{}` all say something where the field is a pointer.
        if (field === undefined && message.whole) throw unknownField(message, number, 'that the table lacks');
        continue;
      }
      if (tag !== field.tag) throw malformed(`field ${number} of ${message.name} has the wrong wire type`);
      if (number <= previous) throw unknownField(message, number, 'out of order');
      previous = number;
      if (field.omitsZero && this.at < end && this.bytes[this.at] === 0) {
        this.at++;
      } else if (field.form === 'inline') {
        same = this.#fields(field.message as Message, this.delimited(end), like, spare) && same;
      } else {
        const held = like?.[field.name];
        const value = this.#property(field, end, held, spare);
        if (value !== held) same = false;
        this.#push(field, value);
      }
    }
    for (let index = 0; index < nullable.length; index++) {
      const field = nullable[index] as Field;
      if (this.#has(field, base)) continue;
      this.#push(field, null);
      same &&= like?.[field.name] === null;
    }
    return same;
  }

  #property(field: Field, end: number, held: unknown, spares: Fields | undefined): unknown {
    const { form, scalar } = field;
    if (form === 'single' && scalar !== undefined) return readScalar(this, scalar, end, held);
    const spare = spares?.[field.name];
    const like = held ?? spare;
    const start = this.at;
    const isSubtree = typeof like === 'object' && like !== null && like !== EMPTY;
    if (isSubtree && this.#repeats(field, end, like)) return like;
    const value = this.#subtree(field, end, like, spare === like ? undefined : spare);
    // What `select` leaves out must not be held as bytes either.
    if (isSubtree && value === like && this.#isNew && field.message?.whole !== false) {
      this.#spellings?.remember(like, this.bytes, start, this.at);
    }
    return value;
  }

  /** Moves past the field if its bytes are those of `like`. */
  #repeats({ form, tag }: Field, end: number, like: object): boolean {
    const start = this.at;
    this.at += this.#spellings?.match(like, this.bytes, start, end) ?? 0;
    // A list or a map may begin with the same items and have more.
    if (this.at > start && (form === 'single' || !this.takes(tag, end))) return true;
    this.at = start;
    return false;
  }

  #subtree(field: Field, end: number, like: unknown, spare: unknown): unknown {
    if (field.form === 'map') return this.#map(field, end, asFields(like));
    if (field.form === 'list') return this.#list(field, end, asList(like), asList(spare));
    return this.#value(field, end, like, spare);
  }

  #value({ scalar, message }: Field, limit: number, like: unknown, spare: unknown): unknown {
    if (message === undefined) return readScalar(this, scalar as Scalar, limit, like);
    return this.object(message, this.delimited(limit), asFields(like), asFields(spare));
  }

  #list(field: Field, end: number, like: List | undefined, spare: List | undefined): List {
    const base = this.#top;
    let same = true;
    do {
      const index = this.#top - base;
      const held = like !== undefined && index < like.length ? like[index] : undefined;
      const other = spare !== undefined && index < spare.length ? spare[index] : undefined;
      const value = this.#value(field, end, held ?? other, other === held ? undefined : other);
      if (value !== held) same = false;
      this.#push(field, value);
    } while (this.takes(field.tag, end));
    const top = this.#top;
    this.#top = base;
    if (same && like?.length === top - base) return like;
    const twin = this.#latest.get(field) as List | undefined;
    if (twin?.length === top - base && twin.every((item, index) => item === this.#values[base + index])) return twin;
    return this.#built(field, Object.freeze(this.#values.slice(base, top)));
  }

  #map(field: Field, end: number, like: Fields | undefined): Fields {
    const valueTag = MAP_VALUE | (field.scalar === 'int' || field.scalar === 'bool' ? VARINT : DELIMITED);
    const keys = like === undefined ? [] : Object.keys(like);
    const entries: [string, unknown][] = [];
    let same = true;
    let inOrder = true;
    do {
      const entryEnd = this.delimited(end);
      if (!this.takes(MAP_KEY, entryEnd)) throw malformed(`an entry of ${field.name} has no key`);
      const likeKey = entries.length < keys.length ? keys[entries.length] : undefined;
      const key = readText(this, entryEnd, likeKey);
      const held = like !== undefined && (key === likeKey || Object.hasOwn(like, key)) ? like[key] : undefined;
      // Go leaves out only a nil byte slice, which JSON writes as null.
      const value = this.takes(valueTag, entryEnd) ? this.#value(field, entryEnd, held, undefined) : null;
      if (this.at < entryEnd) throw malformed(`an entry of ${field.name} has more than a key and a value`);
      if (value !== held) same = false;
      if (key !== likeKey) inOrder = false;
      entries.push([key, value]);
    } while (this.takes(field.tag, end));
    if (same && inOrder && keys.length === entries.length) return like as Fields;
    const map = Object.freeze(Object.fromEntries(entries));
    // JavaScript lists keys that look like integers first, so equal maps need not be in the wire's order.
    return same && countKeys(map) === keys.length ? (like as Fields) : map;
  }

  #built<T extends object>(type: Message | Field, value: T): T {
    this.#latest.set(type, value);
    return value;
  }

  /** Whether `object` has exactly the properties from `base` up to `top`. */
  #isPushed(object: Fields, base: number, top: number): boolean {
    for (let at = base; at < top; at++) {
      if (object[(this.#properties[at] as Property).name] !== this.#values[at]) return false;
    }
    return countKeys(object) === top - base;
  }

  #push(property: Property, value: unknown): void {
    this.#properties[this.#top] = property;
    this.#values[this.#top++] = value;
  }

  #has(property: Property, base: number): boolean {
    for (let at = base; at < this.#top; at++) if (this.#properties[at] === property) return true;
    return false;
  }
}

type List = readonly unknown[];

function asFields(value: unknown): Fields | undefined {
  return isRecord(value) ? value : undefined;
}

function asList(value: unknown): List | undefined {
  return Array.isArray(value) ? value : undefined;
}

function unknownField({ name }: Message, number: number, problem: string): UnknownFieldError {
  return new UnknownFieldError(`the server sent a protobuf field ${problem}: number ${number} of ${name}`);
}
