import type { Clock } from '../../core/clock.ts';
import { ConfigError, StoppedError, toError } from '../../core/errors.ts';
import type { Logger } from '../../core/logger.ts';
import type { Credential, Credentials } from './config.ts';

/** What loading depends on besides its options. */
export interface Surroundings {
  readonly clock: Clock;
  readonly logger: Logger;
  readonly env: NodeJS.ProcessEnv;
}

export interface Issued {
  readonly credential: Credential;
  /** Whether it can still be used without asking its source again. */
  fresh(): boolean;
}

/** `rejected` is the last credential, if the server has answered it with 401. */
export type CredentialSource = (signal: AbortSignal, rejected?: Credential) => Promise<Issued>;

/** Asks its source only when the last answer is stale or was rejected, and once for all who wait. */
export class RefreshingCredentials implements Credentials {
  readonly #source: CredentialSource;
  readonly #closed = new AbortController();
  #current: Credential | undefined;
  #fresh: (() => boolean) | undefined;
  #refreshing: Promise<Credential> | undefined;

  constructor(source: CredentialSource) {
    this.#source = source;
  }

  async get(): Promise<Credential> {
    if (this.#current && this.#fresh?.()) return this.#current;
    this.#closed.signal.throwIfAborted();
    this.#refreshing ??= this.#refresh().finally(() => {
      this.#refreshing = undefined;
    });
    return this.#refreshing;
  }

  invalidate(rejected: Credential): void {
    if (rejected === this.#current) this.#fresh = undefined;
  }

  close(): void {
    this.#closed.abort(new StoppedError('the client is closed'));
  }

  async #refresh(): Promise<Credential> {
    const { credential, fresh } = await this.#source(this.#closed.signal, this.#fresh ? undefined : this.#current);
    this.#fresh = fresh;
    if (!this.#current || !same(this.#current, credential)) this.#current = credential;
    return this.#current;
  }
}

function same(a: Credential, b: Credential): boolean {
  return a.authorization === b.authorization && a.cert === b.cert && a.key === b.key;
}

/** The kubelet replaces a pod's token at least two minutes before it expires. */
const REREAD_MS = 60_000;

/**
 * A source over files that may be rotated. A rotation can be seen half done, so after one
 * good read (or with `initial` to go on) a failure keeps the last credential.
 */
export function rereading(
  read: () => Promise<Credential>,
  { clock, logger }: Surroundings,
  initial?: Credential,
): CredentialSource {
  let last = initial;
  return async () => {
    try {
      last = await read();
    } catch (error) {
      if (!last) throw error;
      logger.warn({ error: toError(error).message }, 'cannot read the credentials again; keeping the last ones');
    }
    const until = clock.monotonic() + REREAD_MS;
    return { credential: last, fresh: () => clock.monotonic() < until };
  };
}

export function bearer(token: string, subject: string): Credential {
  const trimmed = token.trim();
  if (!trimmed) throw new ConfigError(`${subject} is empty`);
  if (/[^ -~]/.test(trimmed)) {
    throw new ConfigError(`${subject} has a line break or another character that a header cannot carry`);
  }
  return { authorization: `Bearer ${trimmed}` };
}
