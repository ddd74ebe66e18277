import type { BinaryOptions } from './binaries/find.ts';
import type { Binaries } from './binaries/inspect.ts';
import type { CrdSource } from './crds.ts';
import type { KubeletOptions } from './kubelet/options.ts';

export interface ControllerManagerOptions {
  /** Controllers to run beside the default ones, named as for kube-controller-manager's `--controllers`: `job`, `cronjob`. */
  readonly controllers?: readonly string[] | undefined;
}

export interface ControlPlaneOptions extends BinaryOptions {
  /** Run kube-controller-manager, for Deployments, StatefulSets, garbage collection and the deletion of namespaces. */
  readonly controllerManager?: boolean | ControllerManagerOptions | undefined;
  /** The programs to run. Default: what `findBinaries` gives for these options. */
  readonly binaries?: Binaries | undefined;
  /** Run a stand-in that binds pods, marks them Ready and finishes their deletion. No container runs. */
  readonly kubelet?: boolean | KubeletOptions | undefined;
  /** Installed before the controller manager starts, whose garbage collector takes up to 30 s to notice a later CRD. */
  readonly crds?: readonly CrdSource[] | undefined;
  /** The API server's watch cache. Default: on, unless `streamingLists` needs it off with this etcd. */
  readonly watchCache?: boolean | undefined;
  /** The `WatchList` feature gate. Default: the server's own, but off where the watch cache and this etcd cannot serve it. */
  readonly streamingLists?: boolean | undefined;
  /** `2` runs two API servers on the one etcd, behind a balancer at the control plane's `url`. Default: 1. */
  readonly apiServers?: 1 | 2 | undefined;
  /** More flags for kube-apiserver. They come last, so they override the kit's. */
  readonly apiServerArgs?: readonly string[] | undefined;
}

export interface Abortable {
  readonly signal?: AbortSignal | undefined;
}
