import { type Informer, InformerFactory, type Kube, keyOf, type Logger } from '../../../index.ts';
import { type CacheState, statesOf } from '../../../protect/cache-state.ts';
import { LivenessCache } from '../../../protect/liveness-cache.ts';
import { PodProtector } from '../../../protect/model/protector.ts';
import { PROBLEMS, type ProtectorReport, reportOn } from '../../../protect/model/report.ts';
import { OptionalRights } from '../../../protect/optional-rights.ts';
import { sampleCaches, sampleCells, sampleInvalid } from './health.ts';
import type { Metrics, Sample } from './registry.ts';
import { sampleWorkloadTotals } from './workload-totals.ts';

export interface MonitorOptions {
  readonly namespaces: readonly string[] | undefined;
  readonly livenessNamespace: string;
  readonly maxProtectors: number;
  /** Only the leader reports, so that a sum over replicas counts each protector once. */
  readonly candidate: { readonly leading: boolean };
  readonly logger: Logger;
}

interface Reading {
  readonly protectors: readonly PodProtector[];
  readonly reports: readonly ProtectorReport[];
  /** Those that get series of their own. */
  readonly shown: readonly ProtectorReport[];
}

/** Serves metrics on the state of all protectors and cells. It runs beside the generator, in the core cluster. */
export class Monitor {
  readonly #kube: Kube;
  readonly #options: MonitorOptions;
  readonly #factory: InformerFactory;
  readonly #protectors: Informer<PodProtector>;
  readonly #leases: LivenessCache;
  #reading: Reading | undefined;

  constructor(kube: Kube, metrics: Metrics, options: MonitorOptions) {
    const rights = new OptionalRights(options.logger, 'list and watch on leases');
    this.#kube = kube;
    this.#options = options;
    this.#factory = new InformerFactory(kube, { namespaces: options.namespaces });
    this.#protectors = this.#factory.informer(PodProtector, { select: ['metadata.labels', 'spec', 'status'] });
    this.#leases = new LivenessCache(kube, { namespace: options.livenessNamespace, clock: kube.clock, rights });
    this.#define(metrics);
  }

  get caches(): CacheState[] {
    return statesOf([this.#protectors, this.#leases.informer]);
  }

  /** Never rejects. The generator reports a missing CRD or right, and the caches go on trying. */
  async start(signal: AbortSignal): Promise<void> {
    await Promise.allSettled([this.#factory.start({ signal, timeoutMs: Infinity }), this.#leases.start(signal)]);
  }

  async stop(): Promise<void> {
    await Promise.all([this.#factory.stop(), this.#leases.stop()]);
  }

  #read(): Reading | undefined {
    const { candidate, maxProtectors } = this.#options;
    if (!candidate.leading || this.#protectors.freshness.state !== 'synced') return undefined;
    const { clock } = this.#kube;
    // While the monitor cannot see renewals, it must not report live cells as silent.
    const liveness = this.#leases.informer.freshness.state === 'synced' ? this.#leases.liveness : undefined;
    const input = { liveness, now: clock.now(), monotonic: clock.monotonic() };
    const protectors = this.#protectors.list();
    const reports = protectors.map((protector) => reportOn(protector, input));
    return { protectors, reports, shown: reports.toSorted(troubledFirst).slice(0, maxProtectors) };
  }

  #define(metrics: Metrics): void {
    const having = (reason: string): number | undefined =>
      this.#reading?.reports.filter(({ problems }) => problems.some((problem) => problem.reason === reason)).length;
    metrics.beforeScrape(() => {
      this.#reading = this.#read();
    });
    sampleCaches(metrics, 'monitor', this);
    sampleInvalid(metrics, 'monitor', () => having('invalid-selector'));
    sampleCells(metrics, 'monitor', () => silenceByCell(this.#reading?.reports ?? []));
    sampleWorkloadTotals(metrics, () => this.#reading?.protectors);
    metrics.sampled('kinform_protect_problems', 'Protectors that have the problem.', ['problem'], () =>
      this.#reading ? Object.keys(PROBLEMS).map((problem): Sample => [{ problem }, having(problem) ?? 0]) : [],
    );
    metrics.sampled('kinform_protect_omitted_protectors', 'Protectors that have no series of their own.', [], () =>
      this.#reading ? [[{}, this.#reading.reports.length - this.#reading.shown.length]] : [],
    );
    const each = (name: string, help: string, read: (report: ProtectorReport) => number): void =>
      metrics.sampled(`kinform_protector_${name}`, help, ['protector'], () =>
        (this.#reading?.shown ?? []).map((report) => [{ protector: keyOf(report) }, read(report)]),
      );
    each('min_available', "The protector's minimum.", (report) => report.minAvailable);
    each('available', 'Its available pods, as last counted.', (report) => report.available);
    each('reserved', 'Its reservations.', (report) => report.reserved);
    each(
      'oldest_reservation_seconds',
      'The age of its oldest reservation.',
      (report) => report.reservations[0]?.ageSeconds ?? 0,
    );
  }
}

/** Otherwise by name, so that the same protectors keep their series from one scrape to the next. */
function troubledFirst(a: ProtectorReport, b: ProtectorReport): number {
  // A silent cell troubles all of its protectors alike, and has a series of its own.
  const trouble = ({ problems }: ProtectorReport): number =>
    Number(problems.some(({ reason }) => reason !== 'zero-minimum' && reason !== 'silent-cell'));
  return trouble(b) - trouble(a) || (keyOf(a) < keyOf(b) ? -1 : 1);
}

function silenceByCell(reports: readonly ProtectorReport[]): Map<string, boolean> {
  const cells = new Map<string, boolean>();
  for (const { cell, liveness } of reports.flatMap((report) => report.cells)) {
    if (liveness !== 'unknown') cells.set(cell, cells.get(cell) || liveness === 'silent');
  }
  return cells;
}
