import { matchesSelector } from '../../index.ts';
import { basisOf, countedAt } from './count-stamp.ts';
import { availableAt, type CountedPod, type HealthCriterion, isActive, meets } from './health.ts';
import { History, reservedIn } from './history.ts';
import { type CellStatus, holds, type PodProtector, type PodProtectorStatus } from './protector.ts';
import { validSelector } from './selectors.ts';
import { type Settings, settingsOf } from './settings.ts';
import { cellOf, cellsOf, statusOf, withCell } from './status.ts';

/** One review's request to delete a pod. */
export interface Deletion {
  readonly cell: string;
  readonly pod: CountedPod;
  readonly criterion: HealthCriterion;
  readonly eviction: boolean;
  /** It will happen whatever the verdict, so it is accounted for even when it is denied. */
  readonly forced: boolean;
  /** It will not happen, so it reserves nothing. */
  readonly dryRun: boolean;
  /** It keeps being admitted and does not happen, so for now it may not take the last spare pod. */
  readonly yields?: boolean | undefined;
}

/** Takes back the reservation that a review made, unless another review has renewed it since. */
export interface Rollback {
  readonly cell: string;
  readonly uid: string;
  readonly stamp: number;
}

/** Why a protector denies a deletion. */
export type Denial = 'at-minimum' | 'quota-reserved' | 'lag-limit' | 'recounting';

export interface Verdict {
  readonly outcome: 'admitted' | 'unhealthy' | 'unprotected' | Denial;
  /** Pods that meet the criterion, in all cells. */
  readonly count: number;
  /** Reservations for other pods, in all cells. */
  readonly reserved: number;
  readonly minAvailable: number;
  readonly maxConcurrentLag: number;
  /** On a denial: up to five of the pods that hold reservations. One in another cell is written `CELL/NAME`. */
  readonly reservedFor?: readonly string[] | undefined;
  /** On a denial: the cells that were counted as empty because they are silent. */
  readonly silentCells?: readonly string[] | undefined;
  /** On a denial: the last spare pod is kept for others, since this deletion keeps being admitted and not happening. */
  readonly yielded?: boolean | undefined;
  /** Present when no other review relies on the reservation. */
  readonly rollback?: Rollback | undefined;
}

/** The most pods, or cells, that a denial names. */
export const MAX_NAMED = 5;

export const UNPROTECTED: Verdict = {
  outcome: 'unprotected',
  count: 0,
  reserved: 0,
  minAvailable: 0,
  maxConcurrentLag: 0,
};

export function isDenied({ outcome }: Verdict): boolean {
  return outcome !== 'admitted' && outcome !== 'unhealthy' && outcome !== 'unprotected';
}

/**
 * Whether a deletion needs no protector's word. The server deletes only the version of a pod that it had
 * reviewed. An eviction has no such check: its pod may turn healthy and be counted before it lands, unless it is
 * terminating or finished.
 */
export function isHarmless({ pod, criterion, eviction }: Deletion): boolean {
  if (!isActive(pod)) return true;
  return !eviction && !meets(pod, 'Ready') && (criterion === 'Available' || !meets(pod, criterion));
}

const FIELDS = {
  Available: 'availableReplicas',
  Ready: 'readyReplicas',
  Running: 'runningReplicas',
  Scheduled: 'scheduledReplicas',
} as const;

function judge(protector: PodProtector, deletion: Deletion, book: Book, renewal: boolean): Verdict {
  const { minAvailable, minReadySeconds } = protector.spec;
  const { maxConcurrentLag } = book.settings;
  const { pod, criterion, cell } = deletion;
  const count = book.counted.reduce((sum, { aggregation }) => sum + (aggregation?.[FIELDS[criterion]] ?? 0), 0);
  const reserved = book.reserved - (renewal ? 1 : 0);
  const verdict = (outcome: Verdict['outcome']): Verdict => ({
    outcome,
    count,
    reserved,
    minAvailable,
    maxConcurrentLag,
  });

  // A pod that the aggregator's clock has counted as available is available, even if ours is behind.
  const now = Math.max(book.now, countedAt(cellOf(protector, cell)?.aggregation));
  const healthy = criterion === 'Available' ? availableAt(pod, minReadySeconds) <= now : meets(pod, criterion);
  const atLagLimit = (more: number): boolean => maxConcurrentLag > 0 && reserved + more >= maxConcurrentLag;
  if (healthy && count - reserved <= minAvailable) {
    if (book.recounting) return verdict('recounting');
    return verdict(count <= minAvailable ? 'at-minimum' : 'quota-reserved');
  }
  if (healthy && !renewal && atLagLimit(0)) return verdict('lag-limit');
  // With nothing to spare, an unhealthy pod's reservation keeps nobody waiting.
  const takesLast = count - reserved === minAvailable + 1 || (count - reserved > minAvailable && atLagLimit(1));
  if (deletion.yields && takesLast) return { ...verdict('quota-reserved'), yielded: true };
  return verdict(healthy ? 'admitted' : 'unhealthy');
}

interface Book {
  readonly settings: Settings;
  readonly now: number;
  /** The cells whose counts are trusted: they are not silent, and were not taken for an earlier spec. */
  readonly counted: PodProtectorStatus['cells'];
  /** A cell that is not silent has yet to count for this spec. */
  readonly recounting: boolean;
  reserved: number;
}

function holderNames(cells: Iterable<string>, historyOf: (cell: string) => History, own: Deletion): string[] {
  const names: string[] = [];
  for (const cell of cells) {
    for (const name of historyOf(cell).podNames(own.pod.metadata.uid)) {
      if (names.push(cell === own.cell ? name : `${cell}/${name}`) === MAX_NAMED) return names;
    }
  }
  return names;
}

export interface AdmissionPlan {
  readonly verdicts: readonly Verdict[];
  /** If present, the verdicts stand only once this is stored over the very version that they were judged on. */
  readonly status: PodProtectorStatus | undefined;
}

/**
 * Judges a batch of deletions in order, after taking back `rollbacks`. `now` is wall time. A cell that `isSilent` picks
 * counts as empty. Its reservations stand, since the same pods may be counted under another cell id.
 */
export function planAdmissions(
  protector: PodProtector,
  batch: { readonly deletions: readonly Deletion[]; readonly rollbacks: readonly Rollback[] },
  defaults: Settings,
  now: number,
  isSilent: (cell: CellStatus) => boolean = () => false,
): AdmissionPlan {
  const silent = new Set(cellsOf(protector).filter((cell) => cell.aggregation && isSilent(cell)));
  const heard = cellsOf(protector).filter((cell) => !silent.has(cell));
  const counted = heard.filter(({ aggregation }) => basisOf(aggregation, protector.spec) !== 'outdated');
  const silentCells = [...silent].map(({ cellID }) => cellID);
  const book: Book = {
    settings: settingsOf(protector, defaults),
    now,
    counted,
    recounting: counted.length < heard.length,
    reserved: cellsOf(protector).reduce((sum, cell) => sum + reservedIn(cell), 0),
  };
  const histories = new Map<string, History>();
  const edited = new Set<string>();
  const historyOf = (cell: string): History => {
    const history = histories.get(cell) ?? new History(cellOf(protector, cell));
    histories.set(cell, history);
    return history;
  };

  for (const { cell, uid, stamp } of batch.rollbacks) {
    if (historyOf(cell).stampOf(uid) !== stamp) continue;
    historyOf(cell).remove(uid);
    edited.add(cell);
    book.reserved--;
  }

  // Whoever indexes a protector with an invalid selector reports it.
  const selector = holds(protector) ? validSelector(protector.spec.selector) : undefined;
  const cellIds = cellsOf(protector).map(({ cellID }) => cellID);
  /** For each pod, the one review that relies on its reservation, if there is only one. */
  const soleHolders = new Map<string, number>();
  const verdicts = batch.deletions.map((deletion, index) => {
    const { cell, pod, forced, dryRun } = deletion;
    if (!selector || !matchesSelector(selector, pod.metadata.labels)) return UNPROTECTED;
    const renewal = historyOf(cell).stampOf(pod.metadata.uid) !== undefined;
    let verdict = judge(protector, deletion, book, renewal);
    if (isDenied(verdict)) {
      verdict = {
        ...verdict,
        silentCells,
        reservedFor: holderNames(new Set([...edited, ...cellIds]), historyOf, deletion),
      };
    }
    // An unhealthy pod is reserved too: it may be counted between this verdict and its deletion.
    if (dryRun || (isDenied(verdict) && !forced)) return verdict;
    historyOf(cell).reserve(pod.metadata, now * 1000);
    edited.add(cell);
    if (renewal) soleHolders.delete(pod.metadata.uid);
    else {
      soleHolders.set(pod.metadata.uid, index);
      book.reserved++;
    }
    return verdict;
  });

  let cells = cellsOf(protector);
  for (const cell of edited) {
    historyOf(cell).compact(book.settings.compactThreshold);
    cells = withCell(cells, cell, cellOf(protector, cell)?.aggregation, historyOf(cell).buckets);
  }
  for (const [uid, index] of soleHolders) {
    const { cell } = batch.deletions[index] as Deletion;
    const stamp = historyOf(cell).stampOf(uid);
    if (stamp !== undefined) verdicts[index] = { ...(verdicts[index] as Verdict), rollback: { cell, uid, stamp } };
  }
  return { verdicts, status: edited.size > 0 ? statusOf(cells) : undefined };
}
