import type { ErrorSource } from '../controller/options.ts';
import { type Logger, silentLogger } from '../core/logger.ts';
import type { ManagerOptions } from './options.ts';

export type Report = (error: Error, source: ErrorSource) => void;

/** A failure is never lost: without a hook or a logger it becomes a process warning. */
export function reporter(logger: Logger, onError: ManagerOptions['onError']): Report {
  const log: Report = (err, source) => {
    const where = [source.controller, source.key].filter(Boolean).join(' ');
    if (logger === silentLogger) process.emitWarning(where ? `${where}: ${err}` : String(err));
    else logger.error({ ...source, err }, source.key ? 'a reconcile failed' : 'background work failed');
  };
  if (!onError) return log;
  return (error, source) => void (async () => onError(error, source))().catch((thrown) => log(thrown, source));
}
