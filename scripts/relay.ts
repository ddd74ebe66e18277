import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

/** A TCP relay on loopback. It spreads connections over its targets as a Service does, and can make answers late. */
export class Relay {
  /** Ports on loopback. */
  targets: number[];
  connections = 0;
  /** While it is set, each piece of an answer waits here until it is called. */
  held: (() => void)[] | undefined;
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer({ noDelay: true }, (client) => this.#accept(client));

  private constructor(targets: number[]) {
    this.targets = targets;
  }

  static async to(...targets: number[]): Promise<Relay> {
    const relay = new Relay(targets);
    await once(relay.#server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
    return relay;
  }

  get url(): string {
    return `https://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  release(): void {
    for (const send of this.held ?? []) send();
    this.held = undefined;
  }

  stop(): void {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  #accept(client: Socket): void {
    const port = this.targets[this.connections++ % this.targets.length];
    if (port === undefined) return void client.destroy();
    const target = connect({ port, host: '127.0.0.1', noDelay: true });
    for (const socket of [client, target]) {
      this.#sockets.add(socket);
      socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket));
    }
    client.on('close', () => target.destroy()).pipe(target);
    target.on('close', () => client.end());
    target.on('data', (chunk) => {
      const send = (): boolean => client.write(chunk);
      if (this.held) this.held.push(send);
      else send();
    });
  }
}
