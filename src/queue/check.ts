import { UsageError } from '../core/errors.ts';

/** Refuses an option that is not in `known`, since a misspelt one would be ignored without a word. */
export function checkKnown(what: string, options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new UsageError(`${what} has no option ${JSON.stringify(unknown)}; it has ${known.join(', ')}`);
  }
}

export function checkMs(name: string, ms: number): number {
  if (Number.isFinite(ms) && ms >= 0) return ms;
  throw new UsageError(`${name} must be a finite number of milliseconds, 0 or more, not ${String(ms)}`);
}

export function checkCount(name: string, count: number): number {
  if (Number.isInteger(count) && count >= 1) return count;
  throw new UsageError(`${name} must be a whole number, 1 or more, not ${String(count)}`);
}
