import { type Clock, ForbiddenError, type Informer, InformerFactory, type Kube, Lease, type Logger } from '../index.ts';
import { Liveness } from './model/liveness.ts';
import { LIVENESS_LABEL } from './model/names.ts';
import type { OptionalRights } from './optional-rights.ts';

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

  constructor(core: Kube, { namespace, clock, rights }: LivenessCacheOptions) {
    const client = core.withLogger(withoutRefusals(core.logger));
    this.#factory = new InformerFactory(client, { namespaces: [namespace], labelSelector: LIVENESS_LABEL });
    this.informer = this.#factory.informer(Lease);
    const observe = (lease: Lease): void => {
      const how = this.informer.freshness.state === 'synced' ? 'watched' : 'found';
      this.#liveness.observe(lease, how, { now: clock.now(), monotonic: clock.monotonic() });
    };
    this.informer.subscribe({ onAdd: observe, onUpdate: (_, lease) => observe(lease) });
    this.informer.onFreshness(({ state, error }) => {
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

/** The watch would warn of each refused attempt, and the missing right has had its one warning. */
function withoutRefusals(logger: Logger): Logger {
  return {
    debug: (fields, message) => logger.debug(fields, message),
    info: (fields, message) => logger.info(fields, message),
    warn: (fields, message) =>
      logger['err' in fields && fields.err instanceof ForbiddenError ? 'debug' : 'warn'](fields, message),
    error: (fields, message) => logger.error(fields, message),
  };
}
