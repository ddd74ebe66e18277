import { once } from 'node:events';
import http2 from 'node:http2';
import type { Socket } from 'node:net';
import { setImmediate } from 'node:timers';
import { onAbort } from '../../core/abort.ts';
import { every, systemClock } from '../../core/clock.ts';
import { LimitError, toError } from '../../core/errors.ts';
import { MAX_SELECTOR_LENGTH } from '../../core/limits.ts';
import { ConnectionError } from '../errors.ts';
import { inBursts } from './bursts.ts';
import { type Channel, type HttpRequest, type HttpResponse, MAX_RESPONSE_HEADERS } from './http.ts';
import { lostEtcd, Monitor, TICK_MS } from './monitor.ts';

const MAX_STREAMS = 100;
/** What the server may send ahead of a reader. It bounds both the memory of a list and one turn of decoding. */
const STREAM_WINDOW = 2 * 1024 * 1024;
const IDLE_MS = 30_000;
/** Silence is counted in timer ticks, so that a stalled event loop is not taken for a dead connection. */
const SILENT_TICKS = 5;

export interface Http2Owner {
  probeRequest(signal: AbortSignal): HttpRequest;
  /** The connection was dead, and has been destroyed. */
  onSilent(): void;
  /** Called again and again while the server seems unable to serve, and with false when that ends. */
  onTrouble(troubled: boolean): void;
}

/** One HTTP/2 connection. While it has streams it is health-checked; while it has none it keeps no process alive. */
export class Http2Channel implements Channel {
  readonly closed: Promise<void>;
  readonly #socket: Socket;
  readonly #session: http2.ClientHttp2Session;
  readonly #healthTimeoutMs: number;
  readonly #owner: Http2Owner;
  readonly #monitor: Monitor;
  #streams = 0;
  #retired = false;
  #abandoned = false;
  #failure: Error | undefined;
  #stopChecks: (() => void) | undefined;

  constructor(origin: string, socket: Socket, healthTimeoutMs: number, owner: Http2Owner) {
    this.#socket = socket;
    this.#owner = owner;
    this.#healthTimeoutMs = healthTimeoutMs;
    this.#session = http2.connect(origin, {
      createConnection: () => socket,
      settings: {
        enablePush: false,
        initialWindowSize: STREAM_WINDOW,
        maxFrameSize: 256 * 1024,
        maxHeaderListSize: MAX_RESPONSE_HEADERS.bytes,
      },
      maxHeaderListPairs: MAX_RESPONSE_HEADERS.count,
      maxSessionMemory: 1024,
      maxSendHeaderBlockLength: 4 * MAX_SELECTOR_LENGTH,
    });
    this.closed = new Promise((resolve) => socket.once('close', () => resolve()));
    this.#session.on('error', (error) => this.destroy(error));
    this.#session.on('goaway', () => this.retire());
    this.#session.setTimeout(IDLE_MS);
    this.#session.on('timeout', () => this.#streams === 0 && this.destroy());
    this.#monitor = new Monitor(
      {
        probe: (signal) => this.probe(signal),
        bytesRead: () => socket.bytesRead,
        retire: () => this.retire(),
        onTrouble: (troubled) => this.#abandoned || socket.destroyed || owner.onTrouble(troubled),
      },
      healthTimeoutMs,
    );
    const ticks = setInterval(() => this.#monitor.tick(), TICK_MS).unref();
    socket.once('close', () => clearInterval(ticks));
  }

  /** Resolves once the server has spoken, which under TLS 1.3 is when it is known to accept our certificate. */
  async open(signal: AbortSignal): Promise<void> {
    try {
      await Promise.race([once(this.#session, 'remoteSettings', { signal }), this.closed]);
      this.#session.setLocalWindowSize(8 * STREAM_WINDOW);
      if (!this.available) throw new Error('the server takes no requests');
      this.#session.unref();
    } catch (error) {
      const cause = toError(signal.aborted ? signal.reason : (this.#failure ?? error));
      this.destroy();
      throw new ConnectionError(`the HTTP/2 handshake failed: ${cause.message}`, false, { cause });
    }
  }

  get available(): boolean {
    const session = this.#session;
    if (this.#retired || session.closed || session.destroyed) return false;
    // One stream is kept free for a probe.
    return this.#streams < Math.min(MAX_STREAMS, Math.max(1, this.#allowedStreams - 1));
  }

  get idle(): boolean {
    return this.#streams === 0;
  }

  get #allowedStreams(): number {
    return this.#session.remoteSettings.maxConcurrentStreams ?? Infinity;
  }

  /** Resolves with whether the server says that it has lost etcd. It keeps no process alive. */
  async probe(signal: AbortSignal): Promise<boolean> {
    if (this.#streams >= this.#allowedStreams) return false;
    return lostEtcd(await this.#exchange(this.#owner.probeRequest(signal), false));
  }

  /** Retires it, and ends the reads that can start again on a better connection. Writes are left to finish. */
  abandon(): void {
    this.#abandoned = true;
    this.#monitor.endReads();
    this.retire();
  }

  send(request: HttpRequest): Promise<HttpResponse> {
    return this.#exchange(request, true);
  }

  #exchange(request: HttpRequest, counted: boolean): Promise<HttpResponse> {
    const { method, path, headers, body, signal, headersTimeoutMs, guard } = request;
    // The server would answer by closing the connection, with every watch on it.
    const limit = this.#session.remoteSettings.maxHeaderListSize ?? Infinity;
    if (path.length > limit) throw new LimitError(`the URL has ${path.length} bytes; the server takes ${limit}`);
    guard?.();
    const stream = this.#session.request({ ...headers, ':method': method, ':path': path }, { endStream: !body });
    if (counted) this.#track(stream);
    if (body) stream.end(body);
    let cause: Error | undefined;
    const failure = (): unknown => {
      if (signal.aborted) return signal.reason;
      const why = cause ?? this.#failure;
      const sent = stream.rstCode !== http2.constants.NGHTTP2_REFUSED_STREAM;
      return new ConnectionError(`the connection was lost${why ? `: ${why.message}` : ''}`, sent, { cause: why });
    };
    const fail = (why: Error): void => {
      cause ??= why;
      cancel(stream);
    };
    const tracked = counted ? this.#monitor.track(request, fail) : undefined;
    const unlisten = onAbort(signal, () => cancel(stream));
    const lift = systemClock.after(headersTimeoutMs ?? Infinity, () => {
      this.retire();
      fail(new Error(`no response began within ${headersTimeoutMs} ms`));
    });
    return new Promise((resolve, reject) => {
      stream.on('error', (error) => {
        cause ??= error;
      });
      stream.once('close', () => {
        unlisten();
        lift();
        tracked?.ended();
        reject(failure());
      });
      stream.once('response', (head) => {
        lift();
        const status = head[':status'] ?? 0;
        tracked?.answered(status);
        resolve({ status, headers: head, body: read(stream, signal, failure) });
      });
    });
  }

  retire(): void {
    this.#retired = true;
    if (this.#streams === 0) this.destroy();
  }

  destroy(failure?: Error): void {
    this.#failure ??= failure;
    this.#retired = true;
    // The caller may be running inside Node's callback for a stream's last frame, as `close()` after an `await` is. Ending
    // the session there frees that stream, to which Node 20 then writes.
    setImmediate(() => {
      // With an error, so that no stream seems to end well. The socket too: a session waits to flush to a dead peer.
      this.#session.destroy(this.#failure ?? new Error('it was closed'));
      this.#socket.destroy();
    });
  }

  #track(stream: http2.ClientHttp2Stream): void {
    if (this.#streams++ === 0) {
      this.#session.ref();
      this.#stopChecks = this.#checkHealth();
    }
    const { bytesRead } = this.#socket;
    stream.once('close', () => {
      if (--this.#streams > 0) return;
      this.#stopChecks?.();
      this.#session.unref();
      // The checks end here, so requests that each give up sooner, as a Lease's do, would never find it dead.
      if (this.#retired || this.#socket.bytesRead === bytesRead) this.destroy();
    });
  }

  #checkHealth(): () => void {
    let bytesRead = this.#socket.bytesRead;
    let silent = 0;
    return every(systemClock, this.#healthTimeoutMs / SILENT_TICKS, () => {
      silent = this.#socket.bytesRead === bytesRead ? silent + 1 : 0;
      bytesRead = this.#socket.bytesRead;
      if (silent >= SILENT_TICKS) {
        this.destroy(new Error(`silent for ${this.#healthTimeoutMs} ms, even to a PING`));
        if (!this.#abandoned) this.#owner.onSilent();
      } else if (silent === 1 && !this.#session.destroyed) this.#session.ping(() => {});
      else if (silent === 2) this.#monitor.suspect();
    });
  }
}

/** Always with CANCEL. Node sends any other code at once, which is unsafe inside its callback for a frame. */
function cancel(stream: http2.ClientHttp2Stream): void {
  stream.close(http2.constants.NGHTTP2_CANCEL);
  stream.destroy();
}

async function* read(
  stream: http2.ClientHttp2Stream,
  signal: AbortSignal,
  failure: () => unknown,
): AsyncGenerator<Buffer> {
  try {
    yield* inBursts(stream, signal);
  } catch {
    throw failure();
  } finally {
    if (!stream.readableEnded) cancel(stream);
  }
  // Node ends a cancelled stream as it does a finished one.
  if (stream.rstCode) throw failure();
}
