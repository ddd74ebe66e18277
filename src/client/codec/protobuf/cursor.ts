import { DecodeError } from '../../../core/errors.ts';

export const VARINT = 0;
export const DELIMITED = 2;
const FIXED_64 = 1;
const FIXED_32 = 5;

/** The message never quotes the bytes, which may be a Secret's. */
export function malformed(problem: string): DecodeError {
  return new DecodeError(`the server sent malformed protobuf: ${problem}`);
}

/** A position in protobuf bytes. Each read is given the end of its message, and throws rather than pass it. */
export class Cursor {
  readonly bytes: Buffer;
  at: number;

  constructor(bytes: Buffer, at: number) {
    this.bytes = bytes;
    this.at = at;
  }

  /** A signed 64-bit integer. Past 2^53 it is the nearest double, which is what `JSON.parse` gives. */
  varint(end: number): number {
    if (this.at < end) {
      const byte = this.bytes[this.at] as number;
      if (byte < 0x80) {
        this.at++;
        return byte;
      }
    }
    return this.#longVarint(end);
  }

  /** A field's number and wire type, as `number << 3 | type`. */
  tag(end: number): number {
    const tag = this.varint(end);
    if (tag < 8 || tag > 0x7fffffff) throw malformed('a field has no valid number');
    return tag | 0;
  }

  /** Reads a length, and returns where the value that follows it ends. */
  delimited(end: number): number {
    const length = this.varint(end);
    if (length < 0 || length > end - this.at) throw malformed('a field is longer than its message');
    return (this.at + length) | 0;
  }

  skip(tag: number, end: number): void {
    const wireType = tag & 7;
    if (wireType === DELIMITED) this.at = this.delimited(end);
    else if (wireType === VARINT) this.varint(end);
    else if (wireType === FIXED_64 || wireType === FIXED_32) this.at += wireType === FIXED_64 ? 8 : 4;
    else throw malformed(`wire type ${wireType} is not in use`);
    if (this.at > end) throw malformed('a field is longer than its message');
  }

  /** Moves into the next delimited field with this number and returns its end. Without one, both are `end`. */
  enter(number: number, end: number): number {
    while (this.at < end) {
      const tag = this.tag(end);
      if (tag === ((number << 3) | DELIMITED)) return this.delimited(end);
      this.skip(tag, end);
    }
    return end;
  }

  /** Moves past the next tag if it is this one. */
  takes(tag: number, end: number): boolean {
    const { at } = this;
    if (at < end && this.varint(end) === tag) return true;
    this.at = at;
    return false;
  }

  #longVarint(end: number): number {
    let low = 0;
    let high = 0;
    for (let shift = 0; shift < 70 && this.at < end; shift += 7) {
      const byte = this.bytes[this.at++] as number;
      const bits = byte & 0x7f;
      if (shift < 32) low |= bits << shift;
      if (shift === 28) high = bits >> 4;
      else if (shift > 28) high |= bits << (shift - 32);
      if (byte < 0x80) return high === 0 && low >= 0 ? low : high * 2 ** 32 + (low >>> 0);
    }
    throw malformed('an integer has no end');
  }
}
