import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { finished } from 'node:stream/promises';
import { Scope } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import { InformerFactory, keyOf, StoppedError, TimeoutError, UsageError } from '../../index.ts';
import { ProtectorCache } from '../protector-cache.ts';
import { answerOf, isAllowed } from './answer.ts';
import { followCertificates, loadCertificates } from './certificates.ts';
import { Ledger } from './ledger.ts';
import { Listener } from './listener.ts';
import type { WebhookOptions } from './options.ts';
import { readBody, routeOf } from './request.ts';
import { HttpError, parseReview } from './review.ts';
import { Reviewer } from './reviewer.ts';
import { type WebhookSettings, webhookSettings } from './settings.ts';

/** Reviews pod deletions and evictions, and admits one only after its protectors have stored a reservation. */
export class Webhook {
  readonly #settings: WebhookSettings;
  readonly #factory: InformerFactory;
  readonly #protectors: ProtectorCache;
  readonly #reviewer: Reviewer;
  readonly #lifetime = new AbortController();
  readonly #listeners: { http?: Listener; https?: Listener } = {};
  readonly #answering = new Set<Promise<void>>();
  #listening: Promise<void> | undefined;
  #stopping: Promise<void> | undefined;

  constructor(options: WebhookOptions) {
    const settings = webhookSettings(options);
    const { core, namespaces, logger } = settings;
    this.#settings = settings;
    this.#factory = new InformerFactory(core, { namespaces });
    this.#protectors = new ProtectorCache(core, this.#factory, {
      selectorOf: (spec) => spec.selector,
      onInvalid: (protector, err) =>
        logger.error({ err, protector: keyOf(protector) }, 'a protector has an invalid selector, and guards nothing'),
    });
    const ledger = new Ledger(settings, this.#protectors, this.#lifetime.signal);
    this.#reviewer = new Reviewer(settings, this.#protectors, ledger);
  }

  /** Whether it listens and its cache is synced. While the cache is not, it denies. */
  get ready(): boolean {
    return !this.#stopping && this.#protectors.informer.freshness.state === 'synced';
  }

  /** The ports that it listens on. */
  get ports(): { readonly http: number | undefined; readonly https: number | undefined } {
    return { http: this.#listeners.http?.port, https: this.#listeners.https?.port };
  }

  /**
   * Listens, and resolves once the cache is synced, however long the core cluster is away. If `signal` aborts first,
   * or a port, the certificate, the CRD or a permission is missing, it stops and rejects.
   */
  async start({ signal }: { readonly signal?: AbortSignal | undefined } = {}): Promise<void> {
    if (this.#stopping) throw new StoppedError('the webhook has stopped; make another');
    if (this.#listening) throw new UsageError('the webhook has already been started');
    try {
      this.#listening = this.#listen();
      await this.#listening;
      await this.#factory.start({ signal, timeoutMs: Infinity });
      await this.#protectors.checkWritable(signal);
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
    const drained = async (): Promise<void> => {
      while (this.#answering.size > 0) await Promise.all(this.#answering);
    };
    await Promise.all(Object.values(this.#listeners).map((listener) => listener.close(drained)));
    this.#lifetime.abort(new StoppedError('the webhook has stopped'));
    await this.#factory.stop();
  }

  async #listen(): Promise<void> {
    const { http, https } = this.#settings;
    const handle = (request: IncomingMessage, response: ServerResponse): void => {
      const answering = this.#answer(request, response).finally(() => this.#answering.delete(answering));
      this.#answering.add(answering);
    };
    if (https) {
      const loaded = await loadCertificates(https);
      const server = createSecureServer({ ...loaded, requestCert: loaded.ca !== undefined }, handle);
      const { signal } = this.#lifetime;
      void followCertificates(this.#settings, https, loaded, (next) => server.setSecureContext(next), signal);
      this.#listeners.https = new Listener(server);
      await this.#listeners.https.listen(https);
    }
    if (http) {
      this.#listeners.http = new Listener(createServer(handle));
      await this.#listeners.http.listen(http);
    }
  }

  /** Never rejects. */
  async #answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { clock, logger, notify, pathPrefix } = this.#settings;
    const began = clock.monotonic();
    const { cell, deadlineMs } = routeOf(request.url ?? '', this.#settings);
    const due = new Scope();
    due.deadline(systemClock, deadlineMs, () => new TimeoutError(`a cluster did not answer within ${deadlineMs} ms`));
    try {
      if (!cell)
        throw new HttpError(404, 'UnknownCell', `post reviews to ${pathPrefix}CELL, for a cell that is served`);
      if (request.method !== 'POST') throw new HttpError(405, 'WrongMethod', 'a review is a POST');
      const review = parseReview(await readBody(request, this.#settings));
      const decision = await this.#reviewer.decide(cell, review, due.signal);
      const { status } = decision;
      response.writeHead(200, { 'content-type': 'application/json', ...(this.#stopping && { connection: 'close' }) });
      response.end(JSON.stringify(answerOf(review, decision)));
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
