import type { Socket } from 'node:net';

/** The server sends about 4,096 characters of warnings at most, each of which can be a header of its own. */
export const MAX_RESPONSE_HEADERS = { count: 8192, bytes: 512 * 1024 };

/** Sends a request that upgrades its connection, such as a WebSocket's. `dial` opens a new one, which it then owns. */
export type Upgrade = (request: HttpRequest, dial: (signal: AbortSignal) => Promise<Socket>) => Promise<HttpResponse>;

export interface HttpRequest {
  readonly method: string;
  /** With its query, already escaped. */
  readonly path: string;
  readonly headers: Readonly<Record<string, string | readonly string[]>>;
  readonly body?: string | undefined;
  /** Ends the exchange, also while its body is being read. */
  readonly signal: AbortSignal;
  /** Gives up, and distrusts the connection, if no response has begun by then. */
  readonly headersTimeoutMs?: number | undefined;
  /** A watch is ended when its server is found unable to keep it current. */
  readonly watch?: boolean | undefined;
  /** Called with a connection in hand. A write's bytes then leave before any other code runs. */
  readonly guard?: (() => void) | undefined;
  readonly upgrade?: Upgrade | undefined;
}

export interface HttpResponse {
  readonly status: number;
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  /** Throws a ConnectionError if it is cut short, or the signal's reason. */
  readonly body: AsyncIterable<Buffer>;
  /** Takes the whole body if it has all arrived, which costs far less than iterating. */
  readonly arrived?: (() => Buffer | undefined) | undefined;
}

/** Something that carries requests to one server: an HTTP/2 connection, or a pool of HTTP/1.1 ones. */
export interface Channel {
  /** Whether it can take another request now. */
  readonly available: boolean;
  send(request: HttpRequest): Promise<HttpResponse>;
  /** Takes no more requests, and closes when those under way are done. */
  retire(): void;
  destroy(): void;
  readonly closed: Promise<void>;
}
