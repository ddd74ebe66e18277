import { type AdmissionResponse, AdmissionServer, type ReviewField, StoppedError, UsageError } from '../../index.ts';
import type { CacheState } from '../cache-state.ts';
import { answerOf, isAllowed } from './answer.ts';
import { CoreView } from './core-view.ts';
import { DenialReporter } from './denial-reporter.ts';
import type { WebhookOptions } from './options.ts';
import { ReservationBatcher } from './reservation-batcher.ts';
import { readReview } from './review.ts';
import { Reviewer } from './reviewer.ts';
import { cellOf } from './route.ts';
import { type WebhookSettings, webhookSettings } from './settings.ts';

/** Reviews pod deletions and evictions, and admits one only after its protectors have stored a reservation. */
export class Webhook {
  readonly #settings: WebhookSettings;
  readonly #view: CoreView;
  readonly #denials: DenialReporter;
  readonly #reviewer: Reviewer;
  readonly #lifetime = new AbortController();
  readonly #servers: { http?: AdmissionServer; https?: AdmissionServer } = {};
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
    return [...this.#view.protectors.index.invalid];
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
    await Promise.all(Object.values(this.#servers).map((server) => server.close()));
    await this.#denials.flush();
    this.#lifetime.abort(new StoppedError('the webhook has stopped'));
    await this.#view.stop();
  }

  async #listen(): Promise<void> {
    const { http, https } = this.#settings;
    if (https) await this.#newServer('https').listenHttps(https);
    if (http) await this.#newServer('http').listenHttp(http);
  }

  #newServer(scheme: 'http' | 'https'): AdmissionServer {
    const { clock, logger, maxBodyBytes, bodyTimeoutMs, notify } = this.#settings;
    const server = new AdmissionServer({
      clock,
      logger,
      maxBodyBytes,
      bodyTimeoutMs,
      route: (path) => cellOf(path, this.#settings),
      review: (request, { route, signal }) => this.#answer(route, request, signal),
      onHttpError: ({ code, reason }, cell = '') => notify('onHttpError', { cell, code, reason }),
    });
    this.#servers[scheme] = server;
    return server;
  }

  async #answer(cell: string, request: ReviewField, signal: AbortSignal): Promise<AdmissionResponse> {
    const { clock, notify } = this.#settings;
    const began = clock.monotonic();
    const review = readReview(request);
    const decision = await this.#reviewer.decide(cell, review, signal);
    this.#denials.report(cell, review, decision);
    notify('onReview', {
      cell,
      cause: review.cause,
      status: decision.status,
      allowed: isAllowed(decision),
      durationMs: clock.monotonic() - began,
    });
    return answerOf(review, decision);
  }
}
