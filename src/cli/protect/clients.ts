import { isDeepStrictEqual } from 'node:util';
import type { Command } from 'commander';
import { type ConnectOptions, connect, type Kube, type Logger, UsageError } from '../../index.ts';
import type { ConnectionFlags } from '../flags.ts';
import type { Values } from './flag-group.ts';
import { type coreKube, mapKube, singleKube, webhook, workerKube } from './flags.ts';

type ClusterFlags = Omit<Values<typeof coreKube>, 'target-namespace'>;

/** Makes one component's clients from the flags. Components share no client, so each has its own rate limit. */
export class Clients {
  readonly #command: Command;
  readonly #logger: Logger;
  readonly #component: string;
  readonly #open: { readonly options: ConnectOptions; readonly kube: Kube }[] = [];

  constructor(command: Command, component: string, logger: Logger) {
    this.#command = command;
    this.#component = component;
    this.#logger = logger;
  }

  async cluster(group: typeof coreKube): Promise<{ kube: Kube; namespaces: string[] | undefined }> {
    const flags = group.read(this.#command);
    const namespace = flags['target-namespace'];
    return { kube: await this.#connect(group.prefix, flags), namespaces: namespace ? [namespace] : undefined };
  }

  /** The clients with which the webhook reads the pod of an eviction. */
  async evictionClients(): Promise<Kube | Map<string, Kube> | undefined> {
    const command = this.#command;
    const named = [singleKube, workerKube].find((group) => group.isUsed(command));
    // The core cluster is never used as a fallback. If it were the wrong cluster, the webhook would not find the pod
    // there, and would allow the eviction unchecked.
    const implied = mapKube.isUsed(command) ? 'map' : named || command.name() === 'all' ? 'single' : 'none';
    const provider = webhook.read(command)['worker-client-provider'] ?? implied;
    if (provider === 'single') return (await this.cluster(named ?? workerKube)).kube;
    if (provider === 'map') return this.#byCell();
    this.#logger.warn({}, 'evictions will be denied: set --webhook-worker-client-provider to single or map');
    return undefined;
  }

  async close(): Promise<void> {
    await Promise.all(this.#open.map(({ kube }) => kube.close()));
  }

  async #byCell(): Promise<Map<string, Kube>> {
    const { configs, masters, ...shared } = mapKube.read(this.#command);
    if (configs.size === 0) throw new UsageError(`the provider "map" needs --${mapKube.prefix}-configs CELL=PATH`);
    const stray = [...masters.keys()].find((cell) => !configs.has(cell));
    if (stray) throw new UsageError(`--${mapKube.prefix}-masters names the cell "${stray}", which has no kubeconfig`);
    const clients = new Map<string, Kube>();
    for (const [cell, config] of configs) {
      clients.set(cell, await this.#connect(mapKube.prefix, { ...shared, config, master: masters.get(cell) ?? '' }));
    }
    return clients;
  }

  async #connect(prefix: string, flags: ClusterFlags): Promise<Kube> {
    const { config, master, qps, burst } = flags;
    const { 'impersonate-username': username, 'impersonate-uid': uid, 'impersonate-groups': groups } = flags;
    if (!username && (uid || groups.length > 0)) {
      throw new UsageError(`impersonating a UID or groups needs --${prefix}-impersonate-username`);
    }
    const { kubeconfig, context } = this.#command.opts<ConnectionFlags>();
    const options = {
      ...(config ? { kubeconfig: config } : { kubeconfig, context }),
      server: master || undefined,
      impersonate: username ? { username, uid: uid || undefined, groups } : undefined,
      // As in client-go, 0 asks for the default.
      rateLimit: { qps: qps < 0 ? Infinity : qps || 200, burst: burst || 400 },
    };
    const same = this.#open.find((client) => isDeepStrictEqual(client.options, options));
    if (same) return same.kube;
    const kube = await connect({ ...options, fieldManager: `kinform-${this.#component}`, logger: this.#logger });
    this.#open.push({ options, kube });
    this.#logger.info({ flags: prefix, server: kube.server }, 'using a cluster');
    return kube;
  }
}
