import { UsageError } from '../core/errors.ts';
import { checkCount, checkDuration } from '../core/numbers.ts';
import { checkKnown } from '../core/options.ts';
import type { ListenOptions } from '../server/options.ts';
import type { ManagerOptions, TaskGroup, TaskOptions } from './options.ts';

export const SHUTDOWN_TIMEOUT_MS = 20_000;
/** The manifests set it for a manager that has no `probes` option, since its pods need probes all the same. */
export const PROBES_PORT_VARIABLE = 'KINFORM_PROBES_PORT';

const DURATIONS = ['resyncMs', 'maxStaleMs', 'syncTimeoutMs', 'shutdownTimeoutMs'] as const;
const OTHERS = [
  'namespaces',
  'leaderElection',
  'sharding',
  'probes',
  'metrics',
  'debug',
  'webhooks',
  'preflight',
  'logger',
  'onError',
];

export function checkManagerOptions(options: ManagerOptions): ManagerOptions {
  const { probes, metrics, debug } = options;
  checkKnown('a manager', options, [...OTHERS, ...DURATIONS]);
  if (options.leaderElection && options.sharding) {
    throw new UsageError('give a manager leaderElection or sharding, not both; sharding also elects a leader');
  }
  for (const name of DURATIONS) checkDuration(name, options[name] ?? 0);
  if (probes !== undefined && probes !== false) {
    checkKnown('probes', probes, ['port', 'host']);
    checkPort('probes', probes.port);
  }
  if (metrics !== undefined) {
    checkKnown('metrics', metrics, ['port', 'host', 'registry']);
    if (metrics.port !== undefined || !metrics.registry) checkPort('metrics', metrics.port);
  }
  if (debug !== undefined) {
    checkKnown('debug', debug, ['port', 'host']);
    checkPort('debug', debug.port);
    if (debug.port !== 0 && [probes, metrics].some((other) => other && other.port === debug.port)) {
      throw new UsageError(
        `the debug page needs a port of its own, and ${debug.port} serves the probes or the metrics`,
      );
    }
  }
  return options;
}

export function probesOf({ probes }: ManagerOptions): ListenOptions | undefined {
  if (probes === false) return undefined;
  const port = process.env[PROBES_PORT_VARIABLE];
  return probes ?? (port ? { port: checkCount(PROBES_PORT_VARIABLE, Number(port), 0, 65_535) } : undefined);
}

/** The same options, with every server on a free port of loopback and the webhooks registered there. */
export function onLoopback(options: ManagerOptions): ManagerOptions {
  const { probes, metrics, debug, webhooks } = options;
  const free = { host: '127.0.0.1', port: 0 };
  const noFiles = { certFile: undefined, keyFile: undefined, caFile: undefined, reloadMs: undefined };
  return {
    ...options,
    probes: probes && free,
    metrics: metrics?.port === undefined ? metrics : { ...metrics, ...free },
    debug: debug && free,
    webhooks: webhooks && { ...webhooks, ...free, ...noFiles, url: `https://${free.host}` },
  };
}

export function groupOf(options: TaskOptions): TaskGroup {
  checkKnown('a task', options, ['group', 'leaderOnly']);
  const { leaderOnly, group = leaderOnly === false ? 'replicas' : 'leader' } = options;
  if (!['servers', 'replicas', 'leader'].includes(group)) {
    throw new UsageError(`a task's group is "servers", "replicas" or "leader", not ${JSON.stringify(group)}`);
  }
  if (options.group && leaderOnly !== undefined) throw new UsageError('give a task its group or leaderOnly, not both');
  return group;
}

/** Node would take a string that is not a number for the path of a socket. */
function checkPort(what: string, port: number | undefined): void {
  checkCount(`${what}.port`, port as number, 0, 65_535);
}
