// What the two encodings have in common once their bytes are plain values.
import { DecodeError } from '../../core/errors.ts';
import type { Status } from '../errors.ts';
import type { ListMeta, WireEvent } from './codec.ts';

/** A body stopped before its end, which says nothing against the bytes that did come. */
export class TruncatedError extends DecodeError {}

export type Fields = Record<string, unknown>;

export function isRecord(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message quotes the text, which may be part of a Secret.
    throw new DecodeError(`the server sent ${text.length} characters that are not valid JSON`);
  }
}

export function listMetaOf(metadata: unknown): ListMeta {
  const { resourceVersion, continue: token, remainingItemCount } = isRecord(metadata) ? metadata : ({} as Fields);
  return {
    resourceVersion: typeof resourceVersion === 'string' ? resourceVersion : '',
    ...(typeof token === 'string' && token !== '' && { continue: token }),
    ...(typeof remainingItemCount === 'number' && { remainingItemCount }),
  };
}

export function metadataOf(object: unknown): Fields {
  if (isRecord(object) && isRecord(object.metadata)) return object.metadata;
  throw new DecodeError('the server sent an object without metadata');
}

/** How one encoding reads each thing that a watch event can carry. */
export interface PayloadReader<Payload, T> {
  object(payload: Payload): T;
  /** The payload's whole metadata, whatever is selected. */
  bookmark(payload: Payload): unknown;
  status(payload: Payload): unknown;
}

export function eventOf<Payload, T>(type: unknown, payload: Payload, read: PayloadReader<Payload, T>): WireEvent<T> {
  if (type === 'MODIFIED' || type === 'ADDED' || type === 'DELETED') return { type, object: read.object(payload) };
  if (type === 'BOOKMARK') {
    const { resourceVersion, annotations } = metadataOf(read.bookmark(payload));
    if (typeof resourceVersion !== 'string') throw new DecodeError('a bookmark has no resourceVersion');
    const initialEventsEnd = isRecord(annotations) && annotations['k8s.io/initial-events-end'] === 'true';
    return { type, resourceVersion, initialEventsEnd };
  }
  if (type !== 'ERROR') throw new DecodeError('the server sent a watch event of no known type');
  const status = read.status(payload);
  if (!isRecord(status)) throw new DecodeError('an ERROR event has no Status');
  return { type, status: status as Status };
}
