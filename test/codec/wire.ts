// Builds protobuf by hand, with protobufjs as the writer, for what a real server will not send.
import protobuf from 'protobufjs';
import type { StreamDecoder } from '../../src/client/codec/codec.ts';

export const PROTOBUF = 'application/vnd.kubernetes.protobuf';
export const JSON_TYPE = 'application/json';

export type Value = string | number | bigint | boolean | Uint8Array | Entry[];
export type Entry = [number, Value];

export function message(entries: Entry[]): Buffer {
  const writer = protobuf.Writer.create();
  for (const [number, value] of entries) {
    if (typeof value === 'string') writer.uint32(number * 8 + 2).string(value);
    else if (typeof value === 'object')
      writer.uint32(number * 8 + 2).bytes(Array.isArray(value) ? message(value) : value);
    else {
      const wide = BigInt(value);
      const low = Number(BigInt.asIntN(32, wide));
      writer.uint32(number * 8).int64({ low, high: Number(BigInt.asIntN(32, wide >> 32n)), unsigned: false });
    }
  }
  return Buffer.from(writer.finish());
}

export function envelope(kind: string, content: Value): Buffer {
  const fields: Entry[] = [
    [1, [[2, kind]]],
    [2, content],
    [3, ''],
    [4, ''],
  ];
  return Buffer.concat([Buffer.from('k8s\0'), message(fields)]);
}

export function list(items: Value[], meta: Entry[] = [[2, '7']]): Buffer {
  return envelope('AnyList', [[1, meta], ...items.map((item): Entry => [2, item])]);
}

export function frame(type: string, wrapped: Uint8Array): Buffer {
  const event = message([
    [1, type],
    [2, [[1, wrapped]]],
  ]);
  const length = Buffer.alloc(4);
  length.writeUInt32BE(event.length);
  return Buffer.concat([length, event]);
}

/** Feeds a body in chunks of the given sizes, over and over, and spoils each chunk once it has been read. */
export function read<Item, Result>(decoder: StreamDecoder<Item, Result>, body: Buffer, sizes = [body.length]) {
  const items: Item[] = [];
  for (let at = 0, turn = 0; at < body.length; turn++) {
    const chunk = Buffer.from(body.subarray(at, at + sizes[turn % sizes.length]));
    at += chunk.length;
    for (const item of decoder.push(chunk)) items.push(item);
    chunk.fill(0xff);
  }
  return { items, result: decoder.end() };
}

export function isDeeplyFrozen(value: unknown): boolean {
  return (
    typeof value !== 'object' ||
    value === null ||
    (Object.isFrozen(value) && Object.values(value).every(isDeeplyFrozen))
  );
}
