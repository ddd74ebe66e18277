// A controller's `concurrency`: how many runs may be at work at once. A run that waits for a slow cluster is not at work.

export class WorkerSlots {
  #free: number;
  /** Oldest first. */
  readonly #waiting: (() => void)[] = [];

  constructor(count: number) {
    this.#free = count;
  }

  /** Undefined if a slot was free. Either way, the caller must `release` it. */
  acquire(): Promise<void> | undefined {
    if (this.#free === 0) return new Promise((resolve) => this.#waiting.push(resolve));
    this.#free--;
    return undefined;
  }

  release(): void {
    const next = this.#waiting.shift();
    if (next) next();
    else this.#free++;
  }
}

/** One run's use of a slot that has been acquired. */
export class WorkerSlot {
  hasEnded = false;
  readonly #slots: WorkerSlots;
  readonly #onVacated: () => void;
  #isHeld = true;
  /** How many of the run's calls have stepped aside and not come back. */
  #aside = 0;
  /** The run's calls share one wait for a slot. A second would wait for the slot that the first had got for the run. */
  #returning: Promise<void> | undefined;

  /** `onVacated` is called whenever the run gives the slot up. */
  constructor(slots: WorkerSlots, onVacated: () => void) {
    this.#slots = slots;
    this.#onVacated = onVacated;
  }

  /** Lets another run have the slot. Each call is followed by one of `comeBack`. */
  stepAside(): void {
    this.#aside++;
    this.#vacate();
  }

  /** Waits for a slot, unless the run still waits for another slow call. */
  async comeBack(): Promise<void> {
    if (--this.#aside > 0 || this.hasEnded) return;
    this.#returning ??= this.#return();
    await this.#returning;
  }

  async #return(): Promise<void> {
    await this.#slots.acquire();
    this.#returning = undefined;
    if (this.#aside > 0 || this.hasEnded) this.#slots.release();
    else this.#isHeld = true;
  }

  end(): void {
    this.hasEnded = true;
    this.#vacate();
  }

  #vacate(): void {
    if (!this.#isHeld) return;
    this.#isHeld = false;
    this.#slots.release();
    this.#onVacated();
  }
}
