import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { LOOPBACK } from '../ports.ts';
import { Wire } from './wire.ts';

/** Passes TCP connections on to other ports of loopback, without reading them. */
export class TcpRelay {
  readonly #listener: Server;
  readonly #wires = new Set<Wire>();
  #partitioned = false;

  /** `targets` is called for each connection, which goes to the first of those ports that accepts it. */
  constructor(targets: () => readonly number[]) {
    this.#listener = createServer((socket) => this.#accept(socket, targets()));
  }

  /** Resolves with the port. */
  async listen(port = 0): Promise<number> {
    await once(this.#listener.listen(port, LOOPBACK), 'listening');
    return (this.#listener.address() as AddressInfo).port;
  }

  /** Open and new connections carry nothing until `heal`. */
  partition(): void {
    this.#partitioned = true;
    for (const wire of this.#wires) wire.hold();
  }

  heal(): void {
    this.#partitioned = false;
    for (const wire of this.#wires) wire.release();
  }

  /** Breaks every open connection, and drops what it held back. */
  reset(): void {
    for (const wire of this.#wires) wire.reset();
  }

  async stop(): Promise<void> {
    const closed = new Promise((resolve) => this.#listener.close(resolve));
    this.reset();
    await closed;
  }

  #accept(socket: Socket, targets: readonly number[]): void {
    const wire = new Wire(socket);
    this.#wires.add(wire);
    socket.on('close', () => this.#wires.delete(wire));
    if (this.#partitioned) wire.hold();
    forward(wire, targets);
  }
}

function forward(wire: Wire, [port, ...others]: readonly number[]): void {
  if (port === undefined || wire.destroyed) {
    wire.reset();
    return;
  }
  const upstream = connect({ host: LOOPBACK, port, noDelay: true });
  let untried = others;
  upstream.on('error', () => forward(wire, untried));
  upstream.once('connect', () => {
    untried = [];
    wire.pipe(upstream).pipe(wire);
  });
  wire.once('close', () => upstream.destroy());
}
