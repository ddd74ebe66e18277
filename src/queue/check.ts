import { UsageError } from '../core/errors.ts';

export function checkMs(name: string, ms: number): number {
  if (Number.isFinite(ms) && ms >= 0) return ms;
  throw new UsageError(`${name} must be a finite number of milliseconds, 0 or more, not ${String(ms)}`);
}

export function checkCount(name: string, count: number): number {
  if (Number.isInteger(count) && count >= 1) return count;
  throw new UsageError(`${name} must be a whole number, 1 or more, not ${String(count)}`);
}
