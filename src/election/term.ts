import type { Clock } from '../core/clock.ts';
import { KinformError } from '../core/errors.ts';

/** This process does not lead, or no longer does. */
export class LeadershipLostError extends KinformError {}

/** One unbroken stretch of leading. Once it has ended it never resumes. */
export interface Leadership {
  /** Aborts with a LeadershipLostError when the leadership ends. */
  readonly signal: AbortSignal;
  /**
   * Throws a LeadershipLostError unless this process still leads. Pass it as a request's `guard`.
   * It reads the clock, so it is right even in a process that was frozen and whose timers have yet to fire.
   */
  readonly guard: () => void;
}

export class Term implements Leadership {
  readonly #controller = new AbortController();
  readonly #clock: Clock;
  readonly #lease: string;
  readonly #role: string;
  #until = Infinity;
  #cancel = (): void => {};
  readonly signal: AbortSignal = this.#controller.signal;

  constructor(clock: Clock, lease: string, until: number, role = 'the leader') {
    this.#clock = clock;
    this.#lease = lease;
    this.#role = role;
    this.extend(until);
  }

  get held(): boolean {
    if (this.#clock.monotonic() >= this.#until) this.#lapse();
    return !this.signal.aborted;
  }

  readonly guard = (): void => {
    if (!this.held) throw this.signal.reason;
  };

  /** A renewal that is answered after the deadline comes too late. */
  extend(until: number): void {
    if (!this.held) return;
    this.#until = until;
    this.#cancel();
    this.#cancel = this.#clock.after(until - this.#clock.monotonic(), () => this.#lapse());
  }

  end(why: string): void {
    if (this.signal.aborted) return;
    this.#cancel();
    this.#controller.abort(new LeadershipLostError(`no longer ${this.#role} of Lease ${this.#lease}: ${why}`));
  }

  #lapse(): void {
    this.end('it was not renewed in time');
  }
}
