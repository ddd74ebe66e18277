import { setTimeout as sleep } from 'node:timers/promises';
import {
  ApiError,
  type ClusterView,
  ConflictError,
  ConnectionError,
  type Kube,
  keyOf,
  Node,
  NotFoundError,
  Pod,
} from 'kinform';

export interface DrainOptions {
  readonly signal: AbortSignal;
  /** The pause before a refused eviction is tried again. */
  readonly retryMs?: number;
  readonly log?: (line: string) => void;
}

/** A DaemonSet would put its pod straight back, and a static pod belongs to the kubelet. */
function staysOnNode({ metadata }: Pod): boolean {
  const controller = metadata.ownerReferences?.find((owner) => owner.controller);
  return controller?.kind === 'DaemonSet' || metadata.annotations?.['kubernetes.io/config.mirror'] !== undefined;
}

/** Cordons a node, evicts its pods within their budgets, and waits until they and their volumes have left. */
export async function drain(kube: Kube, cluster: ClusterView, node: string, options: DrainOptions): Promise<void> {
  const { signal, retryMs = 5000, log = () => {} } = options;
  await kube.patch(Node, node, { spec: { unschedulable: true } }, { signal });
  log(`cordoned ${node}`);

  // Ask the server what is there, and the cache when it has gone: a pod bound just now may not be cached yet.
  for (;;) {
    const { items } = await kube.list(Pod, { fieldSelector: `spec.nodeName=${node}`, signal });
    const leaving = items.filter((pod) => !staysOnNode(pod));
    if (leaving.length === 0) break;
    const running = leaving.filter((pod) => !pod.metadata.deletionTimestamp);
    const accepted = await Promise.all(running.map((pod) => evict(kube, pod, signal, log)));
    if (accepted.includes(false)) await sleep(retryMs, undefined, { signal });
    else await Promise.all(leaving.map((pod) => gone(cluster, pod, signal)));
  }
  log('the pods have left');

  if (!cluster.volumeAttachments) {
    log(`not waiting for volumes: ${cluster.volumeAttachmentsError?.message ?? 'they are not watched'}`);
    return;
  }
  await cluster.volumeAttachments.waitUntilDetached(node, { signal });
  log('the volumes are detached');
}

/** False means not yet. The UID keeps a pod's namesake on another node from being evicted in its place. */
async function evict(kube: Kube, pod: Pod, signal: AbortSignal, log: (line: string) => void): Promise<boolean> {
  try {
    await kube.evict(pod, { preconditions: { uid: pod.metadata.uid }, signal });
    log(`evicted ${keyOf(pod)}`);
    return true;
  } catch (error) {
    if (error instanceof NotFoundError || error instanceof ConflictError) return true;
    const passing =
      error instanceof ApiError ? error.code === 429 || error.code >= 500 : error instanceof ConnectionError;
    if (!passing) throw error;
    log(`${(error as Error).message}; trying again`);
    return false;
  }
}

function gone(cluster: ClusterView, pod: Pod, signal: AbortSignal): Promise<unknown> {
  return cluster.pods.informer.waitFor(pod, (current) => current?.metadata.uid !== pod.metadata.uid, { signal });
}
