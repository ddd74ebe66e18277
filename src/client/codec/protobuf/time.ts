// Times are formatted by hand into one buffer: a pod has a dozen, and most turn out to equal a string already held.
import { UnknownFieldError } from '../codec.ts';
import { textOf } from './text.ts';

const DAY = 86_400;
const FIRST_SECOND = Date.parse('0000-01-01T00:00:00Z') / 1000;
const LAST_SECOND = Date.parse('9999-12-31T23:59:59Z') / 1000;

const scratch = Buffer.from('0000-00-00T00:00:00.000000Z');
let scratchDay = Number.NaN;

/** RFC 3339 in UTC as Go writes it: whole seconds, or six fractional digits if `micros` is given. */
export function timeOf(seconds: number, micros: number | undefined, like: unknown): string {
  if (seconds < FIRST_SECOND || seconds > LAST_SECOND) throw new UnknownFieldError('a year has over four digits');
  const day = Math.floor(seconds / DAY);
  if (day !== scratchDay) writeDate(day);
  const second = (seconds - day * DAY) | 0;
  writeDigits(11, 2, (second / 3600) | 0);
  writeDigits(14, 2, ((second / 60) | 0) % 60);
  writeDigits(17, 2, second % 60);
  scratch[19] = micros === undefined ? 0x5a : 0x2e;
  if (micros === undefined) return textOf(scratch, 0, 20, like);
  writeDigits(20, 6, micros);
  return textOf(scratch, 0, scratch.length, like);
}

function writeDate(day: number): void {
  const date = new Date(day * DAY * 1000);
  writeDigits(0, 4, date.getUTCFullYear());
  writeDigits(5, 2, date.getUTCMonth() + 1);
  writeDigits(8, 2, date.getUTCDate());
  scratchDay = day;
}

function writeDigits(at: number, count: number, value: number): void {
  for (let index = count - 1, rest = value; index >= 0; index--, rest = (rest / 10) | 0) {
    scratch[at + index] = 0x30 + (rest % 10);
  }
}
