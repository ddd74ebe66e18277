import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { abortable } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import type { ClusterConfig, Credential } from '../config/config.ts';
import { dial } from './dial.ts';
import { Failover } from './failover.ts';
import type { Channel, HttpRequest, HttpResponse, Upgrade } from './http.ts';
import { Http1Channel, probeSocket, SLOW_MS } from './http1.ts';
import { Http2Channel } from './http2.ts';
import { PROBE_PATH } from './monitor.ts';
import type { Dialer } from './race.ts';

const MAX_GUARDED_DIALS = 8;
/** A server may serve well while only its probes hang. This leaves a default Lease's renewal a second to get through. */
const SEARCH_WAIT_MS = 4000;

/** A connection being opened. It is given up when its last waiter leaves. */
interface Opening {
  readonly done: Promise<void>;
  readonly controller: AbortController;
  waiters: number;
}

/**
 * The connections to one address. It opens another when all are full, and new ones when the client certificate changes
 * or their server is found bad.
 */
export class Transport {
  readonly #config: ClusterConfig;
  readonly #healthTimeoutMs: number;
  readonly #failover: Failover;
  readonly #channels = new Set<Channel>();
  /**
   * Carries guarded writes. Node's HTTP/2 puts a request on the wire later in the event loop, after other code may have
   * blocked for any time. HTTP/1.1 writes it in the same call as its guard.
   */
  #guarded: Http1Channel | undefined;
  /** Connections whose server seems unable to serve. Requests wait for a search, and use them if it finds no better. */
  readonly #troubled = new Set<Http2Channel>();
  #search: { readonly controller: AbortController; readonly done: Promise<void> } | undefined;
  #credential: Credential = {};
  /** Those of the latest request, so that a probe passes a proxy that wants credentials. */
  #probeHeaders: HttpRequest['headers'] = {};
  #opening: Opening | undefined;

  constructor(config: ClusterConfig, healthTimeoutMs: number) {
    this.#config = config;
    this.#healthTimeoutMs = healthTimeoutMs;
    this.#failover = new Failover(healthTimeoutMs);
  }

  async send(request: HttpRequest, credential: Credential): Promise<HttpResponse> {
    if (credential.cert !== this.#credential.cert || credential.key !== this.#credential.key) {
      this.#credential = credential;
      for (const channel of this.#channels) channel.retire();
    }
    this.#probeHeaders = request.headers;
    if (request.upgrade) return this.#upgrade(request, request.upgrade, credential);
    if (request.guard && request.method !== 'GET') {
      request.signal.throwIfAborted();
      if (!this.#guarded?.available) this.#guarded = this.#add(this.#http1(credential, MAX_GUARDED_DIALS));
      return this.#guarded.send(request);
    }
    if (this.#search) {
      const { done } = this.#search;
      let lift = (): void => {};
      const waited = new Promise<void>((resolve) => {
        lift = systemClock.after(SEARCH_WAIT_MS, resolve);
      });
      await abortable(Promise.race([done, waited]), request.signal).finally(lift);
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
    this.#search?.controller.abort();
    const channels = [...this.#channels];
    for (const channel of channels) channel.destroy();
    await Promise.all(channels.map((channel) => channel.closed));
  }

  /** An upgrade has a connection to itself, so only the next one can gain from what it shows of the server. */
  async #upgrade(request: HttpRequest, upgrade: Upgrade, credential: Credential): Promise<HttpResponse> {
    const lift = systemClock.after(SLOW_MS, () => this.#failover.distrust());
    const response = await upgrade(request, (signal) => this.#dialHttp1(credential, signal)).finally(lift);
    if (response.status === 500 || response.status === 504) this.#failover.distrust();
    return response;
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
    const credential = this.#credential;
    const secure = this.#config.server.protocol === 'https:';
    const added = this.#add(
      secure ? await this.#failover.connect(this.#dialer(credential), signal) : this.#http1(credential),
    );
    if (credential !== this.#credential || signal.aborted) added.retire();
  }

  /** Makes an HTTP/2 channel, or an HTTP/1.1 one if the server offers nothing else. */
  #dialer(credential: Credential): Dialer<Channel> {
    const config = this.#config;
    return {
      open: async (signal) => {
        const socket = (await dial(config, credential, ['h2', 'http/1.1'], signal)) as TLSSocket;
        if (socket.alpnProtocol !== 'h2') {
          socket.destroy();
          return this.#http1(credential);
        }
        const channel: Http2Channel = new Http2Channel(config.server.origin, socket, this.#healthTimeoutMs, {
          probeRequest: (signal) => this.#probeRequest(signal),
          onSilent: () => this.#onSilent(),
          onTrouble: (troubled) => this.#onTrouble(channel, troubled),
        });
        void channel.closed.then(() => this.#onClosed(channel));
        await channel.open(signal);
        return channel;
      },
      // An HTTP/1.1 channel has no socket yet. Each is probed as it is opened.
      probe: async (channel, signal) => channel instanceof Http2Channel && channel.probe(signal),
    };
  }

  /** HTTP/1.1 has no PING, so its connections are given up when one beside them is found dead. */
  #onSilent(): void {
    for (const channel of this.#channels) if (channel instanceof Http1Channel) channel.destroy();
  }

  #onClosed(channel: Http2Channel): void {
    if (this.#troubled.has(channel)) this.#distrust();
    this.#onTrouble(channel, false);
  }

  #onTrouble(channel: Http2Channel, troubled: boolean): void {
    if (!troubled) {
      if (this.#troubled.delete(channel) && this.#troubled.size === 0) this.#search?.controller.abort();
      return;
    }
    this.#troubled.add(channel);
    // A search would keep the process alive for nobody.
    if (channel.idle) channel.destroy();
    else if (!this.#search && this.#failover.maySearch) {
      const controller = new AbortController();
      this.#search = { controller, done: this.#replaceTroubled(controller.signal) };
    }
  }

  async #replaceTroubled(signal: AbortSignal): Promise<void> {
    const credential = this.#credential;
    const found = await this.#failover.search(this.#dialer(credential), signal);
    this.#search = undefined;
    if (!found) return;
    this.#distrust();
    this.#troubled.clear();
    for (const channel of this.#channels) {
      if (channel instanceof Http2Channel) channel.abandon();
      // Nothing would tell if its sockets died.
      else if (channel instanceof Http1Channel) channel.retireWithin(this.#healthTimeoutMs);
    }
    this.#add(found);
    if (credential !== this.#credential) found.retire();
  }

  /** Any open connection may lead to the bad server, and a Lease has no time to find that out for each in turn. */
  #distrust(): void {
    this.#failover.distrust();
    for (const channel of this.#channels) channel.retire();
  }

  #probeRequest(signal: AbortSignal): HttpRequest {
    const { authorization, 'user-agent': agent = '' } = this.#probeHeaders;
    const path = this.#config.server.pathname.replace(/\/$/, '') + PROBE_PATH;
    return { method: 'GET', path, headers: { 'user-agent': agent, ...(authorization && { authorization }) }, signal };
  }

  #http1(credential: Credential, maxDials = Infinity): Http1Channel {
    return new Http1Channel(
      this.#config.server,
      (signal) => this.#dialHttp1(credential, signal),
      maxDials,
      () => this.#failover.distrust(),
    );
  }

  async #dialHttp1(credential: Credential, signal: AbortSignal): Promise<Socket> {
    const open = (signal: AbortSignal): Promise<Socket> => dial(this.#config, credential, ['http/1.1'], signal);
    const probe = (socket: Socket, signal: AbortSignal): Promise<boolean> =>
      probeSocket(socket, this.#config.server.host, this.#probeRequest(signal));
    const socket = await this.#failover.connect({ open, probe }, signal);
    if (socket.writable) return socket;
    // The probe used it up, as where a proxy closes each connection after one answer.
    socket.destroy();
    return this.#failover.connect({ open, probe: async () => false }, signal);
  }

  #add<T extends Channel>(channel: T): T {
    this.#channels.add(channel);
    void channel.closed.then(() => this.#channels.delete(channel));
    return channel;
  }
}
