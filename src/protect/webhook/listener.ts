import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { toError } from '../../core/errors.ts';
import { KinformError } from '../../index.ts';
import type { ListenOptions } from './options.ts';

/** The API server opens a connection for each concurrent review. */
const BACKLOG = 4096;
/** Longer than the 90 s for which Go keeps an idle connection, so that we never close one just as it is used. */
const KEEP_ALIVE_MS = 120_000;

/** One listening server, and the sockets that must go with it. */
export class Listener {
  readonly #server: Server;
  readonly #sockets = new Set<Socket>();

  constructor(server: Server) {
    this.#server = server;
    server.keepAliveTimeout = KEEP_ALIVE_MS;
    // `closeAllConnections` misses those that have not finished their TLS handshake.
    server.on('connection', (socket: Socket) => {
      this.#sockets.add(socket);
      socket.once('close', () => this.#sockets.delete(socket));
    });
  }

  get port(): number | undefined {
    return (this.#server.address() as AddressInfo | null)?.port;
  }

  async listen({ port, host }: ListenOptions): Promise<void> {
    try {
      await once(this.#server.listen({ port, host, backlog: BACKLOG }), 'listening');
    } catch (cause) {
      throw new KinformError(`the webhook cannot listen on port ${port}: ${toError(cause).message}`, { cause });
    }
  }

  /** Takes no new connection, waits for `drained`, and ends the connections that are left. */
  async close(drained: () => Promise<unknown>): Promise<void> {
    const closed = new Promise((resolve) => this.#server.close(resolve));
    await drained();
    for (const socket of this.#sockets) socket.destroy();
    await closed;
  }
}
