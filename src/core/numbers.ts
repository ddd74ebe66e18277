// The checks of numbers that users give. Each returns its number, or refuses it by the option's name.
import { UsageError } from './errors.ts';

/** `Infinity` stands for never. */
export function checkDuration(name: string, ms: number, min = 0, max = Infinity): number {
  return check(name, ms, 'a number of milliseconds', (value) => typeof value === 'number', min, max);
}

export function checkFiniteDuration(name: string, ms: number): number {
  return check(name, ms, 'a finite number of milliseconds', Number.isFinite, 0, Infinity);
}

export function checkCount(name: string, count: number, min = 1, max = Infinity): number {
  return check(name, count, 'a whole number', Number.isSafeInteger, min, max);
}

/** Checks those of several options that are given. */
export function checkNumbers(min: number, options: Readonly<Record<string, number | undefined>>): void {
  for (const [name, value] of Object.entries(options)) {
    if (value !== undefined) check(name, value, 'a finite number', Number.isFinite, min, Infinity);
  }
}

function check(
  name: string,
  value: number,
  kind: string,
  isKind: (value: number) => boolean,
  min: number,
  max: number,
): number {
  if (isKind(value) && value >= min && value <= max) return value;
  const range = max === Infinity ? `${min} or more` : `from ${min} to ${max}`;
  const given = typeof value === 'string' ? JSON.stringify(value) : String(value);
  throw new UsageError(`${name} must be ${kind}, ${range}, not ${given}`);
}
