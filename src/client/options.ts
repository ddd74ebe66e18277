import type { ResourceDefinition } from '../api/resource.ts';
import type { Clock } from '../core/clock.ts';
import type { Logger } from '../core/logger.ts';
import type { RateLimit } from '../core/token-bucket.ts';
import type { ConfigOptions } from './config/config.ts';

export interface ConnectOptions extends ConfigOptions {
  /** Default: 200 requests a second, in bursts of 400. Watches are exempt. */
  readonly rateLimit?: RateLimit | undefined;
  /**
   * For a call with no `timeoutMs`: how long a write may take, and how long a read may go without receiving any of its
   * answer. Retries are included. Default: 60 s.
   */
  readonly requestTimeoutMs?: number | undefined;
  /** A watch is renewed after between half of this and all of it. Default: 5 minutes. */
  readonly watchTimeoutMs?: number | undefined;
  /** An HTTP/2 connection that is silent for this long, even to a PING, is replaced. Default: 15 s. */
  readonly healthTimeoutMs?: number | undefined;
  /** The name recorded in `managedFields` and sent as the user agent. Default: `kinform`. */
  readonly fieldManager?: string | undefined;
  /** Inherited by everything built on this client. Default: silent. */
  readonly logger?: Logger | undefined;
  /**
   * Called once with each distinct warning of the server, as for an unknown field or a deprecated API.
   * Default: they go to the logger, or to stderr if there is none.
   */
  readonly onWarning?: ((text: string) => unknown) | undefined;
  /** Inherited by everything built on this client. Network deadlines and retries always run on real time. */
  readonly clock?: Clock | undefined;
}

export interface RequestOptions {
  readonly signal?: AbortSignal | undefined;
  readonly timeoutMs?: number | undefined;
  /** `false` skips the client's rate limit, for the few requests that must not queue, such as Lease renewals. */
  readonly throttle?: boolean | undefined;
  /** `false` makes one attempt only. */
  readonly retry?: boolean | undefined;
  /** Called just before each attempt is sent, after every wait. A throw cancels the request. */
  readonly guard?: (() => void) | undefined;
}

export interface GetOptions extends RequestOptions {
  /** For example `status` or `scale`. */
  readonly subresource?: string | undefined;
}

export interface WriteOptions extends GetOptions {
  readonly dryRun?: boolean | undefined;
  readonly fieldManager?: string | undefined;
  /**
   * What the server does with an unknown or repeated field: `Strict` refuses the write, `Warn` (the default) drops the
   * field with a warning, and `Ignore` drops it in silence. An apply refuses unknown fields whatever this says.
   */
  readonly fieldValidation?: 'Strict' | 'Warn' | 'Ignore' | undefined;
}

export interface PatchOptions extends WriteOptions {
  /** Default: `json` for a list of operations, else `merge`. */
  readonly type?: 'merge' | 'strategic' | 'json' | undefined;
}

export interface ApplyOptions extends WriteOptions {
  /** Take fields that another manager owns, rather than fail with a ConflictError. */
  readonly force?: boolean | undefined;
}

export interface DeleteOptions extends RequestOptions {
  readonly preconditions?: { readonly uid?: string; readonly resourceVersion?: string } | undefined;
  readonly propagationPolicy?: 'Background' | 'Foreground' | 'Orphan' | undefined;
  readonly gracePeriodSeconds?: number | undefined;
  readonly dryRun?: boolean | undefined;
}

/** Which objects of a resource are meant. */
export interface Selection {
  /** Absent means all namespaces. */
  readonly namespace?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
}

export interface ListOptions extends Selection, RequestOptions {
  /** Return one page of at most this many. Without it, all pages are read. */
  readonly limit?: number | undefined;
  readonly continue?: string | undefined;
  /**
   * The list is no older than this version, and `'0'` accepts any. With a `limit` and no `resourceVersionMatch`, the
   * server reads exactly this version. Absent means a consistent read.
   */
  readonly resourceVersion?: string | undefined;
  readonly resourceVersionMatch?: 'Exact' | 'NotOlderThan' | undefined;
}

export interface WatchOptions extends Selection {
  readonly resourceVersion?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** One RFC 6902 operation. Build `path` with `jsonPointer`. */
export type JsonPatchOperation =
  | { readonly op: 'add' | 'replace' | 'test'; readonly path: string; readonly value: unknown }
  | { readonly op: 'remove'; readonly path: string }
  | { readonly op: 'move' | 'copy'; readonly from: string; readonly path: string };

/** One HTTP exchange, up to its response's headers. */
export interface RequestRecord {
  readonly method: string;
  readonly verb: string;
  readonly host: string;
  /** The HTTP status, or 0 if none came. */
  readonly code: number;
  readonly durationMs: number;
  /** The wait for the client's rate limit. */
  readonly throttledMs: number;
  readonly retry: boolean;
}

export interface RawRequestOptions extends RequestOptions {
  /** Default: GET, or POST with a body. */
  readonly method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE' | undefined;
  readonly query?: Readonly<Record<string, string | number | boolean | undefined>> | undefined;
  /** Sent as JSON; with PATCH, as a merge patch. */
  readonly body?: unknown;
}

export interface LogOptions extends RequestOptions {
  readonly container?: string | undefined;
  readonly previous?: boolean | undefined;
  readonly tailLines?: number | undefined;
  readonly sinceSeconds?: number | undefined;
  readonly timestamps?: boolean | undefined;
}

/** Something that the client's user may or may not be allowed to do. */
export interface Access {
  readonly verb: string;
  readonly resource: ResourceDefinition;
  readonly subresource?: string | undefined;
  /** Absent means in all namespaces. */
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
}

export interface ObjectList<T> {
  readonly items: T[];
  readonly resourceVersion: string;
  /** Present when a `limit` was given and more pages follow. */
  readonly continue?: string;
}

export type WatchEvent<T> =
  | { readonly type: 'ADDED' | 'MODIFIED' | 'DELETED'; readonly object: T }
  | { readonly type: 'BOOKMARK'; readonly resourceVersion: string };
