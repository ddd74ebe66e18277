import { InformerFactory, KinformError, keyOf } from '../../index.ts';
import { type CacheState, statesOf } from '../cache-state.ts';
import { LivenessCache } from '../liveness-cache.ts';
import type { CountedPod } from '../model/health.ts';
import type { CellStatus, PodProtector } from '../model/protector.ts';
import { cellsOf } from '../model/status.ts';
import { checkStatusAccess } from '../status-access.ts';
import { ProtectorCache } from './protector-cache.ts';
import type { WebhookSettings } from './settings.ts';

/** What the webhook knows of the core cluster: the protectors, and which cells are silent. */
export class CoreView {
  readonly protectors: ProtectorCache;
  readonly #settings: WebhookSettings;
  readonly #factory: InformerFactory;
  readonly #leases: LivenessCache | undefined;
  #everSynced = false;

  constructor(settings: WebhookSettings) {
    const { core, namespaces, logger, silentAfterMs, livenessNamespace, clock, rights } = settings;
    this.#settings = settings;
    this.#factory = new InformerFactory(core, { namespaces });
    this.protectors = new ProtectorCache(core, this.#factory, (protector, err) =>
      logger.error({ err, protector: keyOf(protector) }, 'a protector has an invalid selector'),
    );
    this.protectors.informer.onFreshness(({ state }) => {
      if (state !== 'stale') this.#everSynced = state === 'synced';
    });
    if (silentAfterMs > 0) this.#leases = new LivenessCache(core, { namespace: livenessNamespace, clock, rights });
  }

  /** Whether there is a full view, which may have become stale since. */
  get complete(): boolean {
    return this.#everSynced && (this.#leases?.answered ?? true);
  }

  get caches(): CacheState[] {
    return statesOf([this.protectors.informer, this.#leases?.informer]);
  }

  async start(signal: AbortSignal | undefined): Promise<void> {
    await Promise.all([this.#factory.start({ signal, timeoutMs: Infinity }), this.#leases?.start(signal)]);
    await checkStatusAccess(this.#settings.core, this.protectors.informer.namespaces, signal);
  }

  async stop(): Promise<void> {
    await Promise.all([this.#factory.stop(), this.#leases?.stop()]);
  }

  /**
   * The keys of a pod's protectors on the last full view, so that an outage of the core cluster does not stop every
   * deletion in every cell. They are sorted, so that every review reserves in the same order. Otherwise two reviews
   * could each take the last spare pod of a different protector, and both be denied.
   */
  protectorsOf({ metadata: { namespace = '', labels } }: CountedPod): string[] {
    if (!this.#everSynced) this.checkCurrent();
    return this.protectors.index.match(namespace, labels).sort();
  }

  /** Throws unless a protected pod can be judged now. */
  checkCurrent(): void {
    const { state, reason } = this.protectors.informer.freshness;
    if (state !== 'synced') {
      throw new KinformError(`the cache of protectors is ${state}${reason ? ` (${reason})` : ''}`);
    }
    if (!this.complete) throw new KinformError("the aggregators' Leases have not been read yet");
  }

  /** Whether a cell has been silent for too long. No cell is, if the Leases may not be read. */
  isSilent(protector: PodProtector, cell: CellStatus): boolean {
    const { clock, silentAfterMs } = this.#settings;
    const time = { now: clock.now(), monotonic: clock.monotonic() };
    return (this.#leases?.liveness?.silentMs(protector, cell, time) ?? 0) > silentAfterMs;
  }

  /** Each cell that has counted for a protector, and whether it is silent for any. Empty if liveness is not known. */
  get silence(): Map<string, boolean> {
    const cells = new Map<string, boolean>();
    for (const protector of this.#leases?.liveness ? this.protectors.informer.list() : []) {
      for (const cell of cellsOf(protector)) {
        if (cell.aggregation) cells.set(cell.cellID, cells.get(cell.cellID) || this.isSilent(protector, cell));
      }
    }
    return cells;
  }
}
