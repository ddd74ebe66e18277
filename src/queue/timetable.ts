import type { Clock } from '../core/clock.ts';
import { Heap } from '../vendor/heap-js.ts';

interface Slot<V> {
  readonly value: V;
  readonly at: number;
  readonly order: number;
}

/** Calls `onDue` for each value at its monotonic time, with one timer for all. */
export class Timetable<V> {
  readonly #clock: Clock;
  readonly #onDue: (value: V) => void;
  readonly #slots = new Map<V, Slot<V>>();
  /** Also holds replaced slots, until they reach the top or outnumber the live ones. */
  readonly #heap = new Heap<Slot<V>>((a, b) => a.at - b.at || a.order - b.order);
  #order = 0;
  #timer: { readonly at: number; readonly cancel: () => void } | undefined;

  constructor(clock: Clock, onDue: (value: V) => void) {
    this.#clock = clock;
    this.#onDue = onDue;
  }

  /** Infinity for a value that is not in the table. */
  timeOf(value: V): number {
    return this.#slots.get(value)?.at ?? Infinity;
  }

  set(value: V, at: number): void {
    if (this.timeOf(value) === at) return;
    const slot = { value, at, order: this.#order++ };
    this.#slots.set(value, slot);
    this.#heap.push(slot);
    this.#arm();
  }

  delete(value: V): void {
    if (this.#slots.delete(value)) this.#arm();
  }

  clear(): void {
    this.#slots.clear();
    this.#heap.clear();
    this.#arm();
  }

  #first(): Slot<V> | undefined {
    if (this.#heap.length > 2 * this.#slots.size + 32) this.#heap.init([...this.#slots.values()]);
    for (let slot = this.#heap.peek(); slot; slot = this.#heap.peek()) {
      if (this.#slots.get(slot.value) === slot) return slot;
      this.#heap.pop();
    }
    return undefined;
  }

  #arm(): void {
    const at = this.#first()?.at;
    if (at === this.#timer?.at) return;
    this.#timer?.cancel();
    this.#timer =
      at === undefined
        ? undefined
        : { at, cancel: this.#clock.after(at - this.#clock.monotonic(), () => this.#fire()) };
  }

  #fire(): void {
    this.#timer = undefined;
    const now = this.#clock.monotonic();
    for (let slot = this.#first(); slot && slot.at <= now; slot = this.#first()) {
      this.#slots.delete(slot.value);
      this.#onDue(slot.value);
    }
    this.#arm();
  }
}
