// The server of every webhook, the manager's and the protector's: routes, limits, deadlines and shutdown.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { finished } from 'node:stream/promises';
import { Scope } from '../core/abort.ts';
import { systemClock } from '../core/clock.ts';
import { ConfigError, KinformError, TimeoutError, toError } from '../core/errors.ts';
import type { Logger } from '../core/logger.ts';
import { type BodyLimits, readBody } from '../server/body.ts';
import type { CertificateSource } from '../server/certificates.ts';
import { HttpError } from '../server/http-error.ts';
import { HttpServer, type ServerSetup } from '../server/http-server.ts';
import type { ListenOptions, SecureListenOptions } from '../server/options.ts';
import { TIMEOUT_SECONDS } from './hook.ts';

/** Answers the reviews that are posted to one path. */
export interface ReviewRoute {
  /** Names the route to the observer. */
  readonly name: string;
  readonly limits: BodyLimits;
  /** Resolves with the response as JSON. `signal` aborts shortly before the caller gives up. */
  answer(body: string, signal: AbortSignal): Promise<string>;
}

/** Hears a request begin, and returns the function that hears its end. `route` is undefined for an unknown path. */
export type ReviewObserver = (route: string | undefined) => (refusal: HttpError | undefined) => void;

export interface ReviewServerSetup extends ServerSetup {
  readonly logger: Logger;
  /** Throws an HttpError for a path that is not served. */
  readonly routeOf: (path: string) => ReviewRoute;
  /** Says what took too long, as in "it gave no answer". */
  readonly lateness: string;
  readonly observe: ReviewObserver;
}

/** We answer within this share of the caller's timeout, so that the caller gets our reason and does not time out. */
const DEADLINE_SHARE = 0.8;

/** Serves reviews on one port. */
export class ReviewServer {
  readonly #setup: ReviewServerSetup;
  readonly #server: HttpServer;

  constructor(setup: ReviewServerSetup) {
    this.#setup = setup;
    this.#server = new HttpServer((request, response) => this.#answer(request, response), setup);
  }

  /** Undefined unless it is listening. */
  get port(): number | undefined {
    return this.#server.port;
  }

  listen(options: ListenOptions): Promise<number> {
    return this.#server.listen(options).catch(listenFailure(options));
  }

  listenSecurely(options: SecureListenOptions | (ListenOptions & CertificateSource)): Promise<number> {
    return this.#server.listenSecurely(options).catch(listenFailure(options));
  }

  /** See `HttpServer.stopKeepingAlive`. */
  stopKeepingAlive(): void {
    this.#server.stopKeepingAlive();
  }

  /** Answers the reviews under way, then closes every connection. Each review has a deadline, so this needs none. */
  close(): Promise<void> {
    return this.#server.close(Infinity);
  }

  /** Never rejects. */
  async #answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { logger, routeOf, lateness, observe } = this.#setup;
    const [path = '', query] = (request.url ?? '').split('?', 2);
    const deadlineMs = deadlineOf(query);
    const due = new Scope();
    due.deadline(systemClock, deadlineMs, () => new TimeoutError(`${lateness} within ${deadlineMs} ms`));
    let ended: ReturnType<ReviewObserver> | undefined;
    let refusal: HttpError | undefined;
    try {
      const route = routeOf(path);
      ended = observe(route.name);
      if (request.method !== 'POST') throw new HttpError(405, 'WrongMethod', 'a review is a POST');
      const answer = await route.answer(await readBody(request, 'review', route.limits), due.signal);
      response.writeHead(200, { 'content-type': 'application/json' }).end(answer);
    } catch (err) {
      if (!(err instanceof HttpError)) logger.error({ err }, 'cannot answer a review');
      refusal = err instanceof HttpError ? err : new HttpError(500, 'Internal', 'see the log');
      response.writeHead(refusal.code, { 'content-type': 'text/plain', allow: 'POST', connection: 'close' });
      response.end(`${refusal.message}\n`);
    }
    (ended ?? observe(undefined))(refusal);
    // An answer that was made at its deadline still needs a moment to leave.
    await finished(response, { signal: due.signal.aborted ? AbortSignal.timeout(1000) : due.signal }).catch(() => {});
    due.dispose();
  }
}

/** The API server puts its timeout in the query. */
function deadlineOf(query: string | undefined): number {
  const asked = /^([1-9]\d*)s$/.exec(new URLSearchParams(query).get('timeout') ?? '')?.[1];
  return Math.min(Number(asked ?? TIMEOUT_SECONDS.usual), TIMEOUT_SECONDS.most) * 1000 * DEADLINE_SHARE;
}

function listenFailure({ port }: ListenOptions): (cause: unknown) => never {
  return (cause) => {
    if (cause instanceof ConfigError) throw cause;
    throw new KinformError(`the webhook cannot listen on port ${port}: ${toError(cause).message}`, { cause });
  };
}
