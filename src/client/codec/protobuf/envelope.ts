// Each object and list travels as four magic bytes, then a message of its type (field 1) and its bytes (field 2).
import { Cursor, malformed } from './cursor.ts';
import type { Span } from './objects.ts';
import { textOf } from './text.ts';

export const MAGIC_BYTES = 4;
const MAGIC = Buffer.from('k8s\0').readUInt32BE();

export function checkMagic({ bytes, start, end }: Span): void {
  if (end - start < MAGIC_BYTES || bytes.readUInt32BE(start) !== MAGIC) throw malformed('it lacks the k8s prefix');
}

/** The delimited field with this number, or an empty span. */
export function fieldOf({ bytes, start, end }: Span, number: number): Span {
  const cursor = new Cursor(bytes, start);
  const fieldEnd = cursor.enter(number, end);
  return { bytes, start: cursor.at, end: fieldEnd };
}

export function stringOf(span: Span, number: number): string {
  const { bytes, start, end } = fieldOf(span, number);
  return textOf(bytes, start, end, undefined);
}

/** The envelope's message, after its magic bytes. */
export function opened(envelope: Span): Span {
  checkMagic(envelope);
  return { bytes: envelope.bytes, start: envelope.start + MAGIC_BYTES, end: envelope.end };
}

export function kindOf(message: Span): string {
  return stringOf(fieldOf(message, 1), 2);
}

export function contentOf(message: Span): Span {
  return fieldOf(message, 2);
}
