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
    for (;;) {
      request.signal.throwIfAborted();
      for (const channel of this.#channels) if (channel.available) return channel.send(request);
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
        const opened = new Http2Channel(config.server.origin, socket, this.#healthTimeoutMs);
        await opened.open(limited);
        return opened;
      });
    }
    const dialHttp1 = (parent: AbortSignal): Promise<Socket> =>
      this.#connecting(parent, (limited) => dial(config, credential, ['http/1.1'], limited));
    const added = channel ?? new Http1Channel(config.server, dialHttp1);
    this.#channels.add(added);
    void added.closed.then(() => this.#channels.delete(added));
    if (credential !== this.#credential || signal.aborted) added.retire();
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
