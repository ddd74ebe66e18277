import { randomUUID } from 'node:crypto';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Kube } from '../client/client.ts';
import { toError, UsageError } from '../core/errors.ts';
import { checkKnown } from '../core/options.ts';
import type { ApiServer, ApiServerProcess } from './api-server.ts';
import { Authority } from './authority.ts';
import { findBinaries } from './binaries/find.ts';
import type { Binaries } from './binaries/inspect.ts';
import { Cluster } from './cluster.ts';
import { ControlPlaneError } from './errors.ts';
import { ControlPlaneHandle, type HandleParts, openHandle } from './handle.ts';
import { checkKubeletOptions } from './kubelet/options.ts';
import type { Abortable, ControllerManagerOptions, ControlPlaneOptions } from './options.ts';
import { freePort, LOOPBACK } from './ports.ts';
import { Workspace } from './workspace.ts';

const START_ATTEMPTS = 3;

/** The whole content of etcd at one moment. */
export interface Snapshot {
  readonly path: string;
}

interface ApiVersions {
  readonly serverAddressByClientCIDRs: readonly { readonly serverAddress: string }[];
}

/** Starts a real etcd and kube-apiserver on loopback. They end with `stop`, or at the latest with this process. */
export async function startControlPlane(options: ControlPlaneOptions = {}): Promise<ControlPlane> {
  checkOptions(options);
  options.signal?.throwIfAborted();
  const binaries = options.binaries ?? (await findBinaries(options));
  if (options.controllerManager && !binaries.controllerManager) {
    throw new ControlPlaneError('cannot find kube-controller-manager; put it on PATH, or install micromamba or conda');
  }
  for (let attempt = 1; ; attempt++) {
    try {
      return await launch(options, binaries);
    } catch (error) {
      // Another process can take a port between our finding it free and the program's binding it.
      const lostPort = toError(error).message.includes('address already in use');
      if (!lostPort || attempt === START_ATTEMPTS) throw error;
    }
  }
}

function checkOptions(options: ControlPlaneOptions): void {
  const { controllerManager, kubelet, apiServers = 1, apiServerArgs = [], crds = [] } = options;
  if (apiServers !== 1 && apiServers !== 2)
    throw new UsageError(`apiServers is 1 or 2, not ${JSON.stringify(apiServers)}`);
  if (typeof controllerManager === 'object' && controllerManager) checkControllers(controllerManager);
  if (typeof kubelet === 'object' && kubelet) checkKubeletOptions(kubelet);
  if (!Array.isArray(crds)) throw new UsageError('crds must be a list of defined resources, CRDs or files');
  if (!Array.isArray(apiServerArgs)) throw new UsageError('apiServerArgs must be a list, such as ["--v=2"]');
}

function checkControllers(options: ControllerManagerOptions): void {
  checkKnown('controllerManager', options, ['controllers']);
  const { controllers = [] } = options;
  if (!Array.isArray(controllers)) throw new UsageError('controllers must be a list, such as ["job", "cronjob"]');
  for (const name of controllers) {
    if (typeof name !== 'string' || !/^[a-z][a-z0-9-]*$/.test(name)) {
      throw new UsageError(`${JSON.stringify(name)} is not the name of a controller, such as "job" or "cronjob"`);
    }
  }
}

async function launch(options: ControlPlaneOptions, binaries: Binaries): Promise<ControlPlane> {
  const [port, { cert, key }] = await Promise.all([freePort(), Authority.create()]);
  const workspace = new Workspace(join(tmpdir(), 'kinform-plane-'));
  let plane: ControlPlane | undefined;
  try {
    const address = { url: `https://${LOOPBACK}:${port}`, dir: workspace.dir, binaries, authority: { cert, key } };
    plane = new ControlPlane(await openHandle(address, 'kubeconfig'), workspace, options);
    await plane.boot(options);
    return plane;
  } catch (error) {
    await (plane ? plane.stop() : workspace.close());
    throw error;
  }
}

/** A real control plane, and power over its processes. `startControlPlane` makes one. */
export class ControlPlane extends ControlPlaneHandle {
  readonly #workspace: Workspace;
  readonly #cluster: Cluster;
  readonly #crashed = new AbortController();
  readonly #snapshots = new Set<string>();
  #lastTurn: Promise<unknown> = Promise.resolve();
  #stopping: Promise<void> | undefined;

  /** @internal */
  constructor(parts: HandleParts, workspace: Workspace, options: ControlPlaneOptions) {
    super(parts);
    this.#workspace = workspace;
    this.#cluster = new Cluster({
      options,
      workspace,
      binaries: this.binaries,
      authority: new Authority(parts.address.authority),
      port: Number(new URL(this.url).port),
      endpoint: parts.endpoint,
      admin: parts.admin,
      onCrash: (error) => this.#crashed.abort(error),
    });
  }

  /** Aborts if one of the programs ends unasked. The reason holds the end of its log. */
  get crashed(): AbortSignal {
    return this.#crashed.signal;
  }

  /** @internal */
  boot(options: Abortable): Promise<void> {
    return this.#inTurn(options, (signal) => this.#cluster.boot(signal));
  }

  /** Ends the API server, or both, with SIGKILL. The controller manager and the kubelet stand-in pause with it. */
  killApiServer(): Promise<void> {
    return this.#inTurn({}, () => this.#cluster.killApiServer());
  }

  /** Starts the API server again, at the same address, and resolves once it is ready. */
  startApiServer(options: Abortable = {}): Promise<void> {
    return this.#inTurn(options, (signal) => this.#cluster.startApiServer(signal));
  }

  /** Kills the API server and starts it again. Its watch cache forgets all history, so older watches expire. */
  restart(options: Abortable = {}): Promise<void> {
    return this.#inTurn(options, async (signal) => {
      await this.#cluster.killApiServer();
      await this.#cluster.startApiServer(signal);
    });
  }

  /** API server 0 or 1, to make it fail. */
  apiServer(index: number): ApiServer {
    const server = this.#balanced(index);
    return {
      url: server.url,
      kill: () => this.#inTurn({}, () => server.kill()),
      freeze: () => this.#inTurn({}, async () => server.freeze()),
      cutOffFromEtcd: () => this.#inTurn({}, async () => server.cutOffFromEtcd()),
      recover: (options = {}) => this.#inTurn(options, (signal) => server.start(signal)),
    };
  }

  /** Which of two API servers answers a request that `kube` makes now. */
  async apiServerOf(kube: Kube, { signal }: Abortable = {}): Promise<0 | 1> {
    const first = this.#balanced(0);
    // A server names its own address here, and needs no etcd to do so.
    const answer = await kube.request<ApiVersions>({ path: '/api', signal });
    return answer.serverAddressByClientCIDRs[0]?.serverAddress.endsWith(`:${first.port}`) ? 0 : 1;
  }

  /** Has the balancer give new connections to the API servers in this order, again and again. At first it is `[0, 1]`. */
  balance(order: readonly number[]): void {
    if (!Array.isArray(order) || order.length === 0) throw new UsageError('balance takes a list, such as [0, 0, 1]');
    const ports = order.map((index) => this.#balanced(index).port);
    this.#cluster.balancer?.setOrder(ports);
  }

  /** Saves etcd's content, without breaking any connection. */
  snapshot(options: Abortable = {}): Promise<Snapshot> {
    return this.#inTurn(options, async () => {
      const path = this.#workspace.path(`snapshot-${randomUUID()}`);
      await this.#cluster.etcd.saveTo(path);
      this.#snapshots.add(path);
      return { path };
    });
  }

  /** Restarts everything from a snapshot. Resource versions go back, as they do after a real restore. */
  restore(snapshot: Snapshot, options: Abortable = {}): Promise<void> {
    return this.#inTurn(options, async (signal) => {
      if (!this.#snapshots.has(snapshot?.path)) throw new UsageError('restore takes a snapshot of this control plane');
      await this.#cluster.restore(snapshot.path, signal);
    });
  }

  /** Drops etcd's history, which expires continue tokens and, where the watch cache is off, older watches. */
  compact(options: Abortable = {}): Promise<void> {
    return this.#inTurn(options, (signal) => this.#cluster.etcd.compact(signal));
  }

  /** Ends every program, client and proxy, and removes every file. */
  override stop(): Promise<void> {
    this.#stopping ??= (async (): Promise<void> => {
      await super.stop();
      await this.#lastTurn;
      await this.#cluster.close();
      await this.#workspace.close();
    })();
    return this.#stopping;
  }

  #balanced(index: number): ApiServerProcess {
    if (!this.#cluster.balancer)
      throw new UsageError('this control plane has one API server; start it with { apiServers: 2 }');
    const server = this.#cluster.apiServers[index];
    if (!server) throw new UsageError(`the API servers are 0 and 1, not ${JSON.stringify(index)}`);
    return server;
  }

  /** Changes to the processes happen one at a time, in the order asked. */
  #inTurn<T>(options: Abortable, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const turn = this.#lastTurn.then(() => this.during(options, work));
    this.#lastTurn = turn.catch(() => {});
    return turn;
  }
}
