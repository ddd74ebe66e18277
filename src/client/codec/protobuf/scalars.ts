import { UnknownFieldError } from '../codec.ts';
import { share } from '../share.ts';
import { type Cursor, DELIMITED, malformed, VARINT } from './cursor.ts';
import type { Scalar } from './schema.ts';
import { reuse, textOf } from './text.ts';
import { timeOf } from './time.ts';

/** Reads one value, in its JSON form. A result that equals `like` is `like`. */
export function readScalar(cursor: Cursor, scalar: Scalar, limit: number, like: unknown): unknown {
  if (scalar === 'string') return readText(cursor, limit, like);
  if (scalar === 'int') return cursor.varint(limit);
  if (scalar === 'bool') return cursor.varint(limit) !== 0;
  const end = cursor.delimited(limit);
  const value = readDelimited(cursor, scalar, end, like);
  if (cursor.at < end) throw new UnknownFieldError(`a value of type ${scalar} has a field that the table lacks`);
  return value;
}

export function readText(cursor: Cursor, limit: number, like: unknown): string {
  const end = cursor.delimited(limit);
  const start = cursor.at;
  cursor.at = end;
  return textOf(cursor.bytes, start, end, like);
}

function readDelimited(cursor: Cursor, scalar: Scalar, end: number, like: unknown): unknown {
  if (scalar === 'time' || scalar === 'microTime') {
    if (cursor.at === end) return null;
    const seconds = integer(cursor, 1, end);
    const nanos = integer(cursor, 2, end);
    if (nanos < 0 || nanos >= 1e9) throw malformed('a time has a fraction of a second or more');
    return timeOf(seconds, scalar === 'time' ? undefined : Math.floor(nanos / 1000), like);
  }
  if (scalar === 'quantity') return optionalText(cursor, 1, end, like) || '0';
  if (scalar === 'intOrString') {
    const isString = integer(cursor, 1, end) === 1;
    const number = integer(cursor, 2, end);
    const string = optionalText(cursor, 3, end, like);
    return isString ? string : number;
  }
  if (scalar === 'json') return embedded(cursor, end, like);
  // Not through `textOf`, whose cache would keep a Secret's data after the Secret has gone.
  const base64 = cursor.bytes.toString('base64', cursor.at, end);
  cursor.at = end;
  return reuse(base64, like);
}

function integer(cursor: Cursor, number: number, end: number): number {
  return cursor.takes((number << 3) | VARINT, end) ? cursor.varint(end) : 0;
}

export function optionalText(cursor: Cursor, number: number, end: number, like: unknown): string {
  return cursor.takes((number << 3) | DELIMITED, end) ? readText(cursor, end, like) : '';
}

function embedded(cursor: Cursor, limit: number, like: unknown): unknown {
  const end = cursor.takes((1 << 3) | DELIMITED, limit) ? cursor.delimited(limit) : cursor.at;
  // The server copies these bytes into its JSON as they are, so they are read as that JSON is.
  const json = cursor.bytes.toString('utf8', cursor.at, end);
  cursor.at = end;
  try {
    return json === '' ? null : share(JSON.parse(json), like);
  } catch {
    // It may be CBOR, which the server converts when it is asked for JSON.
    throw new UnknownFieldError('an embedded document is not JSON');
  }
}
