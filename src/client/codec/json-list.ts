import { DecodeError } from '../../core/errors.ts';
import { Carry } from './carry.ts';
import type { ListMeta, StreamDecoder } from './codec.ts';
import { isRecord, listMetaOf, parseJson, TruncatedError } from './wire.ts';

const QUOTE = 0x22;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;
const SPACE = 0x20;

/**
 * Cuts the items out of a JSON list as they arrive, so that a list of any length needs the memory of one item.
 * It only counts brackets: `JSON.parse` checks each item, and at the end the envelope that is left.
 */
export class JsonListDecoder<T> implements StreamDecoder<T, ListMeta> {
  readonly #toObject: (parsed: unknown) => T;
  /** Bytes of the item, or of the envelope, that are not yet read. */
  readonly #carry = new Carry();
  #head = '';
  #place: 'head' | 'between' | 'item' | 'tail' = 'head';
  #depth = 0;
  #inString = false;
  #escaped = false;
  /** Where in the head the last two quotes were, to know the key of an array. */
  #keyStart = 0;
  #keyEnd = 0;

  constructor(toObject: (parsed: unknown) => T) {
    this.#toObject = toObject;
  }

  push(chunk: Buffer): T[] {
    const items: T[] = [];
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      if (this.#inString) {
        at = this.#skipString(chunk, at);
        if (this.#place === 'head') this.#keyEnd = this.#carry.length + at;
        continue;
      }
      const byte = chunk[at] as number;
      if (this.#place === 'between') {
        if (byte <= SPACE || byte === COMMA) continue;
        if (byte !== OPEN_OBJECT && byte !== CLOSE_ARRAY) throw new DecodeError('a list item is not an object');
        this.#place = byte === OPEN_OBJECT ? 'item' : 'tail';
        start = at;
      }
      if (byte === QUOTE) {
        this.#inString = true;
        if (this.#place === 'head') this.#keyStart = this.#carry.length + at + 1;
      } else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
        if (++this.#depth === 2 && byte === OPEN_ARRAY && this.#place === 'head') this.#openArray(chunk, at);
      } else if ((byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) && --this.#depth === 2 && this.#place === 'item') {
        items.push(this.#toObject(parseJson(this.#carry.takeText(chunk, start, at + 1))));
        this.#place = 'between';
      }
    }
    if (this.#place !== 'between') this.#carry.add(chunk, start, chunk.length);
    return items;
  }

  end(): ListMeta {
    if (this.#depth > 0) throw new TruncatedError('the list ended before its last item');
    const envelope = parseJson(this.#head + this.#carry.take().toString());
    // An empty list may have null for items. Anything else without them must not pass for an empty list.
    if (!isRecord(envelope) || (this.#place === 'head' && envelope.items !== null)) {
      throw new DecodeError('the answer is not a list: it has no items');
    }
    return listMetaOf(envelope.metadata);
  }

  /** Returns the position of the closing quote, or the end of the chunk. */
  #skipString(chunk: Buffer, from: number): number {
    let at = this.#escaped ? from + 1 : from;
    while (at < chunk.length && chunk[at] !== QUOTE) at += chunk[at] === BACKSLASH ? 2 : 1;
    this.#escaped = at > chunk.length;
    this.#inString = at >= chunk.length;
    return at;
  }

  #openArray(chunk: Buffer, at: number): void {
    const carried = this.#carry.length;
    const isItems = [...'items'].every((letter, index) => {
      const position = this.#keyStart + index;
      return (position < carried ? this.#carry.at(position) : chunk[position - carried]) === letter.charCodeAt(0);
    });
    if (!isItems || this.#keyEnd - this.#keyStart !== 'items'.length) return;
    this.#head = this.#carry.takeText(chunk, 0, at + 1);
    this.#place = 'between';
  }
}
