import type { Binaries } from './binaries/inspect.ts';
import { atLeast } from './binaries/versions.ts';
import { reportsProgress } from './etcd.ts';
import { servesStreams } from './kubelet/options.ts';
import type { ControlPlaneOptions } from './options.ts';
import { LOOPBACK } from './ports.ts';

const DEFAULT_CONTROLLERS = [
  'deployment',
  'replicaset',
  'statefulset',
  'garbagecollector',
  'namespace',
  'disruption',
  'clusterrole-aggregation',
];

/** Files are named relative to the workspace, in which the programs run. */
export function apiServerFlags(
  options: ControlPlaneOptions,
  { version, etcdVersion }: Pick<Binaries, 'version' | 'etcdVersion'>,
  port: number,
  etcdUrl: string,
): string[] {
  const canStreamFromCache = reportsProgress(etcdVersion);
  const { watchCache = canStreamFromCache || !options.streamingLists, apiServerArgs = [] } = options;
  // Left on over an old etcd, the gate fails even a plain watch that names no resourceVersion.
  const mustTurnOff = watchCache && !canStreamFromCache && atLeast(version, '1.32.0');
  const streamingLists = options.streamingLists ?? (mustTurnOff ? false : undefined);
  return [
    `--etcd-servers=${etcdUrl}`,
    `--bind-address=${LOOPBACK}`,
    `--advertise-address=${LOOPBACK}`,
    `--secure-port=${port}`,
    '--tls-cert-file=apiserver.crt',
    '--tls-private-key-file=apiserver.key',
    '--client-ca-file=ca.crt',
    '--endpoint-reconciler-type=none',
    '--service-cluster-ip-range=10.96.0.0/16',
    '--service-account-issuer=https://kubernetes.default.svc',
    '--service-account-key-file=service-account.key',
    '--service-account-signing-key-file=service-account.key',
    '--authorization-mode=RBAC',
    '--allow-privileged',
    // Each of these waits on a controller that is not running.
    '--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection',
    `--watch-cache=${watchCache}`,
    ...(streamingLists === undefined ? [] : [`--feature-gates=WatchList=${streamingLists}`]),
    ...kubeletFlags(options, version),
    ...apiServerArgs,
  ];
}

function kubeletFlags({ kubelet }: ControlPlaneOptions, version: string): string[] {
  if (typeof kubelet !== 'object' || !kubelet || !servesStreams(kubelet)) return [];
  // With this gate on, the API server turns a WebSocket into SPDY, which the stand-in does not speak.
  const translates = (kubelet.exec || kubelet.attach) && atLeast(version, '1.30.0');
  return [
    '--kubelet-certificate-authority=ca.crt',
    '--kubelet-client-certificate=apiserver.crt',
    '--kubelet-client-key=apiserver.key',
    ...(translates ? ['--feature-gates=TranslateStreamCloseWebsocketRequests=false'] : []),
  ];
}

export function controllerManagerFlags({ controllerManager }: ControlPlaneOptions, kubeconfig: string): string[] {
  const { controllers = [] } = (typeof controllerManager === 'object' && controllerManager) || {};
  return [
    `--kubeconfig=${kubeconfig}`,
    '--leader-elect=false',
    '--secure-port=0',
    `--controllers=${[...DEFAULT_CONTROLLERS, ...controllers].join(',')}`,
    '--service-account-private-key-file=service-account.key',
    '--kube-api-qps=500',
    '--kube-api-burst=1000',
  ];
}
