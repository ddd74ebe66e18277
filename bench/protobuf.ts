// Just enough protobuf to rewrap the server's own bytes.
import protobuf from 'protobufjs';

const MAGIC = Buffer.from('k8s\0');

export function varint(value: number): Buffer {
  return Buffer.from(protobuf.Writer.create().uint64(value).finish());
}

export function header(number: number, length: number): Buffer {
  return Buffer.concat([varint((number << 3) | 2), varint(length)]);
}

export function field(number: number, ...parts: (Buffer | string)[]): Buffer {
  const value = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([header(number, value.length), value]);
}

/** What comes before `length` bytes of an object or a list of this kind. */
export function envelopeHead(kind: string, length: number): Buffer {
  return Buffer.concat([MAGIC, field(1, field(1, 'v1'), field(2, kind)), header(2, length)]);
}

export function enveloped(kind: string, message: Buffer): Buffer {
  return Buffer.concat([envelopeHead(kind, message.length), message]);
}

export function unwrapped(envelope: Buffer): Buffer {
  return split(envelope.subarray(MAGIC.length), 2).value;
}

/** A message with another value in the delimited field at `path`. */
export function replaced(message: Buffer, [number, ...path]: readonly number[], text: string): Buffer {
  if (number === undefined) return Buffer.from(text);
  const { before, value, after } = split(message, number);
  return Buffer.concat([before, field(number, replaced(value, path, text)), after]);
}

function split(message: Buffer, number: number): Record<'before' | 'value' | 'after', Buffer> {
  for (const reader = protobuf.Reader.create(message); ; ) {
    const before = message.subarray(0, reader.pos);
    const tag = reader.uint32();
    if (tag >> 3 === number) return { before, value: Buffer.from(reader.bytes()), after: message.subarray(reader.pos) };
    reader.skipType(tag & 7);
  }
}
