import type { Node, Pod } from '../../api/builtins.ts';
import type { Draft } from '../../api/object.ts';
import { LOOPBACK } from '../ports.ts';

/** On a pod, as a label or an annotation, the value `ignore` leaves it alone. The stand-in's own nodes carry it too. */
export const KUBELET_KEY = 'kinform.test/kubelet';
/** An annotation that makes a running pod's containers exit with this code, once. */
export const EXIT_CODE_KEY = 'kinform.test/exit-code';
const JOB_FINALIZER = 'batch.kubernetes.io/job-tracking';

export type Step = 'bind' | 'start' | 'exit' | 'delete';

/** What a scheduler or a kubelet would do next. A pod is started once, so a test may change its status afterwards. */
export function nextStep(pod: Pod): Step | undefined {
  const { metadata, spec, status } = pod;
  if ((metadata.labels?.[KUBELET_KEY] ?? metadata.annotations?.[KUBELET_KEY]) === 'ignore') return undefined;
  if (metadata.deletionTimestamp)
    return metadata.deletionGracePeriodSeconds || isAwaitedByJob(pod) ? 'delete' : undefined;
  if (status?.phase === 'Running' && requestedExitCode(pod) !== undefined) return 'exit';
  if (status?.phase !== 'Pending') return undefined;
  if (spec?.nodeName) return 'start';
  return spec?.schedulerName === 'default-scheduler' && !spec.schedulingGates?.length ? 'bind' : undefined;
}

export function hasEnded({ status }: Pod): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

/** The Job controller may hold a deleted pod, and its Job, until the pod is Succeeded or Failed. */
export function isAwaitedByJob(pod: Pod): boolean {
  return !hasEnded(pod) && (pod.metadata.finalizers?.includes(JOB_FINALIZER) ?? false);
}

/** Undefined if the pod has no such annotation, or its value is not a code from 0 to 255. */
export function requestedExitCode({ metadata }: Pod): number | undefined {
  const text = metadata.annotations?.[EXIT_CODE_KEY] ?? '';
  return /^\d+$/.test(text) && Number(text) <= 255 ? Number(text) : undefined;
}

/** A node that a test made takes only the pods that select it. */
export function fits(pod: Pod, node: Node): boolean {
  const wanted = Object.entries(pod.spec?.nodeSelector ?? {});
  const labels = node.metadata.labels ?? {};
  if (node.spec?.unschedulable) return false;
  return wanted.length > 0 ? wanted.every(([key, value]) => labels[key] === value) : KUBELET_KEY in labels;
}

/** With `port`, the node tells the API server where to send pod streams. */
export function nodeDraft(name: string, now: string, port?: number): Draft<Node> {
  const capacity = { cpu: '64', memory: '256Gi', pods: '10000' };
  const ready = { type: 'Ready', status: 'True', reason: 'KubeletReady', lastTransitionTime: now } as const;
  const endpoint = port && {
    addresses: [{ type: 'InternalIP', address: LOOPBACK }],
    daemonEndpoints: { kubeletEndpoint: { Port: port } },
  };
  return {
    metadata: { name, labels: { [KUBELET_KEY]: 'node', 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux' } },
    status: { capacity, allocatable: capacity, conditions: [ready], ...endpoint },
  };
}
