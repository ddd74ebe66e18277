import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { abortable, Scope } from '../core/abort.ts';
import { type Clock, systemClock } from '../core/clock.ts';
import { TimeoutError } from '../core/errors.ts';
import { type Logger, silentLogger } from '../core/logger.ts';
import type { CertificateSource } from './certificates.ts';
import type { ListenOptions, SecureListenOptions } from './options.ts';

/**
 * Answers one request, and resolves once the response is sent or given up. If it rejects, the connection is dropped.
 */
export type Handler = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

export interface ServerSetup {
  /** Times the checks for a new certificate. Waits for the network always use real time. */
  readonly clock?: Clock | undefined;
  readonly logger?: Logger | undefined;
  /** Hears each read of the certificate's files, with the certificate if they held a valid one. */
  readonly onCertificateRead?: ((cert: Buffer | undefined) => void) | undefined;
  /** Takes over a connection that asks for another protocol. `close` still ends it. */
  readonly onUpgrade?: ((request: IncomingMessage, socket: Duplex, head: Buffer) => void) | undefined;
}

/** The API server opens a connection for each concurrent admission review. */
const BACKLOG = 4096;
/** Longer than the 90 s for which Go keeps an idle connection, so that we never close one just as it is used. */
const KEEP_ALIVE_MS = 120_000;

/** Serves HTTP or HTTPS on one port, and owns its connections. */
export class HttpServer {
  readonly #handler: Handler;
  readonly #clock: Clock;
  readonly #logger: Logger;
  readonly #onCertificateRead: ServerSetup['onCertificateRead'];
  readonly #onUpgrade: ServerSetup['onUpgrade'];
  readonly #sockets = new Set<Socket>();
  readonly #answering = new Map<ServerResponse, Promise<void>>();
  readonly #closing = new AbortController();
  #keepsAlive = true;
  #server: Server | undefined;
  #listening: Promise<number> | undefined;

  constructor(
    handler: Handler,
    { clock = systemClock, logger = silentLogger, onCertificateRead, onUpgrade }: ServerSetup = {},
  ) {
    this.#handler = handler;
    this.#clock = clock;
    this.#logger = logger;
    this.#onCertificateRead = onCertificateRead;
    this.#onUpgrade = onUpgrade;
  }

  /** Undefined unless it is listening. */
  get port(): number | undefined {
    return (this.#server?.address() as AddressInfo | null | undefined)?.port;
  }

  /**
   * Opens the port for HTTP, and resolves with its number. It rejects with Node's error if the port cannot be opened.
   * A server listens once, by this method or by `listenSecurely`.
   */
  listen(options: ListenOptions): Promise<number> {
    this.#listening = this.#listen(createServer(), options);
    return this.#listening;
  }

  /** As `listen`, for HTTPS. It rejects with a ConfigError if the certificate's files cannot be loaded. */
  listenSecurely(options: SecureListenOptions | (ListenOptions & CertificateSource)): Promise<number> {
    this.#listening = this.#secureServer(options).then((server) => this.#listen(server, options));
    return this.#listening;
  }

  /**
   * Ends each connection after its next answer. Call it some time before `close`: a caller goes on using its pooled
   * connections after a Service has dropped this server, and a request fails if it meets one just as it is closed.
   */
  stopKeepingAlive(): void {
    this.#keepsAlive = false;
    for (const response of this.#answering.keys()) if (!response.headersSent) response.setHeader('connection', 'close');
  }

  /** Refuses new connections, waits up to `graceMs` for the requests in progress, and then ends every connection. */
  async close(graceMs: number): Promise<void> {
    await this.#listening?.catch(() => {});
    this.#closing.abort();
    const server = this.#server;
    if (!server) return;
    const closed = new Promise((resolve) => server.close(resolve));
    this.stopKeepingAlive();
    const grace = new Scope();
    grace.deadline(systemClock, graceMs, () => new TimeoutError(`requests outlasted the grace of ${graceMs} ms`));
    await abortable(this.#drained(), grace.signal).catch(() => {});
    grace.dispose();
    for (const socket of this.#sockets) socket.destroy();
    await closed;
  }

  async #listen(server: Server, { host, port }: ListenOptions): Promise<number> {
    this.#server = server;
    server.keepAliveTimeout = KEEP_ALIVE_MS;
    server.on('request', (request, response) => this.#answer(request, response));
    if (this.#onUpgrade) server.on('upgrade', this.#onUpgrade);
    // Sockets are tracked here because `closeAllConnections` misses those that have not finished their TLS handshake.
    server.on('connection', (socket: Socket) => {
      this.#sockets.add(socket);
      socket.once('close', () => this.#sockets.delete(socket));
    });
    try {
      await once(server.listen({ host, port, backlog: BACKLOG }), 'listening');
    } catch (error) {
      this.#closing.abort();
      throw error;
    }
    server.on('error', (err) => this.#logger.error({ err }, 'a server failed'));
    return this.port as number;
  }

  /** The TLS code is loaded on first use, since probes and metrics over plain HTTP never need it. */
  async #secureServer(options: SecureListenOptions | CertificateSource): Promise<Server> {
    const { createSecureServer } = await import('./certificates.ts');
    const setup = { clock: this.#clock, logger: this.#logger, onRead: this.#onCertificateRead };
    return createSecureServer(options, { ...setup, signal: this.#closing.signal });
  }

  #answer(request: IncomingMessage, response: ServerResponse): void {
    if (!this.#keepsAlive) response.setHeader('connection', 'close');
    const answering = this.#handler(request, response)
      .catch((err) => {
        this.#logger.error({ err }, 'cannot answer a request');
        response.destroy();
      })
      .finally(() => this.#answering.delete(response));
    this.#answering.set(response, answering);
  }

  /** An open connection can bring another request during the wait. */
  async #drained(): Promise<void> {
    while (this.#answering.size > 0) await Promise.all(this.#answering.values());
  }
}
