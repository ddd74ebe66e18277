// Keeps a slow or hung cluster from using up a controller's workers.
import type { Blocker } from '../../cache/author.ts';
import type { Clock } from '../../core/clock.ts';
import type { Run } from '../context/run.ts';

/** A run that has waited this long for another cluster gives its worker to the next key. */
export const SLOW_CALL_MS = 250;
/** With this many runs waiting for one slow cluster, further keys are held, and start again when there is room. */
export const MAX_WAITING_RUNS = 32;

type Caller = Pick<Run, 'worker' | 'putOff'>;

/** The calls of one controller to one other cluster. */
export class Bulkhead {
  readonly #clock: Clock;
  readonly #cluster: string;
  /** The runs that have given up their worker for this cluster, each with its number of such calls. */
  readonly #waiting = new Map<Caller, number>();
  /** Each resumes one held key, oldest first. */
  readonly #held: (() => void)[] = [];
  /** How many calls have been open for longer than `SLOW_CALL_MS`. */
  #overdue = 0;
  #cancelResume: (() => void) | undefined;

  constructor(clock: Clock, cluster: string) {
    this.#clock = clock;
    this.#cluster = cluster;
  }

  /** Settles as `work` does, and only once the run has a worker again. */
  async call<T>(run: Caller, work: () => Promise<T>): Promise<T> {
    let [isAside, isOverdue] = [false, false];
    const stepAside = (): void => {
      if (isAside) return;
      isAside = true;
      this.#count(run, 1);
      run.worker.stepAside();
    };
    // Each key would otherwise hold a worker for `SLOW_CALL_MS` to learn what is already known.
    if (this.#overdue > 0 && !run.worker.hasEnded) {
      if (this.#waiting.size >= MAX_WAITING_RUNS && !this.#waiting.has(run)) run.putOff([this.#room()]);
      stepAside();
    }
    const cancel = this.#clock.after(SLOW_CALL_MS, () => {
      isOverdue = true;
      this.#overdue++;
      stepAside();
    });
    try {
      return await work();
    } finally {
      cancel();
      if (isOverdue) this.#overdue--;
      if (isAside) {
        await run.worker.comeBack();
        this.#count(run, -1);
      }
    }
  }

  /** Resumes every held key. */
  stop(): void {
    this.#cancelResume?.();
    for (const resume of this.#held.splice(0)) resume();
  }

  #count(run: Caller, change: number): void {
    const calls = (this.#waiting.get(run) ?? 0) + change;
    if (calls > 0) this.#waiting.set(run, calls);
    else this.#waiting.delete(run);
  }

  #room(): Blocker {
    const confirmed = new Promise<void>((resolve) => this.#held.push(resolve));
    this.#resumeSoon();
    const cluster = JSON.stringify(this.#cluster);
    return {
      confirmed,
      describe: () => `${MAX_WAITING_RUNS} runs already wait for an answer from the cluster ${cluster}`,
    };
  }

  /** Resuming all keys whenever there is room for one would make each of them start, and be put off, many times. */
  #resumeSoon(): void {
    this.#cancelResume ??= this.#clock.after(SLOW_CALL_MS, () => {
      this.#cancelResume = undefined;
      const room = this.#overdue === 0 ? 8 * MAX_WAITING_RUNS : Math.max(0, MAX_WAITING_RUNS - this.#waiting.size);
      for (const resume of this.#held.splice(0, room)) resume();
      if (this.#held.length > 0) this.#resumeSoon();
    });
  }
}
