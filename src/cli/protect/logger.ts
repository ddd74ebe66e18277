import { terminalSafe } from '../../core/text.ts';
import { destination, type Logger, pino, stdTimeFunctions } from '../../vendor/pino.ts';

/** JSON lines. JSON leaves some control characters as they are, so they are escaped here: a log is read on a terminal. */
export function jsonLogger(level: string, fd: number = process.stderr.fd): Logger {
  return pino(
    {
      level,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      hooks: { streamWrite: (line) => `${terminalSafe(line.trimEnd())}\n` },
    },
    destination({ fd, sync: true }),
  );
}
