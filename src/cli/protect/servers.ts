import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer, type RequestListener, type Server } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { Command } from 'commander';
import { KinformError, type Logger, UsageError } from '../../index.ts';
import type { ListenOptions, SecureListenOptions } from '../../protect/index.ts';
import type { FlagGroup } from './flag-group.ts';
import type { ServerFlags } from './flags.ts';

export interface Listeners {
  readonly http: ListenOptions | undefined;
  readonly https: SecureListenOptions | undefined;
}

export interface Page {
  readonly code: number;
  readonly body: string;
  readonly type?: string;
}

export type Routes = ReadonlyMap<string, () => Page | Promise<Page>>;

export function listenersOf(group: FlagGroup<ServerFlags>, command: Command): Listeners {
  const flags = group.read(command);
  const { 'https-cert-file': certFile, 'https-key-file': keyFile } = flags;
  if (flags['https-enable'] && !(certFile && keyFile)) {
    const https = `--${group.prefix}-https`;
    throw new UsageError(`${https}-enable needs ${https}-cert-file and ${https}-key-file`);
  }
  return {
    http: flags.enable ? { host: hostOf(flags['bind-addr']), port: flags.port } : undefined,
    https: flags['https-enable']
      ? { host: hostOf(flags['https-bind-addr']), port: flags['https-port'], certFile, keyFile }
      : undefined,
  };
}

/** With no host, Node listens on every interface, even where the kernel has no IPv6 and `::` would fail. */
function hostOf(address: string): string | undefined {
  return address === '::' || address === '' ? undefined : address;
}

/** The servers for probes and metrics. */
export class Servers {
  readonly #servers: Server[] = [];
  readonly #logger: Logger;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  async serve(name: string, { http, https }: Listeners, routes: Routes): Promise<void> {
    const answer: RequestListener = async (request, response) => {
      const { code, body, type = 'text/plain; charset=utf-8' } = await this.#page(routes, request.url ?? '');
      response.writeHead(code, { 'content-type': type }).end(body);
    };
    try {
      if (http) await this.#listen(createServer(answer), http, name);
      if (https) {
        const [cert, key] = await Promise.all([readFile(https.certFile), readFile(https.keyFile)]);
        await this.#listen(createSecureServer({ cert, key }, answer), https, `${name}-https`);
      }
    } catch (cause) {
      throw new KinformError(`cannot serve: ${(cause as Error).message}; check the --${name}-* flags`, { cause });
    }
  }

  close(): void {
    for (const server of this.#servers) server.close().closeAllConnections();
  }

  async #page(routes: Routes, url: string): Promise<Page> {
    try {
      return (await routes.get(url.split('?', 1)[0] as string)?.()) ?? { code: 404, body: 'not found\n' };
    } catch (err) {
      this.#logger.error({ err }, 'cannot answer a request');
      return { code: 500, body: 'failed; see the log\n' };
    }
  }

  async #listen(server: Server, { host, port }: ListenOptions, name: string): Promise<void> {
    // `closeAllConnections` misses one that has not finished its TLS handshake, which must not hold the process.
    server.on('connection', (socket) => socket.unref());
    await once(server.listen({ host, port }), 'listening');
    this.#servers.push(server.on('error', (err) => this.#logger.error({ err, server: name }, 'a server failed')));
    this.#logger.info({ server: name, port: (server.address() as AddressInfo).port }, 'listening');
  }
}
