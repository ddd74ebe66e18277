import { UsageError } from '../core/errors.ts';
import { checkCount, checkDuration } from '../core/numbers.ts';
import { checkKnown } from '../core/options.ts';
import type { ManagerOptions, TaskGroup, TaskOptions } from './options.ts';

const DURATIONS = ['resyncMs', 'maxStaleMs', 'syncTimeoutMs', 'shutdownTimeoutMs'] as const;
const OTHERS = ['namespaces', 'leaderElection', 'probes', 'metrics', 'preflight', 'logger', 'onError'];

export function checkManagerOptions(options: ManagerOptions): ManagerOptions {
  const { probes, metrics } = options;
  checkKnown('a manager', options, [...OTHERS, ...DURATIONS]);
  for (const name of DURATIONS) checkDuration(name, options[name] ?? 0);
  if (probes !== undefined) {
    checkKnown('probes', probes, ['port', 'host']);
    checkPort('probes', probes.port);
  }
  if (metrics !== undefined) {
    checkKnown('metrics', metrics, ['port', 'host', 'registry']);
    if (metrics.port !== undefined || !metrics.registry) checkPort('metrics', metrics.port);
  }
  return options;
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
