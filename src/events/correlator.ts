// Keeps Events few, by client-go's figures: a repeat raises a count, many messages for one reason become one Event,
// and each object has a budget.
import type { Clock } from '../core/clock.ts';
import { TokenBucket } from '../core/token-bucket.ts';

const MAX_REMEMBERED = 4096;
const MAX_SIMILAR = 10;
const SIMILAR_WINDOW_MS = 600_000;
const BUDGET = { burst: 25, qps: 1 / 300 };

export interface Occurrence {
  /** Who reports about which object. */
  readonly about: string;
  readonly type: string;
  readonly reason: string;
  readonly message: string;
}

/** One Event object. */
export interface Series {
  message: string;
  count: number;
  readonly firstMs: number;
  lastMs: number;
  /** Set once it has been created. */
  name?: string;
}

/** A map that forgets what was used longest ago. */
class Recent<V> {
  readonly #entries = new Map<string, V>();

  use(parts: readonly string[], make: () => V): V {
    const key = JSON.stringify(parts);
    const value = this.#entries.get(key) ?? make();
    this.#entries.delete(key);
    this.#entries.set(key, value);
    if (this.#entries.size > MAX_REMEMBERED) this.#entries.delete(this.#entries.keys().next().value as string);
    return value;
  }
}

export class Correlator {
  readonly #clock: Clock;
  readonly #similar = new Recent<{ readonly messages: Set<string>; at: number }>();
  readonly #series = new Recent<Series>();
  readonly #budgets = new Recent<TokenBucket>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Counts an occurrence. Returns the Event to write, or undefined if the object's budget is spent. */
  observe({ about, type, reason, message }: Occurrence): Series | undefined {
    const now = this.#clock.monotonic();
    const wallMs = this.#clock.now();
    const similar = this.#similar.use([about, type, reason], () => ({ messages: new Set(), at: now }));
    if (now - similar.at > SIMILAR_WINDOW_MS) similar.messages.clear();
    similar.at = now;
    if (similar.messages.size < MAX_SIMILAR) similar.messages.add(message);
    const combined = similar.messages.size === MAX_SIMILAR;
    const identity = combined ? [about, type, reason] : [about, type, reason, message];
    const series = this.#series.use(identity, () => ({ message, count: 0, firstMs: wallMs, lastMs: wallMs }));
    series.message = combined ? `(combined from similar events): ${message}` : message;
    series.count++;
    series.lastMs = wallMs;
    const budget = this.#budgetOf(about, type);
    if (budget.reserve() === 0) return series;
    budget.refund();
    return undefined;
  }

  /** Gives back the budget of occurrences whose Event could not be written. */
  refund(about: string, type: string, occurrences: number): void {
    const budget = this.#budgetOf(about, type);
    for (let left = occurrences; left > 0; left--) budget.refund();
  }

  /** By type, so that chatter does not use up the room for a warning. */
  #budgetOf(about: string, type: string): TokenBucket {
    return this.#budgets.use([about, type], () => new TokenBucket(BUDGET, this.#clock));
  }
}
