// Keeps a slow or hung cluster from using up a controller's workers.
import { type Blocker, noWait, type OpenBlocker, openBlocker } from '../../cache/author.ts';
import { onAbort } from '../../core/abort.ts';
import type { Clock } from '../../core/clock.ts';
import type { Run } from '../context/run.ts';

/** A run that has waited this long for another cluster gives its worker to the next key. */
const SLOW_CALL_MS = 250;
/** With this many runs waiting for one slow cluster, further keys are held, and start again when there is room. */
const MAX_WAITING_RUNS = 32;

/** How many held keys are resumed in each `SLOW_CALL_MS` once the cluster is quick again. */
const RESUMED_AT_ONCE = 256;
/** A shutdown or a handover waits this much longer for a call that is overdue. All other keys may be waiting too. */
const DRAIN_WAIT_MS = 1000;

type Caller = Pick<Run, 'key' | 'worker' | 'draining' | 'putOff'>;

/** The calls of one controller to one other cluster. */
export class Bulkhead {
  readonly #clock: Clock;
  readonly #cluster: string;
  /** The runs that have given up their worker for this cluster, each with its number of such calls. */
  readonly #waiting = new Map<Caller, number>();
  /** The held keys, oldest first, each with what resumes it. */
  readonly #held = new Map<string, OpenBlocker>();
  /** How many calls have been open for longer than `SLOW_CALL_MS`. */
  #overdue = 0;
  #lastWasOverdue = false;
  #cancelResume: (() => void) | undefined;

  constructor(clock: Clock, cluster: string) {
    this.#clock = clock;
    this.#cluster = cluster;
  }

  get #isSlow(): boolean {
    return this.#overdue > 0 || this.#lastWasOverdue;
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
    if (this.#isSlow && !run.worker.hasEnded) {
      if (this.#waiting.size >= MAX_WAITING_RUNS && !this.#waiting.has(run)) run.putOff([this.#room(run.key)]);
      stepAside();
    }
    const cancels = [
      this.#clock.after(SLOW_CALL_MS, () => {
        isOverdue = true;
        this.#overdue++;
        stepAside();
        cancels.push(
          onAbort(run.draining, () => cancels.push(this.#clock.after(DRAIN_WAIT_MS, () => this.#cutShort(run)))),
        );
      }),
    ];
    try {
      return await work();
    } finally {
      for (const cancel of cancels) cancel();
      if (isOverdue) this.#overdue--;
      this.#lastWasOverdue = isOverdue;
      if (isAside) {
        await run.worker.comeBack();
        this.#count(run, -1);
      }
    }
  }

  /** Resumes every held key. */
  stop(): void {
    this.#cancelResume?.();
    this.#resume(Infinity);
  }

  /** Puts off the runs of these keys that are waiting for the cluster. */
  cutShort(includes: (key: string) => boolean): void {
    for (const run of [...this.#waiting.keys()]) if (includes(run.key) && !run.worker.hasEnded) this.#cutShort(run);
  }

  /** The key runs again, here or in its next holder, so this is no failure. */
  #cutShort(run: Caller): void {
    try {
      run.putOff([noWait(`the cluster ${JSON.stringify(this.#cluster)} does not answer`)]);
    } catch {
      // The run hears of it through its signal.
    }
  }

  #resume(count: number): void {
    let left = count;
    for (const [key, { end }] of this.#held) {
      if (left-- <= 0) return;
      this.#held.delete(key);
      end();
    }
  }

  #count(run: Caller, change: number): void {
    const calls = (this.#waiting.get(run) ?? 0) + change;
    if (calls > 0) this.#waiting.set(run, calls);
    else this.#waiting.delete(run);
  }

  /** A key that runs again while it is held keeps its place and its blocker. */
  #room(key: string): Blocker {
    const known = this.#held.get(key);
    if (known) return known;
    const cluster = JSON.stringify(this.#cluster);
    const blocker = openBlocker(
      () => `${MAX_WAITING_RUNS} runs already wait for an answer from the cluster ${cluster}`,
    );
    this.#held.set(key, blocker);
    this.#resumeSoon();
    return blocker;
  }

  /** Resuming all keys whenever there is room for one would make each of them start, and be put off, many times. */
  #resumeSoon(): void {
    this.#cancelResume ??= this.#clock.after(SLOW_CALL_MS, () => {
      this.#cancelResume = undefined;
      const room = this.#isSlow ? MAX_WAITING_RUNS - this.#waiting.size : RESUMED_AT_ONCE;
      this.#resume(room);
      if (this.#held.size > 0) this.#resumeSoon();
    });
  }
}
