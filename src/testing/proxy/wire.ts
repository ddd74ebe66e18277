import type { Socket } from 'node:net';
import { Duplex } from 'node:stream';

/** The bytes of one client connection, below TLS, where they can be held back as a dead network would. */
export class Wire extends Duplex {
  readonly #socket: Socket;
  #held = false;
  #heldWrite: (() => void) | undefined;

  constructor(socket: Socket) {
    super();
    this.#socket = socket;
    socket.setNoDelay(true);
    socket.on('data', (chunk) => this.push(chunk) || socket.pause());
    socket.on('close', () => this.destroy());
    socket.on('error', () => {});
    this.on('error', () => {});
  }

  hold(): void {
    this.#held = true;
    this.#socket.pause();
  }

  release(): void {
    const write = this.#heldWrite;
    this.#held = false;
    this.#heldWrite = undefined;
    write?.();
    this.#socket.resume();
  }

  reset(): void {
    // Node cannot reset a socket that is sending its FIN. It leaks the handle, and then spins on it for ever at exit.
    if (this.#socket.writableEnded) this.#socket.destroy();
    else if (!this.#socket.destroyed) this.#socket.resetAndDestroy();
    this.destroy();
  }

  override _read(): void {
    if (!this.#held) this.#socket.resume();
  }

  override _write(chunk: Buffer, _encoding: string, done: (error?: Error | null) => void): void {
    const write = (): void => void this.#socket.write(chunk, done);
    if (this.#held) this.#heldWrite = write;
    else write();
  }

  override _final(done: () => void): void {
    if (!this.#held) this.#socket.end();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    // Across a dead network the client would not learn that this end has closed.
    if (this.#held) this.#heldWrite = () => this.#socket.destroy();
    else this.#socket.destroy();
    done(error);
  }
}
