import { checkCount, checkDuration } from '../../core/numbers.ts';

const MAX_NODES = 5000;

export interface KubeletOptions {
  /** How many nodes to register, named `node-1` and so on. Default: 3. */
  readonly nodes?: number | undefined;
  /** How long a pod takes to become Ready once it is bound. Default: 0. */
  readonly startMs?: number | undefined;
  /** How long a deleted pod takes to go, within its grace period. Default: 0. */
  readonly stopMs?: number | undefined;
}

export function checkKubeletOptions({ nodes = 0, startMs = 0, stopMs = 0 }: KubeletOptions): void {
  checkCount('the number of nodes', nodes, 0, MAX_NODES);
  checkDuration('kubelet.startMs', startMs);
  checkDuration('kubelet.stopMs', stopMs);
}
