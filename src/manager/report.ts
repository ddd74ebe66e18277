import type { ErrorSource } from '../controller/options.ts';
import type { Logger } from '../core/logger.ts';
import type { ManagerOptions } from './options.ts';

export type Report = (error: Error, source: ErrorSource) => void;

/** A failure goes to the hook if there is one, and to the log if there is none or the hook fails. */
export function reporter(logger: Logger, onError: ManagerOptions['onError']): Report {
  const log: Report = (err, source) =>
    logger.error(
      { ...source, err },
      `${source.key ? 'a reconcile' : source.webhook ? 'a webhook' : 'background work'} failed`,
    );
  if (!onError) return log;
  return (error, source) => void (async () => onError(error, source))().catch((thrown) => log(thrown, source));
}
