import { createHash } from 'node:crypto';
import { Listeners } from '../core/listeners.ts';
import { type Logger, silentLogger } from '../core/logger.ts';
import { checkFunction } from '../core/options.ts';
import { terminalSafe } from '../core/text.ts';
import type { Action } from './errors.ts';

/** More than one response can carry. Past this many, the warning that has gone unseen for longest is forgotten. */
const REMEMBERED = 5000;

/** RFC 7234's code, agent, quoted text and optional quoted date, up to the comma before the next warning. */
const WARNING = /[\s,]*(\d{3}) [^\s"]+ "((?:[^"\\]|\\.)*)"(?: "[^"]*")?\s*(?:,|$)/gsy;

/** The texts in a Warning header, up to the first malformed one. Codes other than 299 come from HTTP caches. */
export function parseWarnings(header: string): string[] {
  // Node gives a header's bytes as Latin-1, and the server writes UTF-8.
  return [...Buffer.from(header, 'latin1').toString().matchAll(WARNING)]
    .filter(([, code]) => code === '299')
    .map(([, , text = '']) => text.replace(/\\(.)/gs, '$1'))
    .filter(Boolean);
}

/** Shows each of the server's warnings once: to `onWarning`, or else to a logger, or else on stderr. */
export class Warnings {
  /** Digests, so that memory does not depend on the length of the texts. The last was seen most recently. */
  readonly #shown = new Set<string>();
  readonly #listeners: Listeners<string> | undefined;
  #logger: Logger;

  constructor(onWarning: ((text: string) => unknown) | undefined, logger: Logger) {
    this.#logger = logger;
    if (onWarning === undefined) return;
    this.#listeners = new Listeners((err) => this.#logger.error({ err }, 'onWarning failed'));
    this.#listeners.add(checkFunction('onWarning', onWarning));
  }

  /** Gives a logger to a client that has none. */
  offerLogger(logger: Logger): void {
    if (this.#logger === silentLogger) this.#logger = logger;
  }

  show(header: string, action: Action): void {
    for (const text of parseWarnings(header).map(terminalSafe)) {
      if (!this.#isNew(text)) continue;
      if (this.#listeners) this.#listeners.emit(text);
      else if (this.#logger !== silentLogger) this.#logger.warn({ ...action }, `the server warns: ${text}`);
      else process.stderr.write(`Warning: ${text}\n`);
    }
  }

  #isNew(text: string): boolean {
    const shown = this.#shown;
    const digest = createHash('sha256').update(text).digest('base64');
    const known = shown.delete(digest);
    shown.add(digest);
    if (shown.size > REMEMBERED) shown.delete(shown.values().next().value as string);
    return !known;
  }
}
