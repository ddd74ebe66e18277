import { Namespace } from '../api/builtins.ts';
import type { Kube } from '../client/client.ts';
import { DecodeError, UsageError } from '../core/errors.ts';
import type { ClusterParts } from './cluster.ts';
import type { Etcd } from './etcd.ts';
import { apiServerFlags } from './flags.ts';
import type { Abortable } from './options.ts';
import { freePort, LOOPBACK } from './ports.ts';
import { Program } from './program.ts';
import { TcpRelay } from './proxy/tcp-relay.ts';

/** One of the two API servers of a control plane that was started with `apiServers: 2`. */
export interface ApiServer {
  /** Its own address. Pass it as `server` to the control plane's `connect` to go around the balancer. */
  readonly url: string;
  /** Ends it with SIGKILL. The balancer then gives every new connection to the other. */
  kill(): Promise<void>;
  /** Stops it with SIGSTOP. Its connections stay open and silent, and the balancer still gives it new ones. */
  freeze(): Promise<void>;
  /** Lets nothing pass between it and etcd. It still answers PING, and serves what its caches hold. */
  cutOffFromEtcd(): Promise<void>;
  /** Undoes any of those, and resolves once it is ready. */
  recover(options?: Abortable): Promise<void>;
}

/** A kube-apiserver that can be started again on the same port. One call at a time. */
export class ApiServerProcess {
  readonly port: number;
  readonly url: string;
  readonly #parts: ClusterParts;
  readonly #etcdUrl: string;
  readonly #name: string | undefined;
  readonly #etcdLink: TcpRelay | undefined;
  #program: Program | undefined;

  constructor(parts: ClusterParts, port: number, etcdUrl: string, name?: string, etcdLink?: TcpRelay) {
    this.port = port;
    this.url = `https://${LOOPBACK}:${port}`;
    this.#parts = parts;
    this.#etcdUrl = etcdUrl;
    this.#name = name;
    this.#etcdLink = etcdLink;
  }

  /** One of several. It has a port of its own, and reaches etcd through a relay that can be cut. */
  static async behindBalancer(parts: ClusterParts, etcd: Etcd, index: number): Promise<ApiServerProcess> {
    const port = await freePort();
    const link = new TcpRelay(() => [Number(new URL(etcd.url).port)]);
    const etcdUrl = `http://${LOOPBACK}:${await link.listen()}`;
    return new ApiServerProcess(parts, port, etcdUrl, `kube-apiserver-${index}`, link);
  }

  /** Starts it, thaws it or gives it etcd back, as needed, and resolves once it is ready. */
  async start(signal: AbortSignal): Promise<void> {
    const { workspace, binaries, options, endpoint, onCrash } = this.#parts;
    this.#etcdLink?.heal();
    this.#program?.thaw();
    const isNew = !this.#program;
    const flags = apiServerFlags(options, binaries, this.port, this.#etcdUrl);
    this.#program ??= new Program(workspace, binaries.apiServer, flags, {}, this.#name);
    const admin = await endpoint.connect({ server: this.url });
    try {
      await this.#program.ready((signal) => isServing(admin, signal), signal);
      if (isNew) this.#program.onCrash(onCrash);
    } catch (error) {
      await this.kill();
      throw error;
    } finally {
      await admin.close();
    }
  }

  async kill(): Promise<void> {
    await this.#program?.kill();
    this.#program = undefined;
    this.#etcdLink?.reset();
  }

  freeze(): void {
    this.#running().freeze();
  }

  cutOffFromEtcd(): void {
    this.#running();
    this.#etcdLink?.partition();
  }

  async close(): Promise<void> {
    await this.#etcdLink?.stop();
  }

  #running(): Program {
    if (!this.#program) throw new UsageError('this API server has been killed; call its recover first');
    return this.#program;
  }
}

async function isServing(admin: Kube, signal: AbortSignal): Promise<unknown> {
  const options = { retry: false, signal };
  // A ready server answers "ok", which is not JSON; one that is not ready answers 500.
  await admin.request({ ...options, path: '/readyz' }).catch((error) => {
    if (!(error instanceof DecodeError)) throw error;
  });
  return admin.get(Namespace, 'default', options);
}
