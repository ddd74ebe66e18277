// What has to hold at every moment, or over the whole run.
import type { Usage } from './protocol.ts';

interface Span {
  readonly from: number;
  to: number;
}

/** No report comes this late, so a span that ended so long ago can be forgotten. */
const MEMORY_MS = 300_000;

/** When each holder, such as a claim or a run, had a thing that only one may have at a time. */
export class OverlapLog {
  readonly #things = new Map<string, Map<string, Span>>();
  readonly #describe: (thing: string) => string;
  holders = 0;

  /** `describe` words an overlap. */
  constructor(describe: (thing: string) => string) {
    this.#describe = describe;
  }

  /** A holder's span runs from its first report to its last. Throws if two spans of one thing overlap. */
  see(thing: string, holder: string, at: number): void {
    const spans = this.#things.get(thing) ?? new Map<string, Span>();
    if (!spans.has(holder)) this.holders++;
    const span = spans.get(holder) ?? { from: at, to: at };
    span.to = at;
    this.#things.set(thing, spans.set(holder, span));
    for (const [other, { from, to }] of spans) {
      if (other !== holder && from <= span.to && span.from <= to) throw new Error(this.#describe(thing));
      if (to < at - MEMORY_MS) spans.delete(other);
    }
  }
}

/** How much each may grow. A leader holds more than a standby, and compiled code grows for some minutes. */
const SLACK: Usage = { bytes: 4e6, sockets: 12, timers: 25 };
/** A sharded replica has anything from 6 keys to all 24, and each key's run takes a socket and up to four timers. */
export const SHARDED_SLACK: Usage = { ...SLACK, sockets: 36, timers: 120 };

export interface Trend {
  readonly name: keyof Usage;
  readonly early: number;
  readonly late: number;
  readonly flat: boolean;
}

/** Compares the medians of a run's second quarter and its last. The first is warm-up. */
export function trendsOf(samples: readonly Usage[], slack = SLACK): Trend[] {
  return (Object.keys(slack) as (keyof Usage)[]).map((name) => {
    const [early, late] = [1, 3].map((quarter) => {
      const values = samples.slice((samples.length * quarter) / 4, (samples.length * (quarter + 1)) / 4);
      return values.map((usage) => usage[name]).sort((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
    }) as [number, number];
    return { name, early, late, flat: late <= early + slack[name] };
  });
}
