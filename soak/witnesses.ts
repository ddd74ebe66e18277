// What has to hold at every moment, or over the whole run.
import type { Usage } from './protocol.ts';

interface Span {
  readonly from: number;
  to: number;
}

/** When each claim's holder believed that it held its object. */
export class ClaimLog {
  readonly #objects = new Map<string, Map<string, Span>>();
  claims = 0;

  /** Throws if two claims on one object overlap. */
  holding(uid: string, claim: string, at: number): void {
    const spans = this.#objects.get(uid) ?? new Map<string, Span>();
    if (!spans.has(claim)) this.claims++;
    const span = spans.get(claim) ?? { from: at, to: at };
    span.to = at;
    this.#objects.set(uid, spans.set(claim, span));
    for (const [other, { from, to }] of spans) {
      if (other !== claim && from <= span.to && span.from <= to) throw new Error(`two claims held ${uid} at once`);
    }
  }
}

/** How much each may grow. A leader holds more than a standby, and compiled code grows for some minutes. */
const SLACK: Usage = { bytes: 4e6, sockets: 12, timers: 25 };

export interface Trend {
  readonly name: keyof Usage;
  readonly early: number;
  readonly late: number;
  readonly flat: boolean;
}

/** Compares the medians of a run's second quarter and its last. The first is warm-up. */
export function trendsOf(samples: readonly Usage[]): Trend[] {
  return (Object.keys(SLACK) as (keyof Usage)[]).map((name) => {
    const [early, late] = [1, 3].map((quarter) => {
      const values = samples.slice((samples.length * quarter) / 4, (samples.length * (quarter + 1)) / 4);
      return values.map((usage) => usage[name]).sort((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
    }) as [number, number];
    return { name, early, late, flat: late <= early + SLACK[name] };
  });
}
