import type { Node, Pod } from '../../api/builtins.ts';
import type { Draft } from '../../api/object.ts';

/** On a pod, as a label or an annotation, the value `ignore` leaves it alone. The stand-in's own nodes carry it too. */
const KUBELET_KEY = 'kinform.test/kubelet';

export type Step = 'bind' | 'start' | 'finish';

/** What a scheduler or a kubelet would do next. A pod is started once, so a test may change its status afterwards. */
export function nextStep({ metadata, spec, status }: Pod): Step | undefined {
  if ((metadata.labels?.[KUBELET_KEY] ?? metadata.annotations?.[KUBELET_KEY]) === 'ignore') return undefined;
  if (metadata.deletionTimestamp) return metadata.deletionGracePeriodSeconds ? 'finish' : undefined;
  if (status?.phase !== 'Pending') return undefined;
  if (spec?.nodeName) return 'start';
  return spec?.schedulerName === 'default-scheduler' && !spec.schedulingGates?.length ? 'bind' : undefined;
}

/** A node that a test made takes only the pods that select it. */
export function fits(pod: Pod, node: Node): boolean {
  const wanted = Object.entries(pod.spec?.nodeSelector ?? {});
  const labels = node.metadata.labels ?? {};
  if (node.spec?.unschedulable) return false;
  return wanted.length > 0 ? wanted.every(([key, value]) => labels[key] === value) : KUBELET_KEY in labels;
}

export function nodeDraft(name: string, now: string): Draft<Node> {
  const capacity = { cpu: '64', memory: '256Gi', pods: '10000' };
  const ready = { type: 'Ready', status: 'True', reason: 'KubeletReady', lastTransitionTime: now } as const;
  return {
    metadata: { name, labels: { [KUBELET_KEY]: 'node', 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux' } },
    status: { capacity, allocatable: capacity, conditions: [ready] },
  };
}

/** The status of a pod whose containers all run and are ready. `serial` picks its address. */
export function runningStatus({ spec, status }: Pod, serial: number, now: string): NonNullable<Pod['status']> {
  const podIP = `10.${128 + ((serial >> 16) & 127)}.${(serial >> 8) & 255}.${serial & 255}`;
  const types = ['PodScheduled', 'Initialized', 'ContainersReady', 'Ready'];
  return {
    phase: 'Running',
    podIP,
    podIPs: [{ ip: podIP }],
    startTime: now,
    conditions: [
      ...(status?.conditions ?? []).filter(({ type }) => !types.includes(type)),
      ...types.map((type) => ({ type, status: 'True' as const, lastTransitionTime: now })),
    ],
    containerStatuses: spec?.containers.map(({ name, image = '' }) => {
      const state = { running: { startedAt: now } };
      return { name, image, imageID: image, ready: true, started: true, restartCount: 0, state };
    }),
  };
}
