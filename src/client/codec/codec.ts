import type { KubeObject } from '../../api/object.ts';
import { DecodeError } from '../../core/errors.ts';
import type { Status } from '../errors.ts';

/** Which parts of each object to keep. */
export interface Shape {
  /** Dotted paths to keep, besides the name, namespace, UID and resourceVersion. */
  readonly select?: readonly string[] | undefined;
  /** Ask the server for metadata alone. */
  readonly metadataOnly?: boolean | undefined;
  /** Keep `metadata.managedFields`. */
  readonly managedFields?: boolean | undefined;
  /** Ask for the server's Table, and give a `TableRow` in place of each object. The other options then do nothing. */
  readonly table?: TableContent | undefined;
}

/** What each row of a Table brings: its cells, or also the whole object. */
export type TableContent = 'cells' | 'objects';

/** Looks up the version of an object that a cache holds, as this codec gave it. The namespace is '' if there is none. */
export type Held = (namespace: string, name: string) => KubeObject | undefined;

export type Encoding = 'protobuf' | 'json';

export type WireEvent<T> =
  | { readonly type: 'ADDED' | 'MODIFIED' | 'DELETED'; readonly object: T }
  | { readonly type: 'BOOKMARK'; readonly resourceVersion: string; readonly initialEventsEnd: boolean }
  | { readonly type: 'ERROR'; readonly status: Status };

export interface ListMeta {
  readonly resourceVersion: string;
  /** Present when more pages follow. */
  readonly continue?: string;
  readonly remainingItemCount?: number;
}

/** Reads one response body in bounded memory. It keeps no chunk alive longer than the item that spans it. */
export interface StreamDecoder<Item, Result> {
  /** The items that `chunk` completes. */
  push(chunk: Buffer): Item[];
  /** Throws DecodeError if the body stopped short. */
  end(): Result;
}

/**
 * The one seam between bytes and objects. Objects come out deeply frozen and in the API's JSON shape.
 * Whole ones have `apiVersion` and `kind`; those cut down by `select` or `metadataOnly` have neither,
 * which is how `update` knows to refuse them and any copy of them.
 */
export interface Codec<T extends KubeObject> {
  readonly encoding: Encoding;
  /** Query parameters that each list and watch needs, to be answered in this codec's format. */
  readonly query?: Readonly<Record<string, string>>;
  /** A watch must not ask for bookmarks, unless it is a streaming list, which needs one. */
  readonly avoidsBookmarks?: boolean;
  accept(verb: 'list' | 'watch'): string;
  /** The server may answer in JSON whatever was asked for, so these go by the response's content type. */
  list(contentType: string): StreamDecoder<T, ListMeta>;
  watch(contentType: string): StreamDecoder<WireEvent<T>, void>;
  /** The Status in an error response's body, if it holds one. */
  status(body: Buffer, contentType: string): Status | undefined;
}

/** The server sent protobuf that the table does not account for, such as a newer field. The reader must start over in JSON. */
export class UnknownFieldError extends DecodeError {}
