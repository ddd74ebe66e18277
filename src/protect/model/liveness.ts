// Each aggregator renews a Lease in the core cluster while its counts are current. This is that Lease's format, and
// the rule by which a reader tells how long a cell has been silent.

import { fnv1a } from '../../core/hash.ts';
import { type Draft, type Lease, matchesSelector, type Requirement } from '../../index.ts';
import { countedAt } from './count-stamp.ts';
import { formatMicros } from './micro-time.ts';
import { LIVENESS_ANNOTATIONS, LIVENESS_LABEL } from './names.ts';
import type { CellStatus, PodProtector } from './protector.ts';
import { validSelector } from './selectors.ts';

/** A cell is reported as silent after this many periods without a renewal. */
export const PERIODS_TO_SILENCE = 4;

/** What one aggregator counts: a cell's pods, for these protectors. */
export interface Coverage {
  readonly cell: string;
  /** Undefined for all. */
  readonly namespaces: readonly string[] | undefined;
  readonly selector: string;
}

export interface Renewal {
  readonly namespace: string;
  readonly identity: string;
  readonly periodMs: number;
  readonly now: number;
  /** The keys of the protectors whose counts cannot be stored. The renewal does not speak for them. */
  readonly failing?: readonly string[];
}

/** The name depends on the whole coverage, so that two installations with one cell id cannot vouch for each other. */
export function livenessLease({ cell, namespaces, selector }: Coverage, renewal: Renewal): Draft<Lease> {
  const annotations = {
    [LIVENESS_ANNOTATIONS.cell]: cell,
    ...(namespaces && { [LIVENESS_ANNOTATIONS.namespaces]: namespaces.toSorted().join(',') }),
    ...(selector && { [LIVENESS_ANNOTATIONS.selector]: selector }),
  };
  const readable = cell
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 40);
  const hash = fnv1a(JSON.stringify(annotations)).toString(16).padStart(8, '0');
  const failing = renewal.failing?.toSorted().join(',');
  return {
    metadata: {
      namespace: renewal.namespace,
      name: `kinform-cell-${readable}-${hash}`,
      labels: { [LIVENESS_LABEL]: 'true' },
      annotations: { ...annotations, ...(failing && { [LIVENESS_ANNOTATIONS.failing]: failing }) },
    },
    spec: {
      holderIdentity: renewal.identity,
      leaseDurationSeconds: Math.ceil((PERIODS_TO_SILENCE * renewal.periodMs) / 1000),
      renewTime: formatMicros(renewal.now * 1000),
    },
  };
}

export interface Silence {
  /** The time since the aggregator last showed that it was alive. */
  readonly ms: number;
  /** The silence that the aggregator itself calls too long. */
  readonly limitMs: number;
}

interface Sighting {
  readonly namespaces: ReadonlySet<string> | undefined;
  readonly selector: readonly Requirement[];
  readonly failing: ReadonlySet<string>;
  readonly renewTime: string;
  /** On the reader's monotonic clock. */
  readonly renewedAt: number;
  readonly limitMs: number;
}

/** When each aggregator was last known to be alive. A deleted Lease is remembered, as its last renewal still stands. */
export class Liveness {
  /** By cell, then by the Lease's key. */
  readonly #sightings = new Map<string, Map<string, Sighting>>();

  /**
   * A renewal that a working watch delivers has just happened, whatever any wall clock says. One that is found in a
   * list, or after an outage, can be dated only by its `renewTime`. If the clocks differ, the next renewal corrects that.
   */
  observe({ metadata, spec }: Lease, how: 'watched' | 'found', time: { now: number; monotonic: number }): void {
    const { annotations = {}, namespace, name } = metadata;
    const cell = annotations[LIVENESS_ANNOTATIONS.cell];
    const selector = validSelector(annotations[LIVENESS_ANNOTATIONS.selector] ?? '');
    const renewTime = spec?.renewTime;
    if (cell === undefined || !selector || !renewTime) return;
    const ofCell = this.#sightings.get(cell) ?? new Map<string, Sighting>();
    const key = `${namespace}/${name}`;
    const last = ofCell.get(key);
    if (last?.renewTime === renewTime) return;
    const namespaces = annotations[LIVENESS_ANNOTATIONS.namespaces]?.split(',');
    const ageMs = how === 'watched' ? 0 : Math.max(0, time.now - Date.parse(renewTime));
    ofCell.set(key, {
      namespaces: namespaces && new Set(namespaces),
      selector,
      failing: new Set(annotations[LIVENESS_ANNOTATIONS.failing]?.split(',')),
      renewTime,
      // Whatever its time says, it came after the renewal that was seen before it.
      renewedAt: Math.max(time.monotonic - ageMs, last?.renewedAt ?? -Infinity),
      limitMs: (spec.leaseDurationSeconds ?? 0) * 1000,
    });
    this.#sightings.set(cell, ofCell);
  }

  /** Undefined if no Lease of the cell speaks for this protector. */
  silenceOf(cell: string, { metadata }: PodProtector, monotonic: number): Silence | undefined {
    let newest: Sighting | undefined;
    for (const sighting of this.#sightings.get(cell)?.values() ?? []) {
      const covers =
        (sighting.namespaces?.has(metadata.namespace ?? '') ?? true) &&
        matchesSelector(sighting.selector, metadata.labels) &&
        !sighting.failing.has(`${metadata.namespace}/${metadata.name}`);
      if (covers && sighting.renewedAt > (newest?.renewedAt ?? -Infinity)) newest = sighting;
    }
    return newest && { ms: monotonic - newest.renewedAt, limitMs: newest.limitMs };
  }

  /** How long a cell of a protector has been silent. With no Lease, its last sign of life is its last count. */
  silentMs(protector: PodProtector, cell: CellStatus, time: { now: number; monotonic: number }): number {
    return this.silenceOf(cell.cellID, protector, time.monotonic)?.ms ?? time.now - countedAt(cell.aggregation);
  }
}
