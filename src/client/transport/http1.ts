import http from 'node:http';
import type { Socket } from 'node:net';
import { onAbort } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import { KinformError, toError } from '../../core/errors.ts';
import { ConnectionError } from '../errors.ts';
import type { Channel, HttpRequest, HttpResponse } from './http.ts';

/** Under the idle timeout of common proxies, so that a write is seldom sent on a socket that is being closed. */
const IDLE_MS = 4000;

/** A socket takes a body of up to this many characters at once. A longer one may have to wait for the network. */
const WRITTEN_AT_ONCE = 4096;

/** Reused HTTP/1.1 connections, one for each request under way. */
export class Http1Channel implements Channel {
  readonly closed: Promise<void>;
  readonly #server: URL;
  readonly #agent = new http.Agent({ keepAlive: true, timeout: IDLE_MS });
  readonly #lifetime = new AbortController();
  readonly #dial: (signal: AbortSignal) => Promise<Socket>;
  readonly #maxDials: number;
  /** Requests that wait for a connection to come free, or for their turn to open one. */
  readonly #waiting = new Set<() => void>();
  #dials = 0;
  #requests = 0;
  available = true;

  /** With `maxDials`, a burst of requests shares connections as they come free, and does not open one for each. */
  constructor(server: URL, dial: (signal: AbortSignal) => Promise<Socket>, maxDials = Infinity) {
    this.#maxDials = maxDials;
    this.#agent.on('free', () => this.#admit());
    this.#server = server;
    this.#dial = dial;
    this.closed = new Promise((resolve) => onAbort(this.#lifetime.signal, resolve));
  }

  send(request: HttpRequest): Promise<HttpResponse> {
    if (this.#waiting.size === 0 && this.#hasRoom()) return this.#send(request);
    this.#requests++;
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.#waiting.delete(start);
        unlisten();
        this.#ended();
      };
      const start = (): void => {
        try {
          resolve(this.#send(request));
        } catch (error) {
          reject(error);
        }
        leave();
      };
      this.#waiting.add(start);
      const unlisten = onAbort(request.signal, () => {
        reject(request.signal.reason);
        leave();
      });
    });
  }

  #hasRoom(): boolean {
    return this.#dials < this.#maxDials || Object.keys(this.#agent.freeSockets).length > 0;
  }

  #admit(): void {
    for (const start of this.#waiting) {
      if (!this.#hasRoom()) return;
      start();
    }
  }

  #ended(): void {
    if (--this.#requests === 0 && !this.available) this.destroy();
  }

  #send({ method, path, headers, body, signal, headersTimeoutMs, guard }: HttpRequest): Promise<HttpResponse> {
    // The agent asks for a connection during `http.request`, so this one serves this request alone.
    this.#agent.createConnection = (_options, done) => {
      const deliver = done as (error: unknown, socket?: Socket) => void;
      this.#dials++;
      void this.#dial(signal)
        .then((socket) => deliver(null, socket), deliver)
        .finally(() => {
          this.#dials--;
          this.#admit();
        });
      return undefined;
    };
    const request = http.request({
      agent: this.#agent,
      method,
      path,
      headers: { ...(headers as http.OutgoingHttpHeaders), host: this.#server.host },
    });
    this.#requests++;
    let sent = false;
    const failure = (error: unknown): unknown => {
      if (signal.aborted) return signal.reason;
      if (error instanceof KinformError) return error;
      return new ConnectionError(`the connection was lost: ${toError(error).message}`, sent, { cause: error });
    };
    return new Promise((resolve, reject) => {
      const end = (error: unknown): void => {
        reject(error);
        request.destroy();
      };
      const unlisten = onAbort(signal, () => end(signal.reason));
      const lift = systemClock.after(headersTimeoutMs ?? Infinity, () =>
        end(failure(new Error(`no response began within ${headersTimeoutMs} ms`))),
      );
      request.on('error', (error) => reject(failure(error)));
      const guarded = (write: () => void): void => {
        try {
          guard?.();
          sent = true;
          write();
        } catch (error) {
          end(error);
        }
      };
      request.once('socket', () => {
        if (!(guard && body && body.length > WRITTEN_AT_ONCE)) return guarded(() => request.end(body));
        // The server cannot act before the last byte, so that byte waits for the rest to leave, and is guarded again.
        const bytes = Buffer.from(body);
        const finish = (error: unknown): void => void (error || guarded(() => request.end(bytes.subarray(-1))));
        guarded(() => request.write(bytes.subarray(0, -1), finish));
      });
      request.once('response', (response) => {
        lift();
        const arrived = (): Buffer | undefined => (response.complete ? (response.read() ?? undefined) : undefined);
        resolve({
          status: response.statusCode ?? 0,
          headers: response.headers,
          body: read(response, failure),
          arrived,
        });
      });
      request.once('close', () => {
        unlisten();
        lift();
        this.#ended();
      });
    });
  }

  retire(): void {
    this.available = false;
    if (this.#requests === 0) this.destroy();
  }

  destroy(): void {
    this.available = false;
    this.#agent.destroy();
    this.#lifetime.abort();
  }
}

async function* read(response: http.IncomingMessage, failure: (error: unknown) => unknown): AsyncGenerator<Buffer> {
  try {
    yield* response;
  } catch (error) {
    throw failure(error);
  }
}
