import { UsageError } from './errors.ts';

/** Returns `ms`, or refuses it by the option's name. */
export function checkDuration(name: string, ms: number, min = 0, max = Infinity): number {
  if (typeof ms === 'number' && ms >= min && ms <= max) return ms;
  const range = max === Infinity ? `${min} or more` : `from ${min} to ${max}`;
  throw new UsageError(`${name} must be a number of milliseconds, ${range}, not ${String(ms)}`);
}
