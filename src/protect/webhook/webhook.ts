import type { IncomingMessage, ServerResponse } from 'node:http';
import { finished } from 'node:stream/promises';
import { Scope } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import { toError } from '../../core/errors.ts';
import { ConfigError, KinformError, StoppedError, TimeoutError, UsageError } from '../../index.ts';
import { readBody } from '../../server/body.ts';
import { HttpError } from '../../server/http-error.ts';
import { HttpServer } from '../../server/http-server.ts';
import type { CacheState } from '../cache-state.ts';
import { answerOf, isAllowed } from './answer.ts';
import { CoreView } from './core-view.ts';
import { DenialReporter } from './denial-reporter.ts';
import type { ListenOptions, WebhookOptions } from './options.ts';
import { ReservationBatcher } from './reservation-batcher.ts';
import { parseReview } from './review.ts';
import { Reviewer } from './reviewer.ts';
import { routeOf } from './route.ts';
import { type WebhookSettings, webhookSettings } from './settings.ts';

/** Reviews pod deletions and evictions, and admits one only after its protectors have stored a reservation. */
export class Webhook {
  readonly #settings: WebhookSettings;
  readonly #view: CoreView;
  readonly #denials: DenialReporter;
  readonly #reviewer: Reviewer;
  readonly #lifetime = new AbortController();
  readonly #servers: { http?: HttpServer; https?: HttpServer } = {};
  #listening: Promise<void> | undefined;
  #stopping: Promise<void> | undefined;

  constructor(options: WebhookOptions) {
    const settings = webhookSettings(options);
    const { signal } = this.#lifetime;
    this.#settings = settings;
    this.#view = new CoreView(settings);
    this.#denials = new DenialReporter(settings, this.#view.protectors, signal);
    this.#reviewer = new Reviewer(settings, this.#view, new ReservationBatcher(settings, this.#view, signal));
  }

  /**
   * Whether it listens and has had a full view of the protectors. It stays ready while that view is stale, since it
   * then still allows the deletion of pods that no protector matches.
   */
  get ready(): boolean {
    return !this.#stopping && this.#view.complete;
  }

  /** Whether each cache is current. */
  get caches(): readonly CacheState[] {
    return this.#view.caches;
  }

  /** The keys of the protectors that have an invalid selector. */
  get invalidProtectors(): readonly string[] {
    return [...this.#view.protectors.invalid];
  }

  /** For each cell, whether it is counted as empty. It has no entry without `silentAfterMs` and the right to read Leases. */
  get cellIsSilent(): ReadonlyMap<string, boolean> {
    return this.#view.silence;
  }

  /** The ports that it listens on. */
  get ports(): { readonly http: number | undefined; readonly https: number | undefined } {
    return { http: this.#servers.http?.port, https: this.#servers.https?.port };
  }

  /**
   * Listens, and resolves once the cache is synced. It waits without limit for a core cluster that is unreachable.
   * If `signal` aborts first, or a port, the certificate, the CRD or a permission is missing, it stops and rejects.
   */
  async start({ signal }: { readonly signal?: AbortSignal | undefined } = {}): Promise<void> {
    if (this.#stopping) throw new StoppedError('the webhook has stopped; make another');
    if (this.#listening) throw new UsageError('the webhook has already been started');
    try {
      this.#listening = this.#listen();
      await this.#listening;
      await this.#view.start(signal);
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  /** Answers the reviews under way, then closes every connection. */
  stop(): Promise<void> {
    this.#stopping ??= this.#stop();
    return this.#stopping;
  }

  async #stop(): Promise<void> {
    await this.#listening?.catch(() => {});
    // Each review has its own deadline, so this wait needs no other.
    await Promise.all(Object.values(this.#servers).map((server) => server.close(Infinity)));
    await this.#denials.flush();
    this.#lifetime.abort(new StoppedError('the webhook has stopped'));
    await this.#view.stop();
  }

  async #listen(): Promise<void> {
    const { http, https } = this.#settings;
    if (https) await this.#newServer('https').listenSecurely(https).catch(listenFailure(https));
    if (http) await this.#newServer('http').listen(http).catch(listenFailure(http));
  }

  #newServer(scheme: 'http' | 'https'): HttpServer {
    const server = new HttpServer((request, response) => this.#answer(request, response), this.#settings);
    this.#servers[scheme] = server;
    return server;
  }

  /** Never rejects. */
  async #answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { clock, logger, notify, pathPrefix } = this.#settings;
    const began = clock.monotonic();
    const { cell, deadlineMs } = routeOf(request.url ?? '', this.#settings);
    const due = new Scope();
    due.deadline(systemClock, deadlineMs, () => new TimeoutError(`a cluster did not answer within ${deadlineMs} ms`));
    try {
      if (!cell) {
        throw new HttpError(404, 'UnknownCell', `post reviews to ${pathPrefix}CELL, for a cell that is served`);
      }
      if (request.method !== 'POST') throw new HttpError(405, 'WrongMethod', 'a review is a POST');
      const review = parseReview(await readBody(request, 'review', this.#settings));
      const decision = await this.#reviewer.decide(cell, review, due.signal);
      const { status } = decision;
      response.writeHead(200, { 'content-type': 'application/json' });
      response.end(JSON.stringify(answerOf(review, decision)));
      this.#denials.report(cell, review, decision);
      notify('onReview', {
        cell,
        cause: review.cause,
        status,
        allowed: isAllowed(decision),
        durationMs: clock.monotonic() - began,
      });
    } catch (err) {
      if (!(err instanceof HttpError)) logger.error({ err }, 'cannot answer a review');
      const { code, reason, message } = err instanceof HttpError ? err : new HttpError(500, 'Internal', 'see the log');
      response.writeHead(code, { 'content-type': 'text/plain', allow: 'POST', connection: 'close' });
      response.end(`${message}\n`);
      notify('onHttpError', { cell: cell ?? '', code, reason });
    }
    await finished(response, { signal: due.signal }).catch(() => {});
    due.dispose();
  }
}

function listenFailure({ port }: ListenOptions): (cause: unknown) => never {
  return (cause) => {
    if (cause instanceof ConfigError) throw cause;
    throw new KinformError(`the webhook cannot listen on port ${port}: ${toError(cause).message}`, { cause });
  };
}
