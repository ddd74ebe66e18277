import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import { DecodeError, UsageError } from '../../core/errors.ts';
import type { Status } from '../errors.ts';
import type { AppliedFields } from './applied-fields.ts';
import type { Codec, Encoding, Held, Shape } from './codec.ts';
import { JsonWatchDecoder, jsonShaper, jsonStatus } from './json.ts';
import { JsonListDecoder } from './json-list.ts';
import { contentOf, kindOf, opened } from './protobuf/envelope.ts';
import { ProtobufListDecoder } from './protobuf/list.ts';
import { messageNameOf, protobufShaper, readStatus } from './protobuf/objects.ts';
import { ProtobufWatchDecoder } from './protobuf/watch.ts';
import { Relatives } from './relatives.ts';
import { keepsManagedFields, selectionOf } from './selection.ts';
import { tableCodec } from './table.ts';

const JSON_TYPE = 'application/json';
const PROTOBUF_TYPE = 'application/vnd.kubernetes.protobuf';

/**
 * A codec for one resource and shape: protobuf where the table covers them, unless `encoding` is JSON.
 * What has not changed since the version that `held` finds is shared with that version.
 * Throws a UsageError for a bad `select` path or encoding.
 */
export function createCodec<T extends KubeObject>(
  resource: Resource,
  shape: Shape,
  encoding?: Encoding,
  held?: Held,
  applied?: AppliedFields,
): Codec<T> {
  if (encoding !== undefined && encoding !== 'json' && encoding !== 'protobuf') {
    throw new UsageError(`encoding is "protobuf" or "json", not ${JSON.stringify(encoding)}`);
  }
  if (shape.table) return { ...tableCodec(resource, shape.table), status: statusOf } as unknown as Codec<T>;
  const selection = selectionOf(shape);
  const shaping = [resource, selection, keepsManagedFields(shape), new Relatives(held), applied] as const;
  const message = encoding === 'json' ? undefined : messageNameOf(resource, selection, shape.metadataOnly);
  const fromJson = jsonShaper<T>(...shaping);
  const fromProtobuf = message === undefined ? undefined : protobufShaper<T>(message, ...shaping);
  const types = fromProtobuf ? [PROTOBUF_TYPE, JSON_TYPE] : [JSON_TYPE];
  return {
    encoding: fromProtobuf ? 'protobuf' : 'json',
    accept: (verb) => {
      if (!shape.metadataOnly) return types.join();
      const as = `;as=PartialObjectMetadata${verb === 'list' ? 'List' : ''};g=meta.k8s.io;v=v1`;
      return [...types.map((type) => type + as), JSON_TYPE].join();
    },
    list: (type) =>
      fromProtobuf && isProtobuf(type) ? new ProtobufListDecoder(fromProtobuf) : new JsonListDecoder(fromJson),
    watch: (type) =>
      fromProtobuf && isProtobuf(type) ? new ProtobufWatchDecoder(fromProtobuf) : new JsonWatchDecoder(fromJson),
    status: statusOf,
  };
}

function isProtobuf(contentType: string): boolean {
  return contentType.startsWith(PROTOBUF_TYPE);
}

function statusOf(body: Buffer, contentType: string): Status | undefined {
  try {
    if (!isProtobuf(contentType)) return jsonStatus(body);
    const envelope = opened({ bytes: body, start: 0, end: body.length });
    return kindOf(envelope) === 'Status' ? readStatus(contentOf(envelope)) : undefined;
  } catch (error) {
    if (error instanceof DecodeError) return undefined;
    throw error;
  }
}
