import { once } from 'node:events';
import http from 'node:http';
import type { Socket } from 'node:net';
import { setImmediate } from 'node:timers';
import { onAbort } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import { KinformError, TimeoutError, toError } from '../../core/errors.ts';
import { ConnectionError } from '../errors.ts';
import { type Channel, type HttpRequest, type HttpResponse, MAX_RESPONSE_HEADERS } from './http.ts';
import { lostEtcd } from './monitor.ts';
import { SocketPool } from './socket-pool.ts';

/** A socket takes a body of up to this many bytes at once. A longer one may have to wait for the network. */
const WRITTEN_AT_ONCE = 4096;

/** A request that has no response after this long casts doubt on the servers that the sockets lead to. */
export const SLOW_MS = 3000;

/** Reused HTTP/1.1 connections, one for each request under way. */
export class Http1Channel implements Channel {
  readonly closed: Promise<void>;
  readonly #host: string;
  readonly #pool: SocketPool;
  readonly #lifetime = new AbortController();
  readonly #onDoubt: () => void;
  readonly #createdAt = systemClock.monotonic();
  #requests = 0;
  available = true;

  constructor(server: URL, dial: (signal: AbortSignal) => Promise<Socket>, maxDials: number, onDoubt: () => void) {
    this.#onDoubt = onDoubt;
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

  /** Retires the channel. A young one is kept, so that a run of failures does not cost a handshake each. */
  #doubt(): void {
    if (!this.available || systemClock.monotonic() - this.#createdAt < SLOW_MS / 2) return;
    this.retire();
    this.#onDoubt();
  }

  #begin(socket: Socket, request: HttpRequest): http.ClientRequest {
    try {
      return requestOn(socket, this.#host, request);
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
      const unlisten = onAbort(signal, () => {
        if (signal.reason instanceof TimeoutError) this.#doubt();
        end(signal.reason);
      });
      const liftDoubt = systemClock.after(SLOW_MS, () => this.#doubt());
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
        liftDoubt();
        if (response.statusCode === 500 || response.statusCode === 504) this.#doubt();
        // Without a size, Node 26 gives only the first chunk. A read past the end also frees the connection.
        const arrived = (): Buffer | undefined =>
          response.complete ? (response.read(response.readableLength + 1) ?? undefined) : undefined;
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
        liftDoubt();
        this.#ended();
      });
    });
  }

  retire(): void {
    this.available = false;
    if (this.#requests === 0) this.destroy();
  }

  /** Retires it, and ends the requests that are still under way after `ms`. */
  retireWithin(ms: number): void {
    onAbort(
      this.#lifetime.signal,
      systemClock.after(ms, () => this.destroy()),
    );
    this.retire();
  }

  destroy(): void {
    this.available = false;
    this.#pool.destroy();
    this.#lifetime.abort();
  }
}

function requestOn(socket: Socket, host: string, { method, path, headers }: HttpRequest): http.ClientRequest {
  const agent = { keepAlive: true, addRequest: (request: http.ClientRequest) => request.onSocket(socket) };
  const request = http.request({
    agent: agent as unknown as http.Agent,
    method,
    path,
    headers: { ...(headers as http.OutgoingHttpHeaders), host },
    maxHeaderSize: MAX_RESPONSE_HEADERS.bytes,
  });
  request.maxHeadersCount = MAX_RESPONSE_HEADERS.count;
  return request;
}

/** Sends a probe on a new socket. Resolves, once the socket is free again, with whether its server has lost etcd. */
export async function probeSocket(socket: Socket, host: string, probe: HttpRequest): Promise<boolean> {
  const request = requestOn(
    socket.on('error', () => {}),
    host,
    probe,
  ).on('error', () => {});
  const closed = new Promise((resolve) => request.once('close', resolve));
  const unlisten = onAbort(probe.signal, () => request.destroy());
  try {
    const [response] = (await once(request.end(), 'response')) as [http.IncomingMessage];
    return await lostEtcd({ status: response.statusCode ?? 0, headers: response.headers, body: response });
  } finally {
    await closed;
    unlisten();
  }
}

async function* read(response: http.IncomingMessage, failure: (error: unknown) => unknown): AsyncGenerator<Buffer> {
  try {
    yield* response;
  } catch (error) {
    throw failure(error);
  }
}
