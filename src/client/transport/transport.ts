import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { abortable, Scope } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import type { ClusterConfig, Credential } from '../config/config.ts';
import { dial } from './dial.ts';
import type { Channel, HttpRequest, HttpResponse } from './http.ts';
import { Http1Channel } from './http1.ts';
import { Http2Channel } from './http2.ts';

const CONNECT_TIMEOUT_MS = 10_000;

const MAX_GUARDED_DIALS = 8;

/** A connection being opened. It is given up when its last waiter leaves. */
interface Opening {
  readonly done: Promise<void>;
  readonly controller: AbortController;
  waiters: number;
}

/** The connections to one server. It opens another when all are full, and new ones when the client certificate changes. */
export class Transport {
  readonly #config: ClusterConfig;
  readonly #healthTimeoutMs: number;
  readonly #channels = new Set<Channel>();
  /**
   * Carries guarded writes. Node's HTTP/2 puts a request on the wire later in the event loop, after other code may have
   * blocked for any time. HTTP/1.1 writes it in the same call as its guard.
   */
  #guarded: Channel | undefined;
  #credential: Credential = {};
  #opening: Opening | undefined;

  constructor(config: ClusterConfig, healthTimeoutMs: number) {
    this.#config = config;
    this.#healthTimeoutMs = healthTimeoutMs;
  }

  async send(request: HttpRequest, credential: Credential): Promise<HttpResponse> {
    if (credential.cert !== this.#credential.cert || credential.key !== this.#credential.key) {
      this.#credential = credential;
      for (const channel of this.#channels) channel.retire();
    }
    if (request.upgrade) return request.upgrade(request, (signal) => this.#dialHttp1(credential, signal));
    if (request.guard && request.method !== 'GET') {
      request.signal.throwIfAborted();
      if (!this.#guarded?.available) this.#guarded = this.#add(this.#http1(credential, MAX_GUARDED_DIALS));
      return this.#guarded.send(request);
    }
    for (;;) {
      request.signal.throwIfAborted();
      for (const channel of this.#channels)
        if (channel.available && channel !== this.#guarded) return channel.send(request);
      await this.#awaitChannel(request.signal);
    }
  }

  async close(): Promise<void> {
    this.#opening?.controller.abort();
    const channels = [...this.#channels];
    for (const channel of channels) channel.destroy();
    await Promise.all(channels.map((channel) => channel.closed));
  }

  async #awaitChannel(signal: AbortSignal): Promise<void> {
    if (!this.#opening) {
      const controller = new AbortController();
      this.#opening = { controller, done: this.#open(controller.signal), waiters: 0 };
    }
    const opening = this.#opening;
    opening.waiters++;
    try {
      await abortable(opening.done, signal);
    } finally {
      const last = --opening.waiters === 0;
      if (this.#opening === opening && (last || !signal.aborted)) this.#opening = undefined;
      if (last && signal.aborted) opening.controller.abort();
    }
  }

  async #open(signal: AbortSignal): Promise<void> {
    const config = this.#config;
    const credential = this.#credential;
    let channel: Channel | undefined;
    if (config.server.protocol === 'https:') {
      channel = await this.#connecting(signal, async (limited) => {
        const socket = (await dial(config, credential, ['h2', 'http/1.1'], limited)) as TLSSocket;
        if (socket.alpnProtocol !== 'h2') return void socket.destroy();
        // HTTP/1.1 has no PING, so its connections are given up when one beside them is found dead.
        const opened = new Http2Channel(config.server.origin, socket, this.#healthTimeoutMs, () =>
          this.#guarded?.destroy(),
        );
        await opened.open(limited);
        return opened;
      });
    }
    const added = this.#add(channel ?? this.#http1(credential));
    if (credential !== this.#credential || signal.aborted) added.retire();
  }

  #http1(credential: Credential, maxDials?: number): Channel {
    return new Http1Channel(this.#config.server, (signal) => this.#dialHttp1(credential, signal), maxDials);
  }

  #dialHttp1(credential: Credential, signal: AbortSignal): Promise<Socket> {
    return this.#connecting(signal, (limited) => dial(this.#config, credential, ['http/1.1'], limited));
  }

  #add(channel: Channel): Channel {
    this.#channels.add(channel);
    void channel.closed.then(() => this.#channels.delete(channel));
    return channel;
  }

  async #connecting<T>(parent: AbortSignal, connect: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const ms = Math.min(CONNECT_TIMEOUT_MS, this.#healthTimeoutMs);
    const scope = new Scope(parent);
    scope.deadline(systemClock, ms, () => new Error(`no answer within ${ms} ms`));
    try {
      return await connect(scope.signal);
    } finally {
      scope.dispose();
    }
  }
}
