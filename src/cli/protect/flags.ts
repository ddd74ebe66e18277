import { FlagGroup, flag } from './flag-group.ts';
import {
  boolean,
  choice,
  decimal,
  duration,
  integer,
  list,
  matching,
  pairs,
  path,
  positiveDuration,
  selector,
  text,
} from './values.ts';

const port = integer(0, 65_535);
export const namespace = matching(
  '<namespace>',
  /^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$/,
  'A namespace is up to 63 lowercase letters, digits and "-".',
);

export const log = new FlagGroup('log', {
  level: flag(choice('debug', 'info', 'warn', 'error'), 'info', 'the least severe lines that are logged'),
});

const CLIENT = {
  'impersonate-username': flag(text, '', 'the user to impersonate'),
  'impersonate-uid': flag(text, '', "that user's UID"),
  'impersonate-groups': flag(list, '', "that user's groups"),
  qps: flag(decimal(-Infinity), '200', 'requests a second; negative for no limit'),
  burst: flag(integer(0), '400', 'requests at once after a quiet spell'),
};

const CLUSTER = {
  config: flag(path, '', 'the kubeconfig file (default: --kubeconfig, else the usual lookup)'),
  master: flag(text, '', "the API server's address, in place of the kubeconfig's"),
  'target-namespace': flag(namespace, '', 'the only namespace to watch'),
  ...CLIENT,
};

export const coreKube = new FlagGroup('core-kube', CLUSTER);
export const workerKube = new FlagGroup('worker-kube', CLUSTER);
export const singleKube = new FlagGroup('webhook-worker-client-provider.single-kube', CLUSTER);
export const mapKube = new FlagGroup('webhook-worker-client-provider.map', {
  configs: flag(pairs, '', 'a kubeconfig file for each cell; an empty one means the usual lookup'),
  masters: flag(pairs, '', "an API server's address for a cell, in place of its kubeconfig's"),
  ...CLIENT,
});

export const history = new FlagGroup('default-admission-history-config', {
  'max-concurrent-lag': flag(integer(0), '0', 'the most open reservations of a protector; 0 for no limit'),
  'compact-threshold': flag(integer(0), '100', 'reservations of a cell that keep a bucket of their own'),
  'aggregation-rate': flag(duration, '5s', 'how long pod events are gathered before a recount'),
});

export const liveness = new FlagGroup('liveness', {
  namespace: flag(
    namespace,
    '',
    "the core cluster's namespace for the aggregators' liveness Leases (default: the client's)",
  ),
});

export const aggregator = new FlagGroup('aggregator', {
  'cell-id': flag(text, 'default', "this cell's name; no two cells may share one"),
  'pod-label-selector': flag(selector, '', 'the pods that make up the cell'),
  'podprotector-label-selector': flag(selector, '', 'the protectors to count for'),
  'pod-relist-period': flag(duration, '0', 'read all pods from the server again this often; 0 for never'),
  'informer-synctime-algorithm': flag(choice('observed', 'clock', 'status'), 'observed', 'how reservations settle'),
  'request-deadline': flag(positiveDuration, '1m', "the worker API server's --request-timeout"),
  'liveness-period': flag(duration, '5s', 'how often the cell shows in the core that it is alive; 0 for never'),
  'rate-jitter-low': flag(decimal(0), '0.5', 'the least factor on the aggregation rate'),
  'rate-jitter-high': flag(decimal(0), '1', 'the greatest factor on the aggregation rate'),
});

export const updateTrigger = new FlagGroup('update-trigger', {
  enable: flag(boolean, 'false', 'keep pod events coming, by touching a pod that is never scheduled'),
  'update-frequency': flag(positiveDuration, '1s', 'how often it is touched'),
  'dummy-pod-name': flag(text, 'podseidon-update-trigger', "that pod's name"),
  'dummy-pod-namespace': flag(namespace, '', "its namespace (default: the watched one, else the client's)"),
  'dummy-pod-labels': flag(pairs, '', 'its labels, which must match the pod selector'),
  'dummy-pod-annotations': flag(pairs, '', 'its annotations'),
  'dummy-pod-image': flag(text, ':', 'its image'),
  'dummy-pod-scheduler': flag(text, 'do-not-schedule', 'its scheduler'),
});

export const webhook = new FlagGroup('webhook', {
  'path-prefix': flag(text, '', 'reviews are posted to PREFIX/CELL'),
  cells: flag(list, '', 'the only cells that are served'),
  'dry-run': flag(boolean, 'false', 'account for every deletion, and deny none'),
  'silent-cell-timeout': flag(duration, '0', 'count a cell as empty once it has been silent this long; 0 for never'),
  'worker-client-provider': flag(
    choice('none', 'single', 'map'),
    undefined,
    "where an eviction's pod is read (default: single under `all` or with a worker's flags, else none)",
  ),
  'handler-retry-backoff-base': flag(duration, '100ms', 'the pause before a failed status write is tried again'),
  'handler-retry-jitter': flag(duration, '100ms', 'the most that is added to that pause at random'),
  'https-client-ca-file': flag(path, '', 'callers must show a certificate that this authority signed'),
});

export const deploymentPlugin = new FlagGroup('deployment-plugin', {
  'protection-selector': flag(selector, '', 'the workloads that get a protector (default: all)'),
  'protect-non-zero': flag(boolean, 'false', 'hold a deleted workload until it is scaled to zero'),
});

export const statefulSetPlugin = new FlagGroup('statefulset-plugin', {
  enable: flag(
    boolean,
    undefined,
    "protect StatefulSets too, by the Deployment plugin's settings (default: if RBAC allows)",
  ),
});

export const monitor = new FlagGroup('generator-monitor', {
  enable: flag(boolean, 'true', 'serve metrics on the state of all protectors'),
});

export const metrics = new FlagGroup('metrics', {
  'max-protectors': flag(integer(0), '1000', 'the most protectors that get series of their own'),
});

export interface ElectorFlags {
  readonly enable: boolean;
  readonly namespace: string;
  readonly name: string;
  readonly 'lease-duration': number;
  readonly 'renew-deadline': number;
  readonly 'retry-period': number;
}

function elector(component: string): FlagGroup<ElectorFlags> {
  return new FlagGroup(`${component}-leader-elector`, {
    enable: flag(boolean, 'true', 'elect one leader among the replicas'),
    namespace: flag(namespace, 'default', "the Lease's namespace"),
    name: flag(text, `podseidon-${component}`, "the Lease's name"),
    'lease-duration': flag(positiveDuration, '15s', "how long others wait after the leader's last renewal"),
    'renew-deadline': flag(positiveDuration, '10s', 'how long the leader goes on without a renewal'),
    'retry-period': flag(positiveDuration, '2s', 'how often the leader renews and the others look'),
  });
}

export const aggregatorElector = elector('aggregator');
export const generatorElector = elector('generator');

const WORKER = {
  concurrency: flag(integer(1, 10_000), '16', 'protectors reconciled at once'),
  'backoff-base': flag(duration, '100ms', 'the first wait after a failed reconcile'),
  'backoff-max': flag(duration, '1m', 'the longest such wait'),
};

export const aggregatorWorker = new FlagGroup('aggregator-worker', WORKER);
export const generatorWorker = new FlagGroup('generator-worker', WORKER);

export interface ServerFlags {
  readonly enable: boolean;
  readonly 'bind-addr': string;
  readonly port: number;
  readonly 'https-enable': boolean;
  readonly 'https-bind-addr': string;
  readonly 'https-port': number;
  readonly 'https-cert-file': string;
  readonly 'https-key-file': string;
}

function server(prefix: string, serves: string, httpPort: string, httpsPort: string): FlagGroup<ServerFlags> {
  return new FlagGroup(prefix, {
    enable: flag(boolean, 'true', `serve ${serves} over HTTP`),
    'bind-addr': flag(text, '127.0.0.1', 'its address; :: for every interface'),
    port: flag(port, httpPort, 'its port; 0 picks a free one'),
    'https-enable': flag(boolean, 'false', `serve ${serves} over HTTPS`),
    'https-bind-addr': flag(text, '127.0.0.1', 'its address; :: for every interface'),
    'https-port': flag(port, httpsPort, 'its port; 0 picks a free one'),
    'https-cert-file': flag(path, '', 'its certificate, as PEM'),
    'https-key-file': flag(path, '', 'its key, as PEM'),
  });
}

export const webhookServer = server('webhook', 'reviews', '8080', '8843');
export const healthzServer = server('healthz', '/healthz and /readyz', '8081', '8444');
export const metricsServer = server('prometheus-http', '/metrics', '9090', '9443');
