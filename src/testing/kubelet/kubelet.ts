import { readFile } from 'node:fs/promises';
import { Node, Pod } from '../../api/builtins.ts';
import { timestamp } from '../../api/time.ts';
import type { Kube } from '../../client/client.ts';
import { onAbort, sleep } from '../../core/abort.ts';
import { backoffMs } from '../../core/backoff.ts';
import { systemClock } from '../../core/clock.ts';
import type { Authority } from '../authority.ts';
import type { Workspace } from '../workspace.ts';
import { EXIT_CODE_KEY, fits, isAwaitedByJob, nextStep, nodeDraft, requestedExitCode, type Step } from './decisions.ts';
import { mirror, RETRY_MS } from './mirror.ts';
import { type KubeletOptions, servesStreams } from './options.ts';
import { exitedStatus, runningStatus } from './pod-status.ts';
import type { StreamServer } from './stream-server.ts';

/** The exit code of a process that SIGTERM ended. */
const TERMINATED = 143;

interface KubeletParts {
  readonly admin: Kube;
  readonly authority: Authority;
  readonly workspace: Workspace;
}

/** Stands in for the scheduler and the kubelets. */
export class Kubelet {
  readonly #kube: Kube;
  readonly #parts: KubeletParts;
  readonly #options: KubeletOptions;
  readonly #pods = new Map<string, Pod>();
  readonly #nodes = new Map<string, Node>();
  /** The steps under way, as `step uid`. */
  readonly #busy = new Set<string>();
  #streams: StreamServer | undefined;
  #bound = 0;
  #started = 0;

  constructor(parts: KubeletParts, options: KubeletOptions) {
    this.#kube = parts.admin;
    this.#parts = parts;
    this.#options = options;
  }

  async registerNodes(signal: AbortSignal): Promise<void> {
    const length = this.#options.nodes ?? 3;
    const port = servesStreams(this.#options) ? await this.#serveStreams() : undefined;
    const drafts = Array.from({ length }, (_, index) => nodeDraft(`node-${index + 1}`, timestamp(Date.now()), port));
    await Promise.all(drafts.map((draft) => this.#kube.create(Node, draft, { signal })));
  }

  /** Works until `signal` aborts. It can run again, and then starts from a fresh list. */
  async run(signal: AbortSignal): Promise<void> {
    const tend = (pod: Pod): void => void this.#tend(pod, signal);
    const changed = (pod: Pod): void => {
      this.#streams?.logs?.podChanged(pod);
      tend(pod);
    };
    await Promise.all([
      mirror(this.#kube, Pod, this.#pods, changed, signal, (uid) => this.#streams?.logs?.podDeleted(uid)),
      mirror(this.#kube, Node, this.#nodes, () => this.#pods.forEach(tend), signal),
    ]);
    this.#pods.clear();
    this.#nodes.clear();
  }

  /** The server outlasts restarts of the API server, and stops when the control plane closes its client. */
  async #serveStreams(): Promise<number> {
    const { authority, workspace } = this.#parts;
    const { StreamServer } = await import('./stream-server.ts');
    const streams = new StreamServer(this.#kube, this.#options, await readFile(workspace.path('apiserver.crt')));
    const port = await streams.listen(await authority.serving());
    onAbort(this.#kube.closed, () => void streams.close());
    this.#streams = streams;
    return port;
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
