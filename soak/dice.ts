import { createHash } from 'node:crypto';

/** Random choices that follow from a seed. */
export class Dice {
  readonly #seed: string;
  #throws = 0;

  constructor(seed: string) {
    this.#seed = seed;
  }

  /** From 0 to `count`, which is left out. */
  below(count: number): number {
    return (
      createHash('sha256')
        .update(`${this.#seed} ${this.#throws++}`)
        .digest()
        .readUInt32BE() % count
    );
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)] as T;
  }
}
