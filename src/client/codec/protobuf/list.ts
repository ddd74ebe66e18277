import { DecodeError } from '../../../core/errors.ts';
import type { ListMeta, StreamDecoder } from '../codec.ts';
import { listMetaOf, TruncatedError } from '../wire.ts';
import { Cursor, DELIMITED, malformed } from './cursor.ts';
import { checkMagic, fieldOf, kindOf, MAGIC_BYTES } from './envelope.ts';
import { Frames } from './frames.ts';
import { readListMeta, type Span } from './objects.ts';

/** In the envelope these are the type and the list; in the list, its metadata and an item. */
const FIRST = (1 << 3) | DELIMITED;
const SECOND = (2 << 3) | DELIMITED;
const MAX_HEADER_BYTES = 20;

/**
 * Reads a list one field at a time, so that a list of any length needs the memory of one item.
 * The envelope's field that holds the list is a frame of its header alone; the list's own fields follow.
 */
export class ProtobufListDecoder<T> implements StreamDecoder<T, ListMeta> {
  readonly #toObject: (span: Span) => T;
  readonly #frames = new Frames((bytes, start, end) => this.#measure(bytes, start, end));
  #place: 'magic' | 'head' | 'list' | 'tail' = 'magic';
  #kind = '';
  /** Bytes of the list still to come. */
  #left = 0;
  #meta: ListMeta | undefined;

  constructor(toObject: (span: Span) => T) {
    this.#toObject = toObject;
  }

  push(chunk: Buffer): T[] {
    const items: T[] = [];
    this.#frames.push(chunk, (frame) => this.#take(frame, items));
    return items;
  }

  end(): ListMeta {
    if (this.#place !== 'tail' || this.#frames.open) throw new TruncatedError('the list ended before its last item');
    if (!this.#meta) throw malformed('a list has no metadata');
    return this.#meta;
  }

  #measure(bytes: Buffer, start: number, end: number): number | undefined {
    if (this.#place === 'magic') return MAGIC_BYTES;
    if (!hasHeader(bytes, start, end)) return undefined;
    const cursor = new Cursor(bytes, start);
    const tag = cursor.tag(end);
    const length = cursor.varint(end);
    if ((tag & 7) !== DELIMITED || length < 0) throw malformed('a list has a field with no length');
    return cursor.at - start + (this.#place === 'head' && tag === SECOND ? 0 : length);
  }

  #take(frame: Span, items: T[]): void {
    if (this.#place === 'magic') {
      checkMagic(frame);
      this.#place = 'head';
      return;
    }
    const cursor = new Cursor(frame.bytes, frame.start);
    const tag = cursor.tag(frame.end);
    if (this.#place === 'list') {
      this.#left -= frame.end - frame.start;
      if (this.#left < 0) throw malformed('an item is longer than its list');
      if (tag === FIRST) this.#meta = listMetaOf(readListMeta(fieldOf(frame, 1)));
      else if (tag === SECOND) items.push(this.#toObject(fieldOf(frame, 2)));
    } else if (this.#place === 'head' && tag === FIRST) {
      this.#kind = kindOf(frame);
    } else if (this.#place === 'head' && tag === SECOND) {
      // A Status must not pass for an empty list.
      if (!this.#kind.endsWith('List')) throw new DecodeError('the answer is not a list');
      this.#left = cursor.varint(frame.end);
      this.#place = 'list';
    }
    if (this.#place === 'list' && this.#left === 0) this.#place = 'tail';
  }
}

/** Whether a tag and a length have both ended, or ought to have. */
function hasHeader(bytes: Buffer, start: number, end: number): boolean {
  let ended = 0;
  for (let at = start; at < end; at++) {
    if ((bytes[at] as number) < 0x80) ended++;
    if (ended === 2 || at - start === MAX_HEADER_BYTES) return true;
  }
  return false;
}
