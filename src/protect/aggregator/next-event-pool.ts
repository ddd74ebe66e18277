import type { Clock } from '../../index.ts';

export interface PoolState {
  readonly size: number;
  /** How long the oldest protector has waited. */
  readonly latencyMs: number;
}

/** The protectors whose reservations wait for news of any pod. */
export class NextEventPool {
  readonly #clock: Clock;
  /** Oldest first. */
  readonly #since = new Map<string, number>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get size(): number {
    return this.#since.size;
  }

  get state(): PoolState {
    const [oldest] = this.#since.values();
    return { size: this.size, latencyMs: oldest === undefined ? 0 : this.#clock.monotonic() - oldest };
  }

  add(key: string): void {
    if (!this.#since.has(key)) this.#since.set(key, this.#clock.monotonic());
  }

  delete(key: string): void {
    this.#since.delete(key);
  }

  drain(): string[] {
    const keys = [...this.#since.keys()];
    this.#since.clear();
    return keys;
  }
}
