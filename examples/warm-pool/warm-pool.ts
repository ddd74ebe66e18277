import { Deployment, type Draft, type Kube, NotFoundError, Pod, Pool, type WaitOptions } from 'kinform';

const LABEL = 'claimed-by';

export interface WarmPoolOptions {
  readonly namespace: string;
  readonly name: string;
  /** How many unclaimed pods to keep ready. */
  readonly spare: number;
  readonly image: string;
}

function isReady(pod: Pod): boolean {
  return pod.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;
}

/** Its selector excludes claimed pods. So a claim takes a pod out of the Deployment, which starts another. */
function sparesOf({ namespace, name, spare, image }: WarmPoolOptions): Draft<Deployment> {
  const labels = { pool: name };
  return {
    metadata: { namespace, name },
    spec: {
      replicas: spare,
      selector: { matchLabels: labels, matchExpressions: [{ key: LABEL, operator: 'DoesNotExist' }] },
      template: { metadata: { labels }, spec: { containers: [{ name: 'sandbox', image }] } },
    },
  };
}

/** Pods that are started ahead of need, used once, and thrown away. */
export class WarmPool {
  readonly #kube: Kube;
  readonly #options: WarmPoolOptions;
  readonly #pool: Pool<Pod>;

  constructor(kube: Kube, options: WarmPoolOptions) {
    const { namespace, name } = options;
    this.#kube = kube;
    this.#options = options;
    this.#pool = new Pool(kube, Pod, {
      namespace,
      selector: { matchLabels: { pool: name } },
      label: LABEL,
      eligible: isReady,
      ttlMs: 30_000,
    });
  }

  async start(): Promise<void> {
    await this.#kube.apply(Deployment, sparesOf(this.#options));
    await this.#pool.start();
  }

  /** Runs `job` on a pod that nobody has used. The job must end when its signal aborts: the pod is then not its own. */
  async run<Result>(
    owner: string,
    job: (pod: Pod, signal: AbortSignal) => Promise<Result>,
    options?: WaitOptions,
  ): Promise<Result> {
    for (;;) {
      const claim = await this.#pool.claim(owner, options);
      try {
        // A pod whose holder crashed comes back with whatever was left in it, so it is only thrown away.
        if (claim.takenFrom === undefined) return await job(claim.object, claim.signal);
      } finally {
        await this.#discard(claim.object);
      }
    }
  }

  stop(): Promise<void> {
    return this.#pool.stop();
  }

  async #discard(pod: Pod): Promise<void> {
    try {
      await this.#kube.delete(Pod, pod, { preconditions: { uid: pod.metadata.uid } });
    } catch (error) {
      if (!(error instanceof NotFoundError)) throw error;
    }
  }
}
