import type { Held } from './codec.ts';
import type { Fields } from './wire.ts';

/** Past this many the map starts over, which costs each workload one more copy of its template at most. */
const MAX_FAMILIES = 16_384;

/** Finds earlier objects that a new one is likely to resemble. It keeps none of them alive. */
export class Relatives {
  readonly #held: Held | undefined;
  /** The latest object of each `generateName`, which the replicas of one workload have in common. */
  readonly #families = new Map<string, WeakRef<Fields>>();
  #latest: WeakRef<Fields> | undefined;

  constructor(held?: Held) {
    this.#held = held;
  }

  /** The version that the cache holds. */
  previous(namespace: string, name: string): Fields | undefined {
    return this.#held?.(namespace, name) as Fields | undefined;
  }

  /** Another replica, or failing that any object: unrelated ones still have their defaults in common. */
  sibling(generateName: string): Fields | undefined {
    return this.#families.get(generateName)?.deref() ?? this.#latest?.deref();
  }

  remember(generateName: string, object: Fields): void {
    this.#latest = new WeakRef(object);
    if (generateName === '') return;
    this.#families.set(generateName, this.#latest);
    if (this.#families.size > MAX_FAMILIES) this.#families.clear();
  }
}
