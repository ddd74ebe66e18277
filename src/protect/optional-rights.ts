import { ForbiddenError, type Logger } from '../index.ts';

/**
 * Reports the want of rights that a component can work without, as it must under Roles that were written for an
 * earlier release. It warns once, however many are missing and however often.
 */
export class OptionalRights {
  readonly #logger: Logger;
  readonly #wanted: string;
  readonly #reported = new Set<string>();

  /** `wanted` lists all of the component's optional rights, so that one warning is enough to mend a Role. */
  constructor(logger: Logger, wanted: string) {
    this.#logger = logger;
    this.#wanted = wanted;
  }

  /** If `err` is a refusal, logs what is lost by it and returns true. */
  lacks(err: unknown, effect: string): boolean {
    if (!(err instanceof ForbiddenError)) return false;
    // A namespace that is being deleted refuses new objects to everyone.
    const ending = err.status.details?.causes?.some(({ reason }) => reason === 'NamespaceTerminating');
    if (ending || this.#reported.has(effect)) return true;
    const level = this.#reported.size === 0 ? 'warn' : 'info';
    this.#reported.add(effect);
    this.#logger[level](
      { err },
      `${effect}, for want of a right; all else works. The optional rights are: ${this.#wanted}`,
    );
    return true;
  }

  /** An `onError` for an event recorder. */
  readonly onEventError = (err: Error): void => {
    if (!this.lacks(err, 'no Events are recorded')) this.#logger.warn({ err }, 'cannot record an Event');
  };
}

/** A watch warns of each attempt that is refused. Where the missing right has a warning of its own, those go to `debug`. */
export function withoutWarningsOf(logger: Logger, isReported: (err: unknown) => boolean): Logger {
  return {
    debug: (fields, message) => logger.debug(fields, message),
    info: (fields, message) => logger.info(fields, message),
    warn: (fields, message) => logger['err' in fields && isReported(fields.err) ? 'debug' : 'warn'](fields, message),
    error: (fields, message) => logger.error(fields, message),
  };
}
