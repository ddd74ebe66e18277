import { once } from 'node:events';
import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { KinformError, toError } from '../core/errors.ts';

export interface ListenOptions {
  /** 0 picks a free one; see `manager.ports`. */
  readonly port: number;
  /** Default: every interface. */
  readonly host?: string | undefined;
}

export interface Page {
  readonly status?: number;
  readonly contentType?: string;
  readonly body: string;
}

type Routes = Map<string, () => Page | Promise<Page>>;

/** The manager's HTTP servers. Pages given the same host and port share one. */
export class Endpoints {
  readonly #servers = new Map<string, { readonly server: Server; readonly routes: Routes }>();

  /** Resolves with the port. */
  async serve(
    { host, port }: ListenOptions,
    pages: Readonly<Record<string, () => Page | Promise<Page>>>,
  ): Promise<number> {
    const address = `${host ?? ''}:${port}`;
    const { server, routes } = this.#servers.get(address) ?? (await listen(host, port));
    this.#servers.set(address, { server, routes });
    for (const [path, page] of Object.entries(pages)) routes.set(path, page);
    return (server.address() as AddressInfo).port;
  }

  async close(): Promise<void> {
    const closing = [...this.#servers.values()].map(({ server }) => {
      server.close().closeAllConnections();
      return once(server, 'close');
    });
    await Promise.all(closing);
  }
}

async function listen(host: string | undefined, port: number): Promise<{ server: Server; routes: Routes }> {
  const { createServer } = await import('node:http');
  const routes: Routes = new Map();
  const server = createServer((request, response) => void answer(routes, request, response));
  try {
    await once(server.listen({ host, port }), 'listening');
  } catch (cause) {
    throw new KinformError(`cannot serve probes or metrics on port ${port}: ${toError(cause).message}`, { cause });
  }
  return { server, routes };
}

async function answer(routes: Routes, { url = '', method }: IncomingMessage, response: ServerResponse): Promise<void> {
  const page = async (): Promise<Page> => {
    const route = routes.get(url.replace(/\?.*/s, ''));
    if (!route) return { status: 404, body: 'not found\n' };
    return method === 'GET' || method === 'HEAD' ? route() : { status: 405, body: 'use GET\n' };
  };
  const {
    status = 200,
    contentType = 'text/plain; charset=utf-8',
    body,
  } = await page().catch((error): Page => ({ status: 500, body: `${toError(error).message}\n` }));
  response.writeHead(status, { 'content-type': contentType }).end(body);
}
