import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createSecureServer, type Http2ServerRequest } from 'node:http2';
import { Agent, createServer as createHttpsServer } from 'node:https';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { createSecureContext, type TLSSocket } from 'node:tls';
import type { Kube } from '../../client/client.ts';
import type { ConnectOptions } from '../../client/options.ts';
import { MAX_RESPONSE_HEADERS } from '../../client/transport/http.ts';
import { PROBE_PATH } from '../../client/transport/monitor.ts';
import type { Access, Endpoint, Identity } from '../access.ts';
import type { KeyPair } from '../authority.ts';
import { LOOPBACK } from '../ports.ts';
import type { User } from '../users.ts';
import { breakOff, type Exchange, relay } from './exchange.ts';
import { type Fault, Faults, type InjectedFault, type ProxiedRequest } from './faults.ts';
import { Wire } from './wire.ts';

export interface ProxyOptions {
  /** `false` offers HTTP/1.1 only. Default: true. */
  readonly http2?: boolean | undefined;
  /** Who the proxy's kubeconfig signs in as. Default: the administrator. */
  readonly user?: User | undefined;
}

export interface ProxyParts {
  readonly upstream: string;
  readonly ca: string;
  readonly serving: KeyPair;
  readonly identity: Identity;
  readonly http2: boolean;
  readonly access: Access;
  readonly onStop: () => void;
}

/** As many as kube-apiserver allows on a connection. */
const MAX_STREAMS = 100;

export async function startProxy(parts: ProxyParts): Promise<FaultProxy> {
  const listener = createServer().listen(0, LOOPBACK);
  await once(listener, 'listening');
  const url = `https://${LOOPBACK}:${(listener.address() as AddressInfo).port}`;
  try {
    return new FaultProxy(parts, listener, url, await parts.access.endpoint(url, parts.identity));
  } catch (error) {
    listener.close();
    throw error;
  }
}

/** An HTTPS proxy in front of an API server, which records requests and breaks them on demand. */
export class FaultProxy implements Endpoint, AsyncDisposable {
  readonly url: string;
  /** The path of a kubeconfig that leads through this proxy. */
  readonly kubeconfig: string;
  /** Every request so far but the client's health probes, oldest first. You may empty it. */
  readonly requests: ProxiedRequest[] = [];
  readonly #parts: ProxyParts;
  readonly #listener: Server;
  readonly #endpoint: Endpoint;
  readonly #tls: Server;
  readonly #fingerprint: string;
  readonly #agents: { readonly user: Agent; readonly anonymous: Agent };
  readonly #faults = new Faults();
  readonly #wires = new Set<Wire>();
  readonly #serials = new WeakMap<object, number>();
  readonly #stopped = new AbortController();
  #lastSerial = 0;
  #partitioned = false;

  /** @internal */
  constructor(parts: ProxyParts, listener: Server, url: string, endpoint: Endpoint) {
    const { ca, serving, identity, http2 } = parts;
    this.url = url;
    this.kubeconfig = endpoint.kubeconfig;
    this.#parts = parts;
    this.#listener = listener.on('connection', (socket) => this.#accept(socket));
    this.#endpoint = endpoint;
    this.#fingerprint = new X509Certificate(identity.cert).fingerprint256;
    this.#agents = {
      user: new Agent({
        secureContext: createSecureContext({ ca, cert: identity.cert, key: identity.key }),
        keepAlive: true,
      }),
      anonymous: new Agent({ secureContext: createSecureContext({ ca }), keepAlive: true }),
    };
    const tls = { ...serving, ca, requestCert: true, rejectUnauthorized: false };
    const serve = (request: IncomingMessage | Http2ServerRequest, response: Exchange['response']): void => {
      this.#serve(request, response).catch(() => breakOff(response));
    };
    this.#tls = http2
      ? createSecureServer(
          {
            ...tls,
            allowHTTP1: true,
            maxSendHeaderBlockLength: MAX_RESPONSE_HEADERS.bytes,
            settings: { maxConcurrentStreams: MAX_STREAMS },
          },
          serve,
        )
      : createHttpsServer(tls, serve);
    // Node would close an HTTP/1.1 connection that a partition has kept silent for 5 s, and lose the request held in it.
    Object.assign(this.#tls, { keepAliveTimeout: 0 });
  }

  /** How many client connections are open now. */
  get connections(): number {
    return this.#wires.size;
  }

  /** A new client that goes through this proxy. */
  connect(options?: ConnectOptions): Promise<Kube> {
    return this.#endpoint.connect(options);
  }

  /** Applies a fault to the requests that arrive from now on. */
  inject(fault: Fault): InjectedFault {
    return this.#faults.add(fault);
  }

  /** Breaks every open connection with a TCP reset. */
  reset(): void {
    for (const wire of this.#wires) wire.reset();
  }

  /** The open connections stay open and carry nothing, not even a PING. New ones work. */
  blackhole(): void {
    for (const wire of this.#wires) wire.hold();
  }

  /** As `blackhole`, and new connections carry nothing either. */
  partition(): void {
    this.#partitioned = true;
    this.blackhole();
  }

  /** Ends a blackhole or a partition. What was held back is delivered, as TCP would. Injected faults stay. */
  heal(): void {
    this.#partitioned = false;
    for (const wire of this.#wires) wire.release();
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    const closed = new Promise((resolve) => this.#listener.close(resolve));
    this.reset();
    for (const agent of Object.values(this.#agents)) agent.destroy();
    await closed;
    this.#parts.onStop();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  #accept(socket: Socket): void {
    const wire = new Wire(socket);
    this.#wires.add(wire);
    socket.on('close', () => this.#wires.delete(wire));
    if (this.#partitioned) wire.hold();
    this.#tls.emit('connection', wire);
  }

  async #serve(request: IncomingMessage | Http2ServerRequest, response: Exchange['response']): Promise<void> {
    const gone = new AbortController();
    response.on('close', () => gone.abort()).on('error', () => {});
    const carrier = 'stream' in request ? (request.stream.session ?? request) : request.socket;
    // Probes come at times that a test cannot foresee, so they are left out of the record.
    const isProbe = request.url === PROBE_PATH;
    if (!isProbe && !this.#serials.has(carrier)) this.#serials.set(carrier, ++this.#lastSerial);
    // The proxy lends its user's rights only to a client that holds that user's key. Tokens pass through as they are.
    const isUser = (request.socket as TLSSocket).getPeerCertificate().fingerprint256 === this.#fingerprint;
    const body = await buffer(request);
    const { method = 'GET', url = '/', headers } = request;
    const { pathname: path, searchParams } = new URL(url, this.url);
    const query = Object.fromEntries(searchParams);
    const watch = query.watch === 'true' || query.watch === '1';
    const connection = this.#serials.get(carrier) ?? 0;
    const record = {
      method,
      url,
      path,
      query,
      headers: { ...headers },
      body: String(body),
      watch,
      connection,
      status: undefined,
    };
    if (!isProbe) this.requests.push(record);
    await relay({
      record,
      body,
      response,
      fault: this.#faults.take(record),
      upstream: new URL(this.#parts.upstream),
      agent: isUser ? this.#agents.user : this.#agents.anonymous,
      gone: gone.signal,
      stopped: this.#stopped.signal,
    });
  }
}
