import { type Kube, NotFoundError, Pod, type Pool, type WaitOptions } from 'kinform';
import { keepSpares, poolOfSpares, type SpareOptions } from './spares.ts';

/** Pods that are started ahead of need, used once, and thrown away. */
export class WarmPool {
  readonly #kube: Kube;
  readonly #options: SpareOptions;
  readonly #pool: Pool<Pod>;

  constructor(kube: Kube, options: SpareOptions) {
    this.#kube = kube;
    this.#options = options;
    this.#pool = poolOfSpares(kube, options, 30_000);
  }

  async start(): Promise<void> {
    await keepSpares(this.#kube, this.#options);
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
