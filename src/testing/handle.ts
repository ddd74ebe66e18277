import type { Pod } from '../api/builtins.ts';
import type { ObjectRef } from '../api/key.ts';
import type { Kube } from '../client/client.ts';
import type { ConnectOptions } from '../client/options.ts';
import { Scope } from '../core/abort.ts';
import { StoppedError, UsageError } from '../core/errors.ts';
import type { Manager } from '../manager/manager.ts';
import type { Manifest } from '../manager/manifests/options.ts';
import { Access, type Endpoint, type Identity } from './access.ts';
import { Authority, type KeyPair } from './authority.ts';
import type { Binaries } from './binaries/inspect.ts';
import { type CrdSource, installCrds } from './crds.ts';
import { type FinishPodOptions, finishPod } from './kubelet/finish-pod.ts';
import { applyManifests, type RunningManager, runManager } from './operators.ts';
import type { Abortable } from './options.ts';
import { type FaultProxy, type ProxyOptions, startProxy } from './proxy/fault-proxy.ts';
import { grant, type User, type UserOptions } from './users.ts';

/** What another process on this machine needs to use a control plane. It is plain data, and holds the CA's key. */
export interface ControlPlaneAddress {
  readonly url: string;
  readonly dir: string;
  readonly binaries: Binaries;
  readonly authority: KeyPair;
}

export interface HandleParts {
  readonly address: ControlPlaneAddress;
  readonly access: Access;
  readonly identity: Identity;
  readonly endpoint: Endpoint;
  readonly admin: Kube;
}

export async function openHandle(address: ControlPlaneAddress, file?: string): Promise<HandleParts> {
  const access = new Access(address.dir, address.authority.cert);
  const identity = { name: 'admin', ...(await new Authority(address.authority).client('admin', ['system:masters'])) };
  const endpoint = await access.endpoint(address.url, identity, file);
  const admin = await endpoint.connect({
    fieldManager: 'kinform-testing',
    rateLimit: { qps: 1000, burst: 2000 },
    onWarning: () => {},
  });
  return { address, access, identity, endpoint, admin };
}

/** Uses a control plane that another process started, as test workers do with one from a global setup. */
export async function attachControlPlane(address: ControlPlaneAddress): Promise<ControlPlaneHandle> {
  return new ControlPlaneHandle(await openHandle(address));
}

/** The use of a control plane, without power over its processes. */
export class ControlPlaneHandle implements Endpoint, AsyncDisposable {
  /** The path of an administrator's kubeconfig. */
  readonly kubeconfig: string;
  readonly url: string;
  /** The certificate authority of the API server, of proxies and of `servingCertificate`, as PEM. */
  readonly ca: string;
  /** A private directory with the programs' logs. It is removed with the control plane. */
  readonly dir: string;
  readonly binaries: Binaries;
  readonly #parts: HandleParts;
  readonly #authority: Authority;
  readonly #identities = new WeakMap<User, Identity>();
  readonly #proxies = new Set<FaultProxy>();
  readonly #managers = new Set<RunningManager>();
  readonly #stopped = new AbortController();

  /** @internal */
  constructor(parts: HandleParts) {
    this.#parts = parts;
    this.#authority = new Authority(parts.address.authority);
    this.kubeconfig = parts.endpoint.kubeconfig;
    this.url = parts.address.url;
    this.ca = this.#authority.cert;
    this.dir = parts.address.dir;
    this.binaries = parts.address.binaries;
  }

  /** For `attachControlPlane`. */
  get address(): ControlPlaneAddress {
    return this.#parts.address;
  }

  /** A new client with an administrator's rights. `stop` closes it. */
  connect(options?: ConnectOptions): Promise<Kube> {
    return this.during({}, () => this.#parts.endpoint.connect(options));
  }

  /** Adds a user, and resolves once the server enforces their rules. `namespace` is also their context's. */
  addUser(name: string, options: UserOptions = {}): Promise<User> {
    const { rules = [], groups = [], namespace } = options;
    return this.during(options, async (signal) => {
      if (typeof name !== 'string' || name === '') throw new UsageError('a user needs a name');
      const { access, admin } = this.#parts;
      const identity = { name, namespace, ...(await this.#authority.client(name, groups)) };
      const user: User = {
        ...(await access.endpoint(this.url, identity)),
        name,
        grant: (rules, options = {}) =>
          this.during(options, (signal) => grant(admin, name, rules, options.namespace, signal)),
      };
      this.#identities.set(user, identity);
      if (rules.length > 0) await user.grant(rules, { namespace, signal });
      return user;
    });
  }

  /** Installs or updates CRDs, and resolves once they are served. Give a defined resource's versions in one list. */
  installCrd(source: CrdSource | readonly CrdSource[], options: Abortable = {}): Promise<void> {
    return this.during(options, (signal) => installCrds(this.#parts.admin, source, signal));
  }

  /**
   * Reports that a pod's containers have exited, as its kubelet would, and resolves with the pod. It becomes Succeeded
   * or Failed, unless its `restartPolicy` calls for a restart: then it stays Running, in CrashLoopBackOff.
   */
  finishPod(pod: ObjectRef, options: FinishPodOptions = {}): Promise<Pod> {
    return this.during(options, (signal) => finishPod(this.#parts.admin, pod, options, signal));
  }

  /**
   * Installs the manager's defined resources and webhooks, runs it, and resolves once it is ready. Whatever its options
   * say, its servers take free ports on loopback. Its own client needs no right to install.
   */
  run(manager: Manager, options: Abortable = {}): Promise<RunningManager> {
    return this.during(options, async (signal) => {
      const running = await runManager(this.#parts.admin, manager, signal);
      this.#managers.add(running);
      return running;
    });
  }

  /**
   * Applies what `manager.manifests` gives, and resolves with its service account, as a user who has exactly those
   * roles. No container runs, so give that user's client to a manager, and `run` it.
   */
  deploy(manifests: readonly Manifest[], options: Abortable = {}): Promise<User> {
    return this.during(options, async (signal) => {
      const { name, namespace } = await applyManifests(this.#parts.admin, manifests, signal);
      const groups = ['system:serviceaccounts', `system:serviceaccounts:${namespace}`];
      const user = await this.addUser(`system:serviceaccount:${namespace}:${name}`, { groups, namespace, signal });
      // The authorizer learns of roles in order, so once it enforces these empty ones, it enforces those before them.
      const revocations = await Promise.all([user.grant([], { signal }), user.grant([], { namespace, signal })]);
      await Promise.all(revocations.map((revoke) => revoke()));
      return user;
    });
  }

  /** A certificate for a server of your own on loopback, such as a webhook. Its `caBundle` is `ca`. */
  servingCertificate(): Promise<KeyPair> {
    return this.#authority.serving();
  }

  /** Starts a proxy in front of the API server, which records requests and breaks them on demand. */
  proxy({ user, http2 = true }: ProxyOptions = {}): Promise<FaultProxy> {
    return this.during({}, async (signal) => {
      const identity = user ? this.#identities.get(user) : this.#parts.identity;
      if (!identity) throw new UsageError("a proxy's user must come from this control plane's addUser");
      const proxy = await startProxy({
        upstream: this.url,
        ca: this.ca,
        serving: await this.#authority.serving(),
        identity,
        http2,
        access: this.#parts.access,
        onStop: () => this.#proxies.delete(proxy),
      });
      this.#proxies.add(proxy);
      if (signal.aborted) await proxy.stop();
      signal.throwIfAborted();
      return proxy;
    });
  }

  /** Stops the managers, clients and proxies that were made through this object. */
  async stop(): Promise<void> {
    this.#stopped.abort(new StoppedError('the control plane has stopped'));
    await Promise.allSettled([...this.#managers].map((manager) => manager.stop()));
    await Promise.all([this.#parts.access.close(), ...[...this.#proxies].map((proxy) => proxy.stop())]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  /** @internal Runs `work` with a signal that also aborts on `stop`. */
  protected async during<T>({ signal }: Abortable, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const scope = new Scope(signal, this.#stopped.signal);
    try {
      scope.signal.throwIfAborted();
      return await work(scope.signal);
    } finally {
      scope.dispose();
    }
  }
}
