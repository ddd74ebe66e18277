export type Priority = 'high' | 'normal' | 'low';

/** Most urgent first. */
export const PRIORITIES: readonly Priority[] = ['high', 'normal', 'low'];

/** A lane that has been passed over this many times in a row goes next. */
const PATIENCE = 4;

class Lane<V> {
  readonly values = new Set<V>();
  /** A Set's iterator is live. A new one for each shift would walk all the holes that earlier shifts left. */
  readonly #cursor = this.values.values();
  passed = 0;

  /** The lane must not be empty: a cursor that has once reached the end stays there. */
  shift(): V {
    const value = this.#cursor.next().value as V;
    this.values.delete(value);
    this.passed = 0;
    return value;
  }
}

/** One first-in, first-out line for each priority. A line that is not empty gets at least one turn in six. */
export class Lanes<V> {
  readonly #lanes = { high: new Lane<V>(), normal: new Lane<V>(), low: new Lane<V>() };
  readonly #ordered = PRIORITIES.map((priority) => this.#lanes[priority]);

  get size(): number {
    return this.sizeOf('high') + this.sizeOf('normal') + this.sizeOf('low');
  }

  sizeOf(priority: Priority): number {
    return this.#lanes[priority].values.size;
  }

  /** A value that is already in the line keeps its place. */
  add(value: V, priority: Priority): void {
    this.#lanes[priority].values.add(value);
  }

  delete(value: V, priority: Priority): void {
    this.#lanes[priority].values.delete(value);
  }

  shift(): V | undefined {
    const waiting = this.#ordered.filter((lane) => lane.values.size > 0);
    const next = waiting.find((lane) => lane.passed >= PATIENCE) ?? waiting[0];
    for (const lane of waiting) lane.passed++;
    return next?.shift();
  }
}

export function moreUrgent(a: Priority, b: Priority): Priority {
  return PRIORITIES.indexOf(a) <= PRIORITIES.indexOf(b) ? a : b;
}
