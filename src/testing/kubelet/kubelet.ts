import { Node, Pod } from '../../api/builtins.ts';
import { timestamp } from '../../api/time.ts';
import type { Kube } from '../../client/client.ts';
import { sleep } from '../../core/abort.ts';
import { backoffMs } from '../../core/backoff.ts';
import { systemClock } from '../../core/clock.ts';
import { EXIT_CODE_KEY, fits, isAwaitedByJob, nextStep, nodeDraft, requestedExitCode, type Step } from './decisions.ts';
import { mirror, RETRY_MS } from './mirror.ts';
import type { KubeletOptions } from './options.ts';
import { exitedStatus, runningStatus } from './pod-status.ts';

/** The exit code of a process that SIGTERM ended. */
const TERMINATED = 143;

/** Stands in for the scheduler and the kubelets. */
export class Kubelet {
  readonly #kube: Kube;
  readonly #options: KubeletOptions;
  readonly #pods = new Map<string, Pod>();
  readonly #nodes = new Map<string, Node>();
  /** The steps under way, as `step uid`. */
  readonly #busy = new Set<string>();
  #bound = 0;
  #started = 0;

  constructor({ admin }: { readonly admin: Kube }, options: KubeletOptions) {
    this.#kube = admin;
    this.#options = options;
  }

  async registerNodes(signal: AbortSignal): Promise<void> {
    const length = this.#options.nodes ?? 3;
    const drafts = Array.from({ length }, (_, index) => nodeDraft(`node-${index + 1}`, timestamp(Date.now())));
    await Promise.all(drafts.map((draft) => this.#kube.create(Node, draft, { signal })));
  }

  /** Works until `signal` aborts. It can run again, and then starts from a fresh list. */
  async run(signal: AbortSignal): Promise<void> {
    const tend = (pod: Pod): void => void this.#tend(pod, signal);
    await Promise.all([
      mirror(this.#kube, Pod, this.#pods, tend, signal),
      mirror(this.#kube, Node, this.#nodes, () => this.#pods.forEach(tend), signal),
    ]);
    this.#pods.clear();
    this.#nodes.clear();
  }

  async #tend(seen: Pod, signal: AbortSignal): Promise<void> {
    const step = nextStep(seen);
    const task = `${step} ${seen.metadata.uid}`;
    if (!step || this.#busy.has(task)) return;
    this.#busy.add(task);
    let waitMs = this.#delayMs(step, seen);
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        if (waitMs > 0) await sleep(systemClock, waitMs, signal);
        const pod = this.#pods.get(seen.metadata.uid);
        if (pod && nextStep(pod) === step) await this.#take(step, pod, signal);
        break;
      } catch {
        waitMs = backoffMs(failures, { baseMs: RETRY_MS, maxMs: 1000 });
      }
    }
    this.#busy.delete(task);
    // A request to exit again may have come while the last one was still being written.
    const latest = this.#pods.get(seen.metadata.uid);
    if (step === 'exit' && latest && latest !== seen && !signal.aborted) void this.#tend(latest, signal);
  }

  #delayMs(step: Step, { metadata }: Pod): number {
    const { startMs = 0, stopMs = 0 } = this.#options;
    if (step === 'delete') return Math.min(stopMs, (metadata.deletionGracePeriodSeconds ?? 0) * 1000);
    return step === 'start' ? startMs : 0;
  }

  async #take(step: Step, pod: Pod, signal: AbortSignal): Promise<void> {
    const { name, uid, resourceVersion } = pod.metadata;
    const report = (status: Pod['status'], annotations?: Record<string, null>): Promise<Pod> => {
      const patch = { metadata: { resourceVersion, annotations }, status };
      return this.#kube.patch(Pod, pod, patch, { subresource: 'status', signal });
    };
    if (step === 'delete') {
      if (isAwaitedByJob(pod)) await report(exitedStatus(pod, { exitCode: TERMINATED }, timestamp(Date.now())));
      await this.#kube.delete(Pod, pod, { gracePeriodSeconds: 0, preconditions: { uid }, signal });
    } else if (step === 'start') {
      await report(runningStatus(pod, ++this.#started, timestamp(Date.now())));
    } else if (step === 'exit') {
      // The same write removes the annotation, so that a pod that restarts does not exit again.
      await report(exitedStatus(pod, { exitCode: requestedExitCode(pod) }, timestamp(Date.now())), {
        [EXIT_CODE_KEY]: null,
      });
    } else {
      const nodes = [...this.#nodes.values()].filter((node) => fits(pod, node));
      const node = nodes[this.#bound++ % nodes.length];
      if (!node) return;
      const target = { kind: 'Node', name: node.metadata.name };
      const body = { apiVersion: 'v1', kind: 'Binding', metadata: { name, uid }, target };
      await this.#kube.subresource(Pod, pod, 'binding', { body, signal });
    }
  }
}
