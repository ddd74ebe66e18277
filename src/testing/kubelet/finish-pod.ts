import { Node, Pod } from '../../api/builtins.ts';
import { keyOf, type ObjectRef } from '../../api/key.ts';
import { timestamp } from '../../api/time.ts';
import type { Kube } from '../../client/client.ts';
import { retryOnConflict } from '../../client/retry-on-conflict.ts';
import { UsageError } from '../../core/errors.ts';
import { checkCount } from '../../core/numbers.ts';
import { checkKnown } from '../../core/options.ts';
import { until } from '../../core/until.ts';
import type { Abortable } from '../options.ts';
import { fits, hasEnded, KUBELET_KEY, nextStep } from './decisions.ts';
import { type Exit, exitedStatus } from './pod-status.ts';

export interface FinishPodOptions extends Exit, Abortable {}

/** Writes the status itself, so it works from any process, and also where the stand-in does not run. */
export async function finishPod(
  admin: Kube,
  ref: ObjectRef,
  options: FinishPodOptions,
  signal: AbortSignal,
): Promise<Pod> {
  checkKnown('finishPod', options, ['exitCode', 'reason', 'message', 'signal']);
  checkCount('exitCode', options.exitCode ?? 0, 0, 255);
  const read = (): Promise<Pod> => admin.get(Pod, ref, { signal });
  if (await willBeBound(admin, await read(), signal)) {
    // If the pod is deleted meanwhile, the wait ends, and the next read reports it.
    const isBound = (): Promise<boolean> => read().then((pod) => nextStep(pod) !== 'bind', Boolean);
    await until(`pod ${keyOf(ref)} to be bound`, isBound, signal);
  }
  const write = async (): Promise<Pod> => {
    const pod = await read();
    if (hasEnded(pod))
      throw new UsageError(`cannot finish pod ${keyOf(pod)}: its phase is already ${pod.status?.phase}`);
    const { resourceVersion } = pod.metadata;
    const status = exitedStatus(pod, options, timestamp(Date.now()));
    return admin.patch(Pod, pod, { metadata: { resourceVersion }, status }, { subresource: 'status', signal });
  };
  return retryOnConflict(write, { signal });
}

/** A test can see a new pod before the stand-in has given it a node. */
async function willBeBound(admin: Kube, pod: Pod, signal: AbortSignal): Promise<boolean> {
  if (nextStep(pod) !== 'bind') return false;
  const { items: nodes } = await admin.list(Node, { signal });
  const standInRuns = nodes.some(({ metadata }) => metadata.labels?.[KUBELET_KEY] !== undefined);
  return standInRuns && nodes.some((node) => fits(pod, node));
}
