import { X509Certificate } from 'node:crypto';
import { type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import { WebSocketServer } from 'ws';
import { Pod } from '../../api/builtins.ts';
import type { Kube } from '../../client/client.ts';
import { ApiError } from '../../client/errors.ts';
import { Channels, V4, V5 } from '../../client/streams/channels.ts';
import { containerStatus } from '../../client/streams/run-state.ts';
import { toError } from '../../core/errors.ts';
import { HttpError } from '../../server/http-error.ts';
import { HttpServer } from '../../server/http-server.ts';
import type { KeyPair } from '../authority.ts';
import { LOOPBACK } from '../ports.ts';
import { ContainerLogs } from './logs.ts';
import type { KubeletOptions } from './options.ts';
import { servePorts, serveProcess } from './sessions.ts';

/** A command is in the URL, of which the API server takes up to 1 MiB. */
const MAX_HEADER_BYTES = 2 * 1024 * 1024;

interface Route {
  readonly endpoint: string;
  readonly pod: Pod;
  readonly container: string;
  readonly query: URLSearchParams;
}

/** The endpoints to which the API server passes logs, exec, attach and port-forward. All the nodes share it. */
export class StreamServer {
  readonly logs: ContainerLogs | undefined;
  readonly #kube: Kube;
  readonly #handlers: KubeletOptions;
  readonly #caller: string;
  readonly #server = new HttpServer((request, response) => this.#answer(request, response), {
    onUpgrade: (request, socket, head) => void this.#upgrade(request, socket, head),
  });

  /** It answers only a caller that shows `apiServerCert`: every user of the control plane has one from the same CA. */
  constructor(kube: Kube, handlers: KubeletOptions, apiServerCert: Buffer) {
    this.#kube = kube;
    this.#handlers = handlers;
    this.#caller = new X509Certificate(apiServerCert).fingerprint256;
    this.logs = handlers.logs && new ContainerLogs(handlers.logs);
  }

  listen(serving: KeyPair): Promise<number> {
    const serverOptions = { requestCert: true, rejectUnauthorized: false, maxHeaderSize: MAX_HEADER_BYTES };
    return this.#server.listenSecurely({
      host: LOOPBACK,
      port: 0,
      serverOptions,
      followCertificate: (use) => use(serving),
    });
  }

  close(): Promise<void> {
    this.logs?.close();
    return this.#server.close(0);
  }

  async #answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      const { endpoint, pod, container, query } = await this.#route(request);
      if (endpoint !== 'containerLogs')
        throw new HttpError(404, 'NotFound', 'the kubelet stand-in does not serve this path');
      await required('logs', this.logs).serve(pod, container, query, response);
    } catch (error) {
      if (response.headersSent) throw error;
      response.writeHead(codeOf(error), { 'content-type': 'text/plain' }).end(toError(error).message);
    }
  }

  async #upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    socket.on('error', () => {});
    try {
      const route = await this.#route(request);
      if (request.headers.upgrade?.toLowerCase() !== 'websocket') {
        throw new HttpError(
          400,
          'BadRequest',
          'the kubelet stand-in speaks WebSocket only, and this request is for SPDY',
        );
      }
      const serve = this.#session(route);
      const known = route.endpoint === 'portForward' ? [V4] : [V5, V4];
      const offered = request.headers['sec-websocket-protocol']?.split(/\s*,\s*/) ?? [];
      const protocol = offered.find((name) => known.includes(name));
      if (!protocol)
        throw new HttpError(400, 'BadRequest', `the kubelet stand-in speaks only ${known.join(' and ')} here`);
      const upgrader = new WebSocketServer({ noServer: true, handleProtocols: () => protocol });
      upgrader.handleUpgrade(request, socket, head, (webSocket) => void serve(new Channels(webSocket)));
    } catch (error) {
      const [code, body] = [codeOf(error), Buffer.from(toError(error).message)];
      const headers = `content-type: text/plain\r\ncontent-length: ${body.length}\r\nconnection: close`;
      socket.end(`HTTP/1.1 ${code} ${STATUS_CODES[code]}\r\n${headers}\r\n\r\n${body}`);
    }
  }

  #session({ endpoint, pod, container, query }: Route): (channels: Channels) => Promise<void> {
    if (endpoint === 'portForward') {
      const handler = required(endpoint, this.#handlers.portForward);
      const ports = query.getAll('port').flatMap((list) => list.split(',').map(Number));
      if (!ports.every((port) => port >= 1 && port <= 65_535))
        throw new HttpError(400, 'BadRequest', 'a port is from 1 to 65535');
      return (channels) => servePorts(channels, pod, ports, handler);
    }
    if (endpoint !== 'exec' && endpoint !== 'attach')
      throw new HttpError(404, 'NotFound', 'this path has no WebSocket');
    const handler = required(endpoint, this.#handlers[endpoint]);
    if (!containerStatus(pod, container)?.state?.running)
      throw new HttpError(500, 'NotRunning', `container "${container}" is not running`);
    return (channels) => serveProcess(channels, { pod, container }, query, handler);
  }

  async #route(request: IncomingMessage): Promise<Route> {
    if ((request.socket as TLSSocket).getPeerCertificate().fingerprint256 !== this.#caller) {
      throw new HttpError(401, 'Unauthorized', 'the kubelet stand-in answers only its API server');
    }
    const { pathname, searchParams: query } = new URL(request.url ?? '', `https://${LOOPBACK}`);
    const [, endpoint = '', namespace, name, container = ''] = pathname.split('/').map(decodeURIComponent);
    if (!name) throw new HttpError(404, 'NotFound', 'the kubelet stand-in does not serve this path');
    return { endpoint, pod: await this.#kube.get(Pod, { namespace, name }), container, query };
  }
}

function required<T>(name: string, handler: T | undefined): T {
  if (handler) return handler;
  throw new HttpError(
    400,
    'BadRequest',
    `the kubelet stand-in has no handler for this; set the option kubelet.${name}`,
  );
}

function codeOf(error: unknown): number {
  return error instanceof HttpError || error instanceof ApiError ? error.code : 500;
}
