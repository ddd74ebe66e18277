// The manager's plain HTTP servers: probes, metrics and the debug page.
import type { Registry } from 'prom-client';
import type { Logger } from '../core/logger.ts';
import { Endpoints, type ListenOptions, type Page, type Route } from '../server/endpoints.ts';
import type { DebugOptions } from './options.ts';

/** Each method resolves with the port. */
export class Servers {
  readonly #shared: Endpoints;
  /** Apart from the others, so that the debug page is never on a port that a Service exposes. */
  readonly #debug: Endpoints;

  constructor(logger: Logger) {
    this.#shared = new Endpoints('probes or metrics', logger);
    this.#debug = new Endpoints('the debug page', logger);
  }

  /** `checks` gives, for each path, a function that lists what is wrong. */
  serveProbes(address: ListenOptions, checks: Readonly<Record<string, () => readonly string[]>>): Promise<number> {
    const pages = Object.entries(checks).map(([path, problems]) => [path, () => verdict(problems())]);
    return this.#shared.serve(address, Object.fromEntries(pages));
  }

  serveMetrics(address: ListenOptions, registry: Registry): Promise<number> {
    const page = async (): Promise<Page> => ({ contentType: registry.contentType, body: await registry.metrics() });
    return this.#shared.serve(address, { '/metrics': page });
  }

  serveDebug({ host, port }: DebugOptions, pages: Readonly<Record<string, Route>>): Promise<number> {
    // Node takes an empty host, as from a variable that is not set, for every interface.
    return this.#debug.serve({ host: host || '127.0.0.1', port }, pages);
  }

  async close(): Promise<void> {
    await Promise.all([this.#shared.close(), this.#debug.close()]);
  }
}

function verdict(problems: readonly string[]): Page {
  return problems.length === 0 ? { body: 'ok\n' } : { status: 503, body: `${problems.join('\n')}\n` };
}
