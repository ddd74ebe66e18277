import { setImmediate } from 'node:timers';
import type { Clock } from '../core/clock.ts';
import { UsageError } from '../core/errors.ts';
import { waitersServed } from '../core/event-loop.ts';
import { Heap } from '../vendor/heap-js.ts';

/** Workers that are never idle must not keep time from moving. */
const MAX_ROUNDS = 100;

interface Timer {
  readonly at: number;
  readonly order: number;
  readonly callback: () => void;
}

/** A clock that moves only when told to. Pass it as `clock` to `connect`, a queue or an elector. */
export class FakeClock implements Clock {
  readonly #queue = new Heap<Timer>((a, b) => a.at - b.at || a.order - b.order);
  /** A cancelled timer leaves this set at once, and the queue when its time comes. */
  readonly #live = new Set<Timer>();
  #elapsed = 0;
  #origin: number;
  #order = 0;

  constructor(wallTime: number | Date = Date.UTC(2025, 0, 1)) {
    this.#origin = Number(wallTime);
  }

  /** How many timers are waiting. */
  get pending(): number {
    return this.#live.size;
  }

  now(): number {
    return this.#origin + this.#elapsed;
  }

  monotonic(): number {
    return this.#elapsed;
  }

  after(ms: number, callback: () => void): () => void {
    const timer = { at: this.#elapsed + Math.max(ms || 0, 0), order: this.#order++, callback };
    this.#queue.push(timer);
    this.#live.add(timer);
    return () => void this.#live.delete(timer);
  }

  /** Makes the wall time jump, as NTP or a person can. Timers and `monotonic` do not notice. */
  setWallTime(wallTime: number | Date): void {
    this.#origin = Number(wallTime) - this.#elapsed;
  }

  /** Moves time on, firing timers in order. Promises settle after each, so a timer that they set can fire too. */
  async advance(ms: number): Promise<void> {
    if (!(ms >= 0 && ms < Infinity)) throw new UsageError(`a clock advances by a finite time of 0 or more, not ${ms}`);
    const end = this.#elapsed + ms;
    await settle();
    for (let timer = this.#queue.peek(); timer && timer.at <= end; timer = this.#queue.peek()) {
      this.#queue.pop();
      if (!this.#live.delete(timer)) continue;
      this.#elapsed = timer.at;
      timer.callback();
      await settle();
    }
    this.#elapsed = Math.max(this.#elapsed, end);
  }
}

/** A worker that has stepped aside for the event loop must still run before time moves on. */
async function settle(): Promise<void> {
  for (let round = 0; round < MAX_ROUNDS; round++) {
    await new Promise((resolve) => setImmediate(resolve));
    const served = waitersServed();
    if (!served) return;
    await served;
  }
}
