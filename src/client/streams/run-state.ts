import type { Pod } from '../../api/builtins.ts';

type ContainerStatus = NonNullable<NonNullable<Pod['status']>['containerStatuses']>[number];

/** What a pod's status says of one run of a container. It is `unknown` to a Role that cannot get the pod. */
export type RunState = 'running' | 'stopped' | 'restarted' | 'gone' | 'unknown';

/** Without a name, it is that of the pod's first container. */
export function containerStatus({ spec, status }: Pod, name: string | undefined): ContainerStatus | undefined {
  const wanted = name || spec?.containers[0]?.name;
  const lists = [status?.containerStatuses, status?.initContainerStatuses, status?.ephemeralContainerStatuses];
  return lists.flat().find((container) => container?.name === wanted);
}

/** `run` is the restart count that the container had while it was that run. */
export function runState(pod: Pod, name: string | undefined, run: number): RunState {
  const { restartCount = 0, state, lastState } = containerStatus(pod, name) ?? {};
  if (restartCount > run) return 'restarted';
  const hasEnded = pod.status?.phase === 'Succeeded' || pod.status?.phase === 'Failed';
  return hasEnded || state?.terminated || (state?.waiting && lastState?.terminated) ? 'stopped' : 'running';
}
