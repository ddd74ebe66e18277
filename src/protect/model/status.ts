import { bucketMicros, reservedIn } from './history.ts';
import { parseMicros } from './micro-time.ts';
import type { AdmissionBucket, CellAggregation, CellStatus, PodProtector, PodProtectorStatus } from './protector.ts';

export function cellsOf(protector: PodProtector): readonly CellStatus[] {
  return protector.status?.cells ?? [];
}

export function cellOf(protector: PodProtector, cellID: string): CellStatus | undefined {
  return cellsOf(protector).find((cell) => cell.cellID === cellID);
}

/** Replaces or adds one cell's entry. Every other cell is kept as it is. */
export function withCell(
  cells: readonly CellStatus[],
  cellID: string,
  aggregation: CellAggregation | undefined,
  buckets: readonly AdmissionBucket[],
): CellStatus[] {
  const cell = { cellID, ...(aggregation && { aggregation }), admissionHistory: buckets.length > 0 ? { buckets } : {} };
  const index = cells.findIndex((other) => other.cellID === cellID);
  return index < 0 ? [...cells, cell] : cells.with(index, cell);
}

/** The status that holds `cells` and their summary. */
export function statusOf(cells: readonly CellStatus[]): PodProtectorStatus {
  const sum = (field: Exclude<keyof CellAggregation, 'lastEventTime'>): number =>
    cells.reduce((total, { aggregation }) => total + (aggregation?.[field] ?? 0), 0);
  return {
    cells,
    summary: {
      totalReplicas: sum('totalReplicas'),
      aggregatedScheduled: sum('scheduledReplicas'),
      aggregatedRunning: sum('runningReplicas'),
      aggregatedReady: sum('readyReplicas'),
      aggregatedAvailableReplicas: sum('availableReplicas'),
      estimatedAvailableReplicas: cells.reduce((left, cell) => left - reservedIn(cell), sum('availableReplicas')),
      maxLatencyMillis: cells.reduce((most, cell) => Math.max(most, latencyMs(cell)), 0),
    },
  };
}

/** How far a cell's counts trail its newest reservation. */
function latencyMs({ aggregation, admissionHistory }: CellStatus): number {
  if (!aggregation?.lastEventTime) return 0;
  const newest = (admissionHistory?.buckets ?? []).reduce((most, bucket) => Math.max(most, bucketMicros(bucket)), 0);
  return Math.max(0, Math.floor((newest - parseMicros(aggregation.lastEventTime)) / 1000));
}
