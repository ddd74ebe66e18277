import { abortable, extendGuard, onAbort, Scope } from '../core/abort.ts';
import type { Clock } from '../core/clock.ts';
import { StoppedError, TimeoutError } from '../core/errors.ts';
import type { Leadership } from '../election/term.ts';

/** Work that runs beside the controllers. It should return soon after its signal aborts. A throw stops the manager. */
export type Task = (leadership: Leadership) => unknown;

export interface GroupSetup {
  readonly clock: Clock;
  /** Aborts when the manager begins to shut down. */
  readonly stopping: AbortSignal;
  readonly graceMs: number;
  /** Stops the manager with an error. */
  readonly fail: (error: unknown) => void;
}

/**
 * Tasks that start and stop together. To stop them, their signal is aborted, and after a grace period their writes are
 * refused. Losing the leadership does both at once.
 */
export class RunnableGroup {
  /** For writes: it holds through the grace. */
  readonly writeRight: Leadership;
  readonly #windDown: Scope;
  readonly #cutOff: Scope;
  readonly #overdue = new Scope();
  readonly #fail: (error: unknown) => void;

  constructor({ clock, stopping, graceMs, fail }: GroupSetup, leadership?: Leadership) {
    this.#fail = fail;
    this.#windDown = new Scope(stopping, leadership?.signal);
    this.#cutOff = new Scope(leadership?.signal, this.#overdue.signal);
    const { signal } = this.#cutOff;
    const checkSignal = (): void => signal.throwIfAborted();
    this.writeRight = { signal, guard: leadership ? extendGuard(leadership.guard, checkSignal) : checkSignal };
    onAbort(this.#windDown.signal, () => {
      this.#overdue.deadline(
        clock,
        graceMs,
        () => new TimeoutError(`work was still running ${graceMs} ms after it was told to stop`),
      );
    });
  }

  /** Runs `tasks` until they have wound down. If one throws or outlasts the grace, the manager fails. */
  async run(tasks: readonly Task[]): Promise<void> {
    const { signal } = this.#windDown;
    const told = new Promise<void>((resolve) => onAbort(signal, resolve));
    const running = tasks.map(async (task) => {
      try {
        await task({ signal, guard: this.writeRight.guard });
      } catch (error) {
        const isAbort =
          error === signal.reason || error === this.writeRight.signal.reason || (error as Error)?.name === 'AbortError';
        if (!(signal.aborted && isAbort)) this.#fail(error);
      }
    });
    await abortable(Promise.all([told, ...running]), this.#overdue.signal).catch(this.#fail);
    this.#cutOff.abort(new StoppedError('the manager has stopped'));
    for (const scope of [this.#windDown, this.#cutOff, this.#overdue]) scope.dispose();
  }
}

/** Starts tasks that need no leadership. The result tells them to stop, and resolves once they have. */
export function startGroup(setup: Omit<GroupSetup, 'stopping'>, tasks: readonly Task[]): () => Promise<void> {
  const stop = new AbortController();
  const running = new RunnableGroup({ ...setup, stopping: stop.signal }).run(tasks);
  return () => {
    stop.abort(new StoppedError('the manager is shutting down'));
    return running;
  };
}
