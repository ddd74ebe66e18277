import { TcpRelay } from './proxy/tcp-relay.ts';

/** Gives new connections to some ports in turn. It checks no health, and passes over only a port that refuses. */
export class Balancer {
  readonly #ports: readonly number[];
  readonly #relay = new TcpRelay(() => this.#next());
  #order: readonly number[];
  #turn = 0;

  constructor(ports: readonly number[]) {
    this.#ports = ports;
    this.#order = ports;
  }

  async listen(port: number): Promise<void> {
    await this.#relay.listen(port);
  }

  /** The next connections go to these ports, in this order, again and again. */
  setOrder(order: readonly number[]): void {
    this.#order = order;
    this.#turn = 0;
  }

  stop(): Promise<void> {
    return this.#relay.stop();
  }

  #next(): number[] {
    const chosen = this.#order[this.#turn++ % this.#order.length] as number;
    return [chosen, ...this.#ports.filter((port) => port !== chosen)];
  }
}
