import { KinformError, toError } from '../core/errors.ts';
import type { Logger } from '../core/logger.ts';
import { HttpServer } from './http-server.ts';
import type { ListenOptions } from './options.ts';
import { PAGE_GRACE_MS, type Page, pageHandler, type Route } from './pages.ts';

export type { ListenOptions, Page, Route };

interface Endpoint {
  readonly server: HttpServer;
  readonly routes: Map<string, Route>;
  readonly listening: Promise<number>;
}

/** The manager's HTTP servers. Pages given the same host and port share one. */
export class Endpoints {
  readonly #endpoints = new Map<string, Endpoint>();
  readonly #what: string;
  readonly #logger: Logger;

  /** `what` names the pages in an error. */
  constructor(what: string, logger: Logger) {
    this.#what = what;
    this.#logger = logger;
  }

  /** Resolves with the port. */
  async serve({ host, port }: ListenOptions, pages: Readonly<Record<string, Route>>): Promise<number> {
    const address = `${host ?? ''}:${port}`;
    const endpoint = this.#endpoints.get(address) ?? open({ host, port }, this.#logger);
    this.#endpoints.set(address, endpoint);
    for (const [path, page] of Object.entries(pages)) endpoint.routes.set(path, page);
    try {
      return await endpoint.listening;
    } catch (cause) {
      this.#endpoints.delete(address);
      throw new KinformError(`cannot serve ${this.#what} on port ${port}: ${toError(cause).message}`, { cause });
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#endpoints.values()].map(({ server }) => server.close(PAGE_GRACE_MS)));
  }
}

function open(options: ListenOptions, logger: Logger): Endpoint {
  const routes = new Map<string, Route>();
  const server = new HttpServer(pageHandler(routes), { logger });
  return { server, routes, listening: server.listen(options) };
}
