// What someone on call wants to know about a protector. The status command and the metrics both come from here.
import { basisOf } from './count-stamp.ts';
import { reservedIn } from './history.ts';
import type { Liveness } from './liveness.ts';
import { parseMicros } from './micro-time.ts';
import type { CellStatus, PodProtector } from './protector.ts';
import { selectorError } from './selectors.ts';
import { cellsOf } from './status.ts';

/** Several times the usual wait, after which the aggregator should have released an unused reservation. */
const STUCK_MS = 300_000;

/** For each problem, whether it means that pods are unprotected or that the counts cannot be trusted. */
export const PROBLEMS = {
  'invalid-selector': true,
  'not-counted': true,
  'no-pods': true,
  'silent-cell': true,
  'below-minimum': false,
  'stuck-reservation': false,
  'zero-minimum': false,
} as const;

export interface Problem {
  readonly reason: keyof typeof PROBLEMS;
  readonly critical: boolean;
  readonly message: string;
}

export interface CellReport {
  readonly cell: string;
  /** `unknown` if the Leases could not be read. A cell that has no Lease is `silent`. */
  readonly liveness: 'alive' | 'silent' | 'unknown';
  /** The time since its aggregator last showed that it was alive. Null if it never has. */
  readonly lastSeenSeconds: number | null;
  readonly total: number;
  readonly available: number;
  readonly reserved: number;
}

export interface ReservationReport {
  readonly cell: string;
  /** Null for a compacted bucket, which keeps no names. */
  readonly pod: string | null;
  readonly count: number;
  /** The time since it was made or last renewed. */
  readonly ageSeconds: number;
}

export interface ProtectorReport {
  readonly namespace: string;
  readonly name: string;
  readonly minAvailable: number;
  /** The sums over all cells, silent ones included. */
  readonly total: number;
  readonly available: number;
  readonly reserved: number;
  /** How many more pods may be deleted, going by the cells that are not silent and have counted for this spec. */
  readonly spare: number;
  readonly cells: readonly CellReport[];
  /** Oldest first. */
  readonly reservations: readonly ReservationReport[];
  readonly problems: readonly Problem[];
}

export interface ReportInput {
  /** Undefined if the Leases could not be read. */
  readonly liveness: Liveness | undefined;
  /** Default: what each cell's Lease says. */
  readonly silentAfterMs?: number | undefined;
  readonly now: number;
  readonly monotonic: number;
}

export function reportOn(protector: PodProtector, input: ReportInput): ProtectorReport {
  const { namespace = '', name } = protector.metadata;
  const { minAvailable } = protector.spec;
  const cells = cellsOf(protector).map((cell) => cellReport(protector, cell, input));
  const sum = (field: 'total' | 'available' | 'reserved', of = cells): number =>
    of.reduce((total, cell) => total + cell[field], 0);
  const reservations = cellsOf(protector)
    .flatMap(({ cellID, admissionHistory }) =>
      (admissionHistory?.buckets ?? []).map(({ podName, counter = 1, startTime }) => ({
        cell: cellID,
        pod: podName ?? null,
        count: counter,
        ageSeconds: Math.max(0, Math.floor((input.now - parseMicros(startTime) / 1000) / 1000)),
      })),
    )
    .filter(({ count }) => count > 0)
    .sort((a, b) => b.ageSeconds - a.ageSeconds);
  const outdated = outdatedCells(protector);
  const trusted = cells.filter(({ cell, liveness }) => liveness !== 'silent' && !outdated.includes(cell));
  const report = {
    namespace,
    name,
    minAvailable,
    total: sum('total'),
    available: sum('available'),
    reserved: sum('reserved'),
    spare: Math.max(0, sum('available', trusted) - sum('reserved') - minAvailable),
    cells,
    reservations,
  };
  const problems = [...problemsOf(protector, report, outdated)].map(([reason, message]) => ({
    reason,
    critical: PROBLEMS[reason],
    message,
  }));
  return { ...report, problems };
}

/** The cells whose counts were taken for an earlier spec. */
function outdatedCells(protector: PodProtector): string[] {
  return cellsOf(protector)
    .filter(({ aggregation }) => basisOf(aggregation, protector.spec) === 'outdated')
    .map(({ cellID }) => cellID);
}

function cellReport(
  protector: PodProtector,
  cell: CellStatus,
  { liveness, silentAfterMs, monotonic }: ReportInput,
): CellReport {
  const silence = liveness?.silenceOf(cell.cellID, protector, monotonic);
  const alive = silence !== undefined && silence.ms <= (silentAfterMs ?? silence.limitMs);
  return {
    cell: cell.cellID,
    liveness: alive ? 'alive' : liveness ? 'silent' : 'unknown',
    lastSeenSeconds: silence ? Math.floor(silence.ms / 1000) : null,
    total: cell.aggregation?.totalReplicas ?? 0,
    available: cell.aggregation?.availableReplicas ?? 0,
    reserved: reservedIn(cell),
  };
}

function* problemsOf(
  protector: PodProtector,
  { cells, reservations, total, available, minAvailable }: Omit<ProtectorReport, 'problems'>,
  outdated: readonly string[],
): Generator<[Problem['reason'], string]> {
  const invalid = selectorError(protector.spec);
  if (invalid) {
    yield ['invalid-selector', invalid.message];
  } else if (!cellsOf(protector).some(({ aggregation }) => aggregation)) {
    yield ['not-counted', 'no aggregator has counted its pods, so every deletion is denied'];
  } else if (outdated.length > 0) {
    yield ['not-counted', `its spec has changed, and these cells have not counted since: ${outdated.join(', ')}`];
  } else if (minAvailable === 0) {
    yield ['zero-minimum', 'minAvailable is 0, so every pod may be deleted'];
  } else if (total === 0) {
    yield ['no-pods', 'its selector matches no active pod in any cell'];
  } else if (available < minAvailable) {
    yield [
      'below-minimum',
      `it has ${available} of the ${minAvailable} available pods it needs, so none may be deleted`,
    ];
  }
  for (const { cell, liveness, lastSeenSeconds } of cells) {
    if (liveness !== 'silent') continue;
    const how =
      lastSeenSeconds === null
        ? 'has no aggregator that shows itself alive and able to store this count'
        : `has been silent for ${lastSeenSeconds} s`;
    yield ['silent-cell', `cell ${JSON.stringify(cell)} ${how}, so its count may be out of date`];
  }
  const [oldest] = reservations;
  if (oldest && oldest.ageSeconds * 1000 > STUCK_MS) {
    yield [
      'stuck-reservation',
      `a reservation in cell ${JSON.stringify(oldest.cell)} has stood for ${oldest.ageSeconds} s`,
    ];
  }
}
