import { inspect } from 'node:util';
import type { Clock } from '../core/clock.ts';
import { type Logger, silentLogger } from '../core/logger.ts';
import { checkOneOf } from '../core/options.ts';
import { unicodeEscape } from '../core/text.ts';

const LEVELS = ['debug', 'info', 'warn', 'error', 'silent'];
const MAX_CAUSES = 5;

/** What a manager logs to when its client has no logger. `KINFORM_LOG_LEVEL` sets the least level that it writes. */
export function stderrLogger(clock: Clock): Logger {
  const least = process.env.KINFORM_LOG_LEVEL?.trim().toLowerCase() || 'info';
  checkOneOf('KINFORM_LOG_LEVEL', least, LEVELS);
  const at = (level: keyof Logger): Logger['info'] =>
    LEVELS.indexOf(level) < LEVELS.indexOf(least)
      ? silentLogger[level]
      : (fields, message) => void process.stderr.write(formatEntry(clock.now(), level, fields, message));
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}

/** One line, and for an error its stack and causes, indented. Text from users cannot forge a line or steer a terminal. */
export function formatEntry(wallMs: number, level: keyof Logger, fields: object, message: string): string {
  const { controller, key, err, ...rest } = fields as Record<string, unknown>;
  const where = [controller, key].filter(Boolean).join(' ');
  const summary = [message, where, err instanceof Error ? String(err) : err && valueText(err)]
    .filter(Boolean)
    .join(': ');
  const pairs = Object.entries(rest).flatMap(([name, value]) =>
    value === undefined ? [] : `${name}=${valueText(value)}`,
  );
  const head = [new Date(wallMs).toISOString(), level.toUpperCase(), summary, ...pairs].join(' ');
  const lines = [head, ...(level === 'error' && err instanceof Error ? traceOf(err) : [])];
  return `${lines.map(printable).join('\n')}\n`;
}

/** An error's other properties are left out, since a library may keep a request's credentials there. */
function traceOf(error: Error, depth = 0): string[] {
  const frames = error.stack?.split('\n').filter((line) => /^\s+at /.test(line)) ?? [];
  const { cause } = error;
  if (!(cause instanceof Error) || depth === MAX_CAUSES) return frames;
  return [...frames, `  caused by ${cause}`, ...traceOf(cause, depth + 1)];
}

function valueText(value: unknown): string {
  if (value instanceof Error) return JSON.stringify(String(value));
  if (typeof value === 'string') return /^[^\s"=]+$/.test(value) ? value : JSON.stringify(value);
  return inspect(value, { breakLength: Infinity, compact: true, depth: 4 });
}

function printable(line: string): string {
  return line.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (character) =>
    character === '\n' ? '\\n' : unicodeEscape(character),
  );
}
