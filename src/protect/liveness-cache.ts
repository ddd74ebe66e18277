import { type Clock, ForbiddenError, type Informer, InformerFactory, type Kube, Lease } from '../index.ts';
import { Liveness } from './model/liveness.ts';
import { LIVENESS_LABEL } from './model/names.ts';
import { type OptionalRights, withoutWarningsOf } from './optional-rights.ts';

/** A watch that has just been opened first brings what it missed, so a renewal this soon after may be an old one. */
const REPLAY_MS = 5000;

export interface LivenessCacheOptions {
  /** Where the aggregators keep their Leases. */
  readonly namespace: string;
  readonly clock: Clock;
  readonly rights: OptionalRights;
}

/** Watches the aggregators' Leases. Without the right to do so it keeps trying, so that a later grant needs no restart. */
export class LivenessCache {
  readonly informer: Informer<Lease>;
  readonly #liveness = new Liveness();
  readonly #factory: InformerFactory;
  #access: 'unknown' | 'granted' | 'refused' = 'unknown';
  /** The monotonic time from which the watch brings renewals as they happen. */
  #liveFrom = Infinity;

  constructor(core: Kube, { namespace, clock, rights }: LivenessCacheOptions) {
    const client = core.withLogger(withoutWarningsOf(core.logger, (err) => err instanceof ForbiddenError));
    this.#factory = new InformerFactory(client, { namespaces: [namespace], labelSelector: LIVENESS_LABEL });
    this.informer = this.#factory.informer(Lease);
    const observe = (lease: Lease): void => {
      const how = clock.monotonic() >= this.#liveFrom ? 'watched' : 'found';
      this.#liveness.observe(lease, how, { now: clock.now(), monotonic: clock.monotonic() });
    };
    this.informer.subscribe({ onAdd: observe, onUpdate: (_, lease) => observe(lease) });
    this.informer.onFreshness(({ state, error }) => {
      this.#liveFrom = state === 'synced' ? clock.monotonic() + REPLAY_MS : Infinity;
      if (state === 'synced') this.#access = 'granted';
      else if (rights.lacks(error, 'silent cells cannot be told from live ones')) this.#access = 'refused';
    });
  }

  /** Whether the server has either shown the Leases or refused to. */
  get answered(): boolean {
    return this.#access !== 'unknown';
  }

  /** Undefined unless the Leases may be read. */
  get liveness(): Liveness | undefined {
    return this.#access === 'granted' ? this.#liveness : undefined;
  }

  /** Resolves once the server has answered. */
  async start(signal: AbortSignal | undefined): Promise<void> {
    await this.#factory.start({ signal, timeoutMs: Infinity }).catch((error) => {
      if (!(error instanceof ForbiddenError)) throw error;
    });
  }

  stop(): Promise<void> {
    return this.#factory.stop();
  }
}
