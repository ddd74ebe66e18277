import type { Socket } from 'node:net';
import { onAbort } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import { ConnectionError } from '../errors.ts';

/** Under the idle timeout of common proxies, so that a write is seldom sent on a socket that is being closed. */
const IDLE_MS = 4000;

interface Waiter {
  readonly signal: AbortSignal;
  resolve(socket: Socket): void;
  reject(error: unknown): void;
}

/**
 * The sockets of HTTP/1.1 requests, which carry one request at a time. Node's Agent would open a socket for each
 * request of a burst. Here at most `maxDials` are opened at once, and the other requests take whichever comes free.
 */
export class SocketPool {
  readonly #dial: (signal: AbortSignal) => Promise<Socket>;
  readonly #maxDials: number;
  readonly #sockets = new Set<Socket>();
  /** The last was used most recently. */
  #idle: { readonly socket: Socket; readonly since: number }[] = [];
  readonly #waiting = new Set<Waiter>();
  #dials = 0;
  #sweep: NodeJS.Timeout | undefined;
  #destroyed = false;

  constructor(dial: (signal: AbortSignal) => Promise<Socket>, maxDials: number) {
    this.#dial = dial;
    this.#maxDials = maxDials;
  }

  /** An idle socket, if there is one. A socket comes back when it emits `free`, as Node's HTTP client has it do. */
  takeIdle(): Socket | undefined {
    // The sweep is late if the event loop was blocked.
    this.#closeExpired();
    for (let idle = this.#idle.pop(); idle; idle = this.#idle.pop()) {
      if (idle.socket.writable && idle.socket.readable) return idle.socket.off('data', discard).ref();
    }
    return undefined;
  }

  /** The next socket to come free, or a new one. */
  next(signal: AbortSignal): Promise<Socket> {
    return new Promise((resolve, reject) => {
      const waiter: Waiter = {
        signal,
        resolve: (socket) => leave(resolve, socket),
        reject: (error) => leave(reject, error),
      };
      let unlisten = (): void => {};
      const leave = <T>(settle: (value: T) => void, value: T): void => {
        this.#waiting.delete(waiter);
        unlisten();
        settle(value);
      };
      this.#waiting.add(waiter);
      unlisten = onAbort(signal, () => waiter.reject(signal.reason));
      this.#dialForWaiters();
    });
  }

  destroy(): void {
    this.#destroyed = true;
    clearInterval(this.#sweep);
    for (const socket of this.#sockets) socket.destroy();
    for (const waiter of this.#waiting) waiter.reject(new ConnectionError('the connection was closed', false));
  }

  #dialForWaiters(): void {
    for (const waiter of this.#waiting) {
      if (this.#dials === this.#maxDials) return;
      this.#waiting.delete(waiter);
      this.#dials++;
      void this.#dial(waiter.signal)
        .then((socket) => (waiter.signal.aborted ? void socket.destroy() : waiter.resolve(this.#adopt(socket))))
        .catch(waiter.reject)
        .finally(() => {
          this.#dials--;
          this.#dialForWaiters();
        });
    }
  }

  #adopt(socket: Socket): Socket {
    if (this.#destroyed) {
      socket.destroy();
      throw new ConnectionError('the connection was closed', false);
    }
    this.#sockets.add(socket);
    this.#sweep ??= setInterval(() => this.#closeExpired(), IDLE_MS / 4).unref();
    return socket
      .on('error', () => {})
      .on('free', () => this.#release(socket))
      .once('close', () => {
        if (!this.#sockets.delete(socket) || this.#sockets.size > 0) return;
        clearInterval(this.#sweep);
        this.#sweep = undefined;
      });
  }

  #release(socket: Socket): void {
    if (!socket.writable) return void socket.destroy();
    const [waiter] = this.#waiting;
    if (waiter) waiter.resolve(socket);
    else this.#idle.push({ socket: socket.on('data', discard).unref(), since: systemClock.monotonic() });
  }

  #closeExpired(): void {
    const oldest = systemClock.monotonic() - IDLE_MS;
    while (this.#idle[0] && this.#idle[0].since < oldest) this.#idle.shift()?.socket.destroy();
  }
}

/** What comes on an idle socket, such as a proxy's 408, must not be taken for the answer to the next request. */
function discard(this: Socket): void {
  this.destroy();
}
