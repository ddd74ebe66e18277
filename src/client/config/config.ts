/** What to present on one request. */
export interface Credential {
  /** The value of the Authorization header. */
  readonly authorization?: string;
  /** A client certificate and its key, as PEM. When they change, new connections are opened. */
  readonly cert?: string;
  readonly key?: string;
}

export interface Credentials {
  /** The current credential: the same object for as long as it is unchanged. Parallel calls share one refresh. */
  get(): Promise<Credential>;
  /** The server answered 401 to `rejected`. If that is still the current one, the next `get` looks again. */
  invalidate(rejected: Credential): void;
  /** Ends a running plugin. */
  close(): void;
}

export interface Impersonation {
  readonly username: string;
  readonly uid?: string | undefined;
  readonly groups?: readonly string[] | undefined;
  readonly extra?: Readonly<Record<string, readonly string[]>> | undefined;
}

/** Everything needed to reach one cluster as one user. */
export interface ClusterConfig {
  /** May have a path prefix. Never has a user or password. */
  readonly server: URL;
  /** The context's or the pod's namespace, else `default`. */
  readonly namespace: string;
  /** PEM, as it was on loading. Absent means Node's own roots. */
  readonly ca?: string | undefined;
  /** Set if `ca` came from a file. Gives the file's last good content, for a new connection to trust. */
  readonly rereadCa?: (() => Promise<string>) | undefined;
  readonly insecure?: boolean | undefined;
  readonly serverName?: string | undefined;
  /** From `proxy-url`, else from the environment with `NO_PROXY` applied: http, https or socks5. */
  readonly proxy?: URL | undefined;
  readonly disableCompression?: boolean | undefined;
  readonly impersonate?: Impersonation | undefined;
  readonly credentials: Credentials;
}

/** The part of a `KubeConfig` from @kubernetes/client-node that kinform reads. */
export interface KubeConfigLike {
  readonly clusters: readonly object[];
  readonly users: readonly object[];
  readonly contexts: readonly object[];
  readonly currentContext: string;
}

export interface ConfigOptions {
  /** A file, or a `KubeConfig` from @kubernetes/client-node. Default: `KUBECONFIG`, `~/.kube/config`, the pod's service account. */
  readonly kubeconfig?: string | KubeConfigLike | undefined;
  /**
   * A kubeconfig's content, as from a Secret, in place of `kubeconfig`. It may name no program and no local file.
   * Nothing stands in for it, so text that is empty or `undefined` is an error.
   */
  readonly kubeconfigText?: string;
  /** Default: the kubeconfig's `current-context`. */
  readonly context?: string | undefined;
  /** Replaces the cluster's address, as kubectl's `--server` does. */
  readonly server?: string | undefined;
  /** Replaces the kubeconfig's `as` settings. */
  readonly impersonate?: Impersonation | undefined;
  /** Where a pod's `token`, `ca.crt` and `namespace` are mounted, if not in the usual place. */
  readonly serviceAccountDir?: string | undefined;
}
