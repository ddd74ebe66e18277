import { Readable, Writable } from 'node:stream';
import type { WebSocket } from 'ws';

export const V4 = 'v4.channel.k8s.io';
/** As v4, but a sender can close one channel. */
export const V5 = 'v5.channel.k8s.io';

/** The channels of exec and attach. A message on `close` holds the number of the channel that has ended. */
export const PROCESS = { stdin: 0, stdout: 1, stderr: 2, status: 3, resize: 4, close: 255 } as const;
/** The channels of a forwarded port. The server begins each with the port, as a little-endian uint16. */
export const PORT = { data: 0, error: 1 } as const;

/** Go's server refuses a message over 32 MiB, and holds each one whole in memory. */
const MESSAGE_BYTES = 64 * 1024;
const BUFFER_BYTES = 256 * 1024;
/** The WebSocket's close code when the connection ended without a closing message. */
const ABNORMAL_CLOSURE = 1006;

/** A channel's incoming bytes. If it fails, its reader still gets those that came before the failure. */
export class Incoming extends Readable {
  #failure: Error | undefined;
  #finished = false;

  finish(failure?: Error): void {
    if (this.#finished) return;
    this.#finished = true;
    this.#failure = failure;
    if (!failure) this.push(null);
    else if (this.readableLength === 0) this.destroy(failure);
    else this.emit('readable');
  }

  /** False if the sender should wait. */
  receive(data: Buffer): boolean {
    return this.#finished || this.destroyed || data.length === 0 || this.push(data);
  }

  override read(size?: number): ReturnType<Readable['read']> {
    const chunk = super.read(size);
    const isSpent = this.readableLength === 0 || (chunk === null && Boolean(size));
    if (this.#failure && isSpent) process.nextTick(() => this.destroy(this.#failure));
    return chunk;
  }
}

/** Node streams over a WebSocket whose messages each begin with a channel's number. Add its streams at once. */
export class Channels {
  /** Resolves when the connection has ended: with nothing if the peer closed it in order, or else with the reason. */
  readonly closed: Promise<Error | undefined>;
  readonly #socket: WebSocket;
  readonly #receivers = new Map<number, (data: Buffer) => void>();
  readonly #full = new Set<number>();
  #closing = false;

  constructor(socket: WebSocket) {
    this.#socket = socket;
    let failure: Error | undefined;
    socket.on('error', (error) => {
      failure ??= error;
    });
    socket.on('message', (message: Buffer) => this.#receivers.get(message[0] ?? -1)?.(message.subarray(1)));
    this.closed = new Promise((resolve) => {
      socket.once('close', (code) => {
        resolve(failure ?? (code === ABNORMAL_CLOSURE ? new Error('it ended abruptly') : undefined));
      });
    });
    socket.resume();
  }

  get protocol(): string {
    return this.#socket.protocol;
  }

  listen(channel: number, receiver: (data: Buffer) => void): void {
    this.#receivers.set(channel, receiver);
  }

  /** The protocol has no flow control for one channel, so the whole socket waits while any stream is full. */
  readable(channel: number, skipBytes = 0): Incoming {
    const hasRoom = (): void => {
      if (this.#full.delete(channel) && this.#full.size === 0) this.#socket.resume();
    };
    const stream = new Incoming({ highWaterMark: BUFFER_BYTES, read: hasRoom });
    let toSkip = skipBytes;
    this.listen(channel, (message) => {
      const data = message.subarray(toSkip);
      toSkip -= message.length - data.length;
      if (stream.receive(data) || this.#closing) return;
      this.#full.add(channel);
      this.#socket.pause();
    });
    // The session reports a failure too, so a stream that nobody listens to must not end the process with it.
    return stream.on('error', () => {}).once('close', hasRoom);
  }

  /** A write completes when the network has taken it. `final` runs when the stream is ended. */
  writable(channel: number, final?: () => Promise<void>): Writable {
    const stream = new Writable({
      write: (chunk: Buffer, _, done) => void this.send(channel, chunk).then(() => done(), done),
      final: (done) => void Promise.resolve(final?.()).then(() => done(), done),
    });
    return stream.on('error', () => {});
  }

  /** Data for a connection that has ended is dropped. `closed` tells how it ended. */
  async send(channel: number, data: Buffer): Promise<void> {
    let start = 0;
    do {
      const message = Buffer.concat([Buffer.of(channel), data.subarray(start, start + MESSAGE_BYTES)]);
      const failed = await new Promise((resolve) => this.#socket.send(message, resolve));
      if (failed) return void (await this.closed);
      start += MESSAGE_BYTES;
    } while (start < data.length);
  }

  /** Closes in order. What the peer has already sent is still delivered. */
  close(): void {
    this.#closing = true;
    this.#socket.resume();
    this.#socket.close(1000);
  }
}
