import type { Pod } from '../../api/builtins.ts';

type PodStatus = NonNullable<Pod['status']>;
type PodCondition = NonNullable<PodStatus['conditions']>[number];
type ContainerStatus = NonNullable<PodStatus['containerStatuses']>[number];
type Container = NonNullable<Pod['spec']>['containers'][number];

/** How a pod's containers ended. */
export interface Exit {
  /** From 0 to 255. Default: 0. */
  readonly exitCode?: number | undefined;
  /** Such as `OOMKilled`. Default: `Completed` for code 0, and `Error` for any other. */
  readonly reason?: string | undefined;
  /** The containers' termination message. */
  readonly message?: string | undefined;
}

/** The status of a pod whose containers all run and are ready. `serial` picks its address. */
export function runningStatus(pod: Pod, serial: number, now: string): PodStatus {
  const podIP = `10.${128 + ((serial >> 16) & 127)}.${(serial >> 8) & 255}.${serial & 255}`;
  const types = ['PodScheduled', 'Initialized', 'ContainersReady', 'Ready'];
  return {
    phase: 'Running',
    podIP,
    podIPs: [{ ip: podIP }],
    startTime: now,
    conditions: withConditions(
      pod,
      types.map((type) => ({ type, status: 'True', lastTransitionTime: now })),
    ),
    containerStatuses: pod.spec?.containers.map((container) => running(container, now)),
  };
}

/** The status of a pod after all its containers have exited. One that its policy would restart is in CrashLoopBackOff. */
export function exitedStatus(pod: Pod, exit: Exit, now: string): PodStatus {
  const { containers = [], initContainers, restartPolicy } = pod.spec ?? {};
  const failed = Boolean(exit.exitCode);
  const restarts =
    !pod.metadata.deletionTimestamp && (restartPolicy === 'Always' || (restartPolicy === 'OnFailure' && failed));
  const phase = restarts ? 'Running' : failed ? 'Failed' : 'Succeeded';
  const startTime = pod.status?.startTime ?? now;
  return {
    phase,
    startTime,
    conditions: withConditions(pod, conditionsAfterExit(pod, phase, now)),
    // An init container with a restart policy is a sidecar, which runs for as long as its pod does.
    initContainerStatuses: initContainers?.map((container) =>
      container.restartPolicy && restarts
        ? running(container, startTime)
        : { ...exited(container, {}, undefined, startTime), ready: !container.restartPolicy },
    ),
    containerStatuses: containers.map((container) => {
      const before = pod.status?.containerStatuses?.find(({ name }) => name === container.name);
      const after = exited(container, exit, before, now);
      return restarts ? backingOff(after) : after;
    }),
  };
}

function running({ name, image = '' }: Container, startedAt: string): ContainerStatus {
  return {
    name,
    image,
    imageID: image,
    ready: true,
    started: true,
    restartCount: 0,
    state: { running: { startedAt } },
  };
}

function exited(container: Container, exit: Exit, before: ContainerStatus | undefined, now: string): ContainerStatus {
  const { exitCode = 0, reason = exitCode === 0 ? 'Completed' : 'Error', message } = exit;
  const terminated = {
    exitCode,
    reason,
    message,
    startedAt: before?.state?.running?.startedAt ?? now,
    finishedAt: now,
  };
  return { ...(before ?? running(container, now)), ready: false, started: false, state: { terminated } };
}

function backingOff(status: ContainerStatus): ContainerStatus {
  const waiting = { reason: 'CrashLoopBackOff', message: `back-off restarting failed container=${status.name}` };
  return { ...status, restartCount: status.restartCount + 1, lastState: status.state, state: { waiting } };
}

function conditionsAfterExit(pod: Pod, phase: 'Running' | 'Succeeded' | 'Failed', now: string): PodCondition[] {
  const names = pod.spec?.containers.map(({ name }) => name).join(' ');
  const unready = {
    Running: { reason: 'ContainersNotReady', message: `containers with unready status: [${names}]` },
    Succeeded: { reason: 'PodCompleted' },
    Failed: { reason: 'PodFailed' },
  }[phase];
  const conditions: PodCondition[] = [
    { type: 'Initialized', status: 'True', ...(phase === 'Succeeded' && unready) },
    { type: 'ContainersReady', status: 'False', ...unready },
    { type: 'Ready', status: 'False', ...unready },
  ];
  return conditions.map((condition) => {
    const same = pod.status?.conditions?.find(
      ({ type, status }) => type === condition.type && status === condition.status,
    );
    return { ...condition, lastTransitionTime: same?.lastTransitionTime ?? now };
  });
}

/** Keeps the pod's conditions of other types, which other controllers own. */
function withConditions({ status }: Pod, conditions: readonly PodCondition[]): PodCondition[] {
  const others = (status?.conditions ?? []).filter(({ type }) => !conditions.some((own) => own.type === type));
  return [...others, ...conditions];
}
