import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import { DecodeError, UsageError } from '../../core/errors.ts';
import type { Codec, Encoding, Shape } from './codec.ts';
import { JsonWatchDecoder, jsonShaper, jsonStatus } from './json.ts';
import { JsonListDecoder } from './json-list.ts';
import { keepsManagedFields, selectionOf } from './selection.ts';

const JSON_TYPE = 'application/json';

/** A codec for one resource and shape. Throws a UsageError for a bad `select` path or encoding. */
export function createCodec<T extends KubeObject>(resource: Resource, shape: Shape, encoding?: Encoding): Codec<T> {
  if (encoding !== undefined && encoding !== 'json' && encoding !== 'protobuf') {
    throw new UsageError(`encoding is "protobuf" or "json", not ${JSON.stringify(encoding)}`);
  }
  const selection = selectionOf(shape);
  const toObject = jsonShaper<T>(resource, selection, keepsManagedFields(shape));
  return {
    encoding: 'json',
    accept: (verb) => {
      if (!shape.metadataOnly) return JSON_TYPE;
      return `${JSON_TYPE};as=PartialObjectMetadata${verb === 'list' ? 'List' : ''};g=meta.k8s.io;v=v1,${JSON_TYPE}`;
    },
    list: () => new JsonListDecoder(toObject),
    watch: () => new JsonWatchDecoder(toObject),
    status: (body) => {
      try {
        return jsonStatus(body);
      } catch (error) {
        if (error instanceof DecodeError) return undefined;
        throw error;
      }
    },
  };
}
