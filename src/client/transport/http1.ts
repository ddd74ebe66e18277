import http from 'node:http';
import type { Socket } from 'node:net';
import { setImmediate } from 'node:timers';
import { onAbort } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import { KinformError, toError } from '../../core/errors.ts';
import { ConnectionError } from '../errors.ts';
import { type Channel, type HttpRequest, type HttpResponse, MAX_RESPONSE_HEADERS } from './http.ts';
import { SocketPool } from './socket-pool.ts';

/** A socket takes a body of up to this many bytes at once. A longer one may have to wait for the network. */
const WRITTEN_AT_ONCE = 4096;

/** Reused HTTP/1.1 connections, one for each request under way. */
export class Http1Channel implements Channel {
  readonly closed: Promise<void>;
  readonly #host: string;
  readonly #pool: SocketPool;
  readonly #lifetime = new AbortController();
  #requests = 0;
  available = true;

  constructor(server: URL, dial: (signal: AbortSignal) => Promise<Socket>, maxDials = Infinity) {
    this.#host = server.host;
    this.#pool = new SocketPool(dial, maxDials);
    this.closed = new Promise((resolve) => onAbort(this.#lifetime.signal, resolve));
  }

  send(request: HttpRequest): Promise<HttpResponse> {
    this.#requests++;
    const idle = this.#pool.takeIdle();
    if (idle) return this.#sendOn(idle, request);
    return this.#pool.next(request.signal).then(
      (socket) => this.#sendOn(socket, request),
      (error) => {
        this.#ended();
        throw request.signal.aborted ? request.signal.reason : error;
      },
    );
  }

  #ended(): void {
    if (--this.#requests === 0 && !this.available) this.destroy();
  }

  #begin(socket: Socket, { method, path, headers }: HttpRequest): http.ClientRequest {
    const withHost = { ...(headers as http.OutgoingHttpHeaders), host: this.#host };
    const agent = { keepAlive: true, addRequest: (request: http.ClientRequest) => request.onSocket(socket) };
    try {
      const options = { method, path, headers: withHost, maxHeaderSize: MAX_RESPONSE_HEADERS.bytes };
      const request = http.request({ ...options, agent: agent as unknown as http.Agent });
      request.maxHeadersCount = MAX_RESPONSE_HEADERS.count;
      return request;
    } catch (error) {
      socket.emit('free');
      this.#ended();
      throw error;
    }
  }

  #sendOn(socket: Socket, given: HttpRequest): Promise<HttpResponse> {
    const { body, signal, headersTimeoutMs, guard } = given;
    const request = this.#begin(socket, given);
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
      const guarded = (send: () => void): void => {
        if (request.destroyed || socket.destroyed) return;
        try {
          guard?.();
          sent = true;
          send();
        } catch (error) {
          end(error);
        }
      };
      const write = (): void => {
        // As bytes, since Node would join a string to the headers and encode both as UTF-8.
        const bytes = body === undefined ? undefined : Buffer.from(body);
        if (guard && bytes && bytes.length > WRITTEN_AT_ONCE) {
          // The server cannot act before the last byte, so that byte waits for the rest to leave, and is guarded again.
          const finish = (): void => guarded(() => request.end(bytes.subarray(-1)));
          guarded(() => request.write(bytes.subarray(0, -1), (error) => error || setImmediate(finish)));
        } else guarded(() => request.end(bytes));
      };
      // This event can come inside a callback of the socket's TLS, where newer Node holds a write back until it returns.
      request.once('socket', () => (guard ? setImmediate(write) : write()));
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
    this.#pool.destroy();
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
