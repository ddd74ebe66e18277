import { generateKeyPairSync } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { ClusterRole } from '../api/builtins.ts';
import type { Kube } from '../client/client.ts';
import { toError, UsageError } from '../core/errors.ts';
import type { Endpoint } from './access.ts';
import { ApiServerProcess } from './api-server.ts';
import type { Authority } from './authority.ts';
import { Balancer } from './balancer.ts';
import type { Binaries } from './binaries/inspect.ts';
import { type CrdSource, installCrds } from './crds.ts';
import { Etcd } from './etcd.ts';
import { controllerManagerFlags } from './flags.ts';
import { Kubelet } from './kubelet/kubelet.ts';
import type { ControlPlaneOptions } from './options.ts';
import { Program } from './program.ts';
import type { Workspace } from './workspace.ts';

export interface ClusterParts {
  readonly options: ControlPlaneOptions;
  readonly binaries: Binaries;
  readonly workspace: Workspace;
  readonly authority: Authority;
  readonly port: number;
  readonly endpoint: Endpoint;
  readonly admin: Kube;
  readonly onCrash: (error: Error) => void;
}

/** The running programs of a control plane, and the order in which they start and stop. One call at a time. */
export class Cluster {
  readonly etcd: Etcd;
  readonly apiServers: ApiServerProcess[] = [];
  /** Absent with one API server. */
  balancer: Balancer | undefined;
  readonly #parts: ClusterParts;
  readonly #kubelet: Kubelet | undefined;
  /** How to stop each thing that depends on the API server. Empty while it is down. */
  readonly #running: (() => Promise<void>)[] = [];

  constructor(parts: ClusterParts) {
    const { workspace, binaries, options } = parts;
    this.#parts = parts;
    this.etcd = new Etcd(workspace, binaries.etcd, binaries.etcdVersion);
    const kubelet = options.kubelet === true ? {} : options.kubelet;
    this.#kubelet = kubelet ? new Kubelet(parts, kubelet) : undefined;
  }

  async boot(signal: AbortSignal): Promise<void> {
    await this.#writeKeys();
    await this.#startEtcd(signal);
    await this.#placeApiServers();
    await this.startApiServer(signal, this.#parts.options.crds);
    await this.#kubelet?.registerNodes(signal);
  }

  /** The controllers stop and start with the API server, so that no test waits out their backoff or their stale caches. */
  async startApiServer(signal: AbortSignal, crds: readonly CrdSource[] = []): Promise<void> {
    const { options, binaries, admin } = this.#parts;
    try {
      for (const server of this.apiServers) await server.start(signal);
      if (this.#running.length > 0) return;
      await installCrds(admin, crds, signal);
      if (options.controllerManager && binaries.controllerManager) {
        await this.#startControllerManager(binaries.controllerManager, signal);
      }
    } catch (error) {
      await this.killApiServer();
      throw error;
    }
    const kubelet = new AbortController();
    const running = this.#kubelet?.run(kubelet.signal);
    this.#running.push(async () => {
      kubelet.abort();
      await running;
    });
  }

  async killApiServer(): Promise<void> {
    const stopping = this.#running.splice(0).map((stop) => stop());
    await Promise.all([...stopping, ...this.apiServers.map((server) => server.kill())]);
  }

  async restore(path: string, signal: AbortSignal): Promise<void> {
    await this.kill();
    await this.etcd.loadFrom(path);
    await this.#startEtcd(signal);
    await this.startApiServer(signal);
  }

  async kill(): Promise<void> {
    await Promise.all([this.killApiServer(), this.etcd.kill()]);
  }

  async close(): Promise<void> {
    await this.kill();
    await Promise.all([this.balancer?.stop(), ...this.apiServers.map((server) => server.close())]);
  }

  async #placeApiServers(): Promise<void> {
    const parts = this.#parts;
    if (parts.options.apiServers !== 2) {
      this.apiServers.push(new ApiServerProcess(parts, parts.port, this.etcd.url));
      return;
    }
    for (const index of [0, 1]) this.apiServers.push(await ApiServerProcess.behindBalancer(parts, this.etcd, index));
    this.balancer = new Balancer(this.apiServers.map(({ port }) => port));
    await this.balancer.listen(parts.port);
  }

  async #startEtcd(signal: AbortSignal): Promise<void> {
    (await this.etcd.start(signal)).onCrash(this.#parts.onCrash);
  }

  async #startControllerManager(path: string, signal: AbortSignal): Promise<void> {
    const { options, binaries, admin, endpoint } = this.#parts;
    try {
      const flags = controllerManagerFlags(options, endpoint.kubeconfig);
      await this.#run(path, flags, (signal) => hasAggregatedRoles(admin, signal), signal);
    } catch (cause) {
      // The names and their aliases differ between versions, so only the program can judge them.
      const unknown = /"([\w-]+)\\?" is not in the list of known controllers/.exec(toError(cause).message)?.[1];
      if (!unknown) throw cause;
      const hint = `"${path} --help" lists them under --controllers`;
      throw new UsageError(`Kubernetes ${binaries.version} has no controller "${unknown}"; ${hint}`, { cause });
    }
  }

  async #run(
    path: string,
    flags: readonly string[],
    isReady: (signal: AbortSignal) => Promise<unknown>,
    signal: AbortSignal,
  ): Promise<void> {
    const program = new Program(this.#parts.workspace, path, flags);
    this.#running.push(() => program.kill());
    await program.ready(isReady, signal);
    program.onCrash(this.#parts.onCrash);
  }

  async #writeKeys(): Promise<void> {
    const { workspace, authority } = this.#parts;
    const { cert, key } = await authority.serving();
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    const files = {
      'ca.crt': authority.cert,
      'apiserver.crt': cert,
      'apiserver.key': key,
      'service-account.key': privateKey.export({ type: 'sec1', format: 'pem' }),
    };
    await Promise.all(Object.entries(files).map(([name, text]) => writeFile(workspace.path(name), text)));
  }
}

/** The controller manager serves no health check here, but its first visible work is to fill the `admin` role. */
async function hasAggregatedRoles(admin: Kube, signal: AbortSignal): Promise<unknown> {
  return (await admin.get(ClusterRole, 'admin', { signal })).rules?.length;
}
