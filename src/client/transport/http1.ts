import http from 'node:http';
import type { Socket } from 'node:net';
import { onAbort } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import { KinformError, toError } from '../../core/errors.ts';
import { ConnectionError } from '../errors.ts';
import type { Channel, HttpRequest, HttpResponse } from './http.ts';

/** Under the idle timeout of common proxies, so that a write is seldom sent on a socket that is being closed. */
const IDLE_MS = 4000;

/** Reused HTTP/1.1 connections, one for each request under way. */
export class Http1Channel implements Channel {
  readonly closed: Promise<void>;
  readonly #server: URL;
  readonly #agent = new http.Agent({ keepAlive: true, timeout: IDLE_MS });
  readonly #lifetime = new AbortController();
  readonly #dial: (signal: AbortSignal) => Promise<Socket>;
  #requests = 0;
  available = true;

  constructor(server: URL, dial: (signal: AbortSignal) => Promise<Socket>) {
    this.#server = server;
    this.#dial = dial;
    this.closed = new Promise((resolve) => onAbort(this.#lifetime.signal, resolve));
  }

  send({ method, path, headers, body, signal, headersTimeoutMs, guard }: HttpRequest): Promise<HttpResponse> {
    // The agent asks for a connection during `http.request`, so this one serves this request alone.
    this.#agent.createConnection = (_options, done) => {
      const deliver = done as (error: unknown, socket?: Socket) => void;
      this.#dial(signal).then((socket) => deliver(null, socket), deliver);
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
      request.once('socket', () => {
        try {
          guard?.();
          sent = true;
          request.end(body);
        } catch (error) {
          end(error);
        }
      });
      request.once('response', (response) => {
        lift();
        resolve({ status: response.statusCode ?? 0, headers: response.headers, body: read(response, failure) });
      });
      request.once('close', () => {
        unlisten();
        lift();
        if (--this.#requests === 0 && !this.available) this.destroy();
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
