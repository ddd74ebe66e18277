import type { Command } from 'commander';
import { toError } from '../../core/errors.ts';
import { withFields } from '../../core/logger.ts';
import { KinformError, type Logger, UsageError } from '../../index.ts';
import { HttpServer } from '../../server/http-server.ts';
import type { ListenOptions, SecureListenOptions } from '../../server/options.ts';
import { PAGE_GRACE_MS, pageHandler, type Routes } from '../../server/pages.ts';
import type { FlagGroup } from './flag-group.ts';
import type { ServerFlags } from './flags.ts';

export interface Listeners {
  readonly http: ListenOptions | undefined;
  readonly https: SecureListenOptions | undefined;
}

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

/** Opens the ports for probes and metrics that the flags ask for, and logs each. */
export class Servers {
  readonly #servers: HttpServer[] = [];
  readonly #logger: Logger;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  /** `prefix` is that of the server's flags. */
  async serve(prefix: string, { http, https }: Listeners, routes: Routes): Promise<void> {
    try {
      if (http) await this.#open(prefix, routes, (server) => server.listen(http));
      if (https) await this.#open(`${prefix}-https`, routes, (server) => server.listenSecurely(https));
    } catch (cause) {
      throw new KinformError(`cannot serve: ${toError(cause).message}; check the --${prefix}-* flags`, { cause });
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.#servers.map((server) => server.close(PAGE_GRACE_MS)));
  }

  async #open(name: string, routes: Routes, listen: (server: HttpServer) => Promise<number>): Promise<void> {
    const logger = withFields(this.#logger, { server: name });
    const describeFailure = (err: Error): string => {
      logger.error({ err }, 'cannot answer a request');
      return 'failed; see the log';
    };
    const server = new HttpServer(pageHandler(routes, { anyMethod: true, describeFailure }), { logger });
    this.#servers.push(server);
    logger.info({ port: await listen(server) }, 'listening');
  }
}
