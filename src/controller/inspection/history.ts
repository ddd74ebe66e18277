// The last runs of the keys that ran last, and the last failure of every key that fails.
import { ApiError, describe } from '../../client/errors.ts';
import { truncate } from '../../core/text.ts';
import { addLine } from '../context/write-log.ts';
import type { InspectedError, InspectedRun } from './types.ts';

/** Two generations are kept, so the history covers between this many keys and twice as many. */
export const GENERATION_KEYS = 500;
export const RUNS_PER_KEY = 5;
export const MAX_WRITES = 20;
export const MAX_MESSAGE_LENGTH = 500;
/** How far down a chain of causes a refused request is looked for. A chain may be a cycle. */
const MAX_CAUSES = 4;

/** A run as it is kept. It refers to no object and no Error. */
export interface RunRecord extends Omit<InspectedRun, 'startedAt'> {
  /** Milliseconds since the epoch. */
  readonly startedAt: number;
}

export class History {
  /** Each list has the newest run first. */
  #young = new Map<string, RunRecord[]>();
  #old = new Map<string, RunRecord[]>();
  readonly #failing = new Map<string, RunRecord>();

  /** The keys whose last run failed, not counting runs that were held. */
  get failing(): ReadonlyMap<string, RunRecord> {
    return this.#failing;
  }

  /** A terminal failure has no retry, so without an object no later run would release it. It is then not held. */
  add(key: string, run: RunRecord, hasObject: boolean): void {
    const earlier = this.#young.get(key) ?? this.#old.get(key) ?? [];
    if (this.#young.size === GENERATION_KEYS && !this.#young.has(key)) {
      this.#old = this.#young;
      this.#young = new Map();
    }
    this.#young.set(key, [run].concat(earlier.slice(0, RUNS_PER_KEY - 1)));
    if (run.outcome === 'error' || (run.outcome === 'terminal' && hasObject)) this.#failing.set(key, run);
    else if (run.outcome !== 'held') this.#failing.delete(key);
  }

  /** The key is another replica's now, so it is no longer kept as failing. */
  release(key: string): void {
    this.#failing.delete(key);
  }

  /** Newest first. */
  runsOf(key: string): readonly RunRecord[] {
    const runs = this.#young.get(key) ?? this.#old.get(key) ?? [];
    const failure = this.#failing.get(key);
    return failure && !runs.includes(failure) ? [...runs, failure] : runs;
  }
}

/** The error as plain data. User code may have put anything in its fields. */
export function inspectedError(error: Error): InspectedError {
  const name = typeof error.name === 'string' ? truncate(error.name, MAX_MESSAGE_LENGTH) : 'Error';
  // The copy lets go of a longer text that the message may be a slice of.
  const message = typeof error.message === 'string' ? structuredClone(truncate(error.message, MAX_MESSAGE_LENGTH)) : '';
  let cause: unknown = error;
  for (let depth = 0; depth <= MAX_CAUSES && cause instanceof Error; depth++, cause = cause.cause) {
    if (cause instanceof ApiError) return { name, message, request: describe(cause.action), code: cause.code };
  }
  return { name, message };
}

/** A copy of some of a run's write lines, and a last line that says if there were more. */
export function shortened(writes: readonly string[]): readonly string[] {
  if (writes.length <= MAX_WRITES) return writes.slice();
  const kept: string[] = [];
  for (const line of writes) addLine(kept, line, MAX_WRITES);
  return [...kept, 'and more'];
}
