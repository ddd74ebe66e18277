// The running webhooks of a manager: their routes, their server and its certificate.
import { X509Certificate } from 'node:crypto';
import { qualifiedName } from '../api/resource.ts';
import { type ReadCheck, withReadCheck } from '../cache/read-check.ts';
import type { Kube } from '../client/client.ts';
import { readTextFile } from '../client/config/files.ts';
import { HttpError } from '../server/http-error.ts';
import { admit, type Outcome } from './admission.ts';
import type { CertificateKeeper } from './certificates/keeper.ts';
import { type Address, targetsOf } from './configurations.ts';
import { convertReview } from './conversion-review.ts';
import { CONVERSION_PATH, type Conversions } from './conversions.ts';
import { AdmissionDenied } from './errors.ts';
import type { Hook } from './hook.ts';
import { PROBE } from './registration.ts';
import { type ReviewObserver, type ReviewRoute, ReviewServer } from './review-server.ts';
import type { ServerSettings } from './settings.ts';

/** What metrics need to hear. */
export interface WebhookObserver {
  readonly request: ReviewObserver;
  answered(path: string, outcome: Outcome): void;
  /** `expiry` is that of the certificate in use, in milliseconds since the epoch, or undefined if the read failed. */
  certificateRead(expiry: number | undefined): void;
}

export interface WebhooksSetup {
  readonly kube: Kube;
  readonly settings: ServerSettings;
  readonly hooks: readonly Hook[];
  readonly conversions: Conversions;
  readonly observer: WebhookObserver | undefined;
  readonly onError: (error: Error, source: { readonly webhook?: string }) => void;
}

const ADMISSION_BODY_MS = 5000;
const CONVERSION_BODY_MS = 20_000;

export class Webhooks {
  readonly #setup: WebhooksSetup;
  readonly #routes = new Map<string, ReviewRoute>();
  readonly #server: ReviewServer;
  #keeper: CertificateKeeper | undefined;
  #expiry = Infinity;

  constructor(setup: WebhooksSetup) {
    const { kube, settings, hooks, conversions, observer } = setup;
    this.#setup = setup;
    const limits = { maxBodyBytes: settings.maxBodyBytes, bodyTimeoutMs: ADMISSION_BODY_MS };
    for (const hook of settings.url ? [...hooks, PROBE] : hooks) {
      this.#route(hook.path, limits, (body, signal) => admit(hook, body, signal));
    }
    if (conversions.resources.length > 0) {
      const listLimits = { maxBodyBytes: settings.maxConversionBytes, bodyTimeoutMs: CONVERSION_BODY_MS };
      this.#route(CONVERSION_PATH, listLimits, (body, signal) => convertReview(conversions, body, signal));
    }
    const prefix = settings.url?.pathname.replace(/\/$/, '') ?? '';
    this.#server = new ReviewServer({
      clock: kube.clock,
      logger: kube.logger,
      lateness: 'it gave no answer',
      routeOf: (path) => {
        // A proxy in front of us may or may not take the URL's own path away.
        const route =
          this.#routes.get(path) ?? this.#routes.get(path.startsWith(prefix) ? path.slice(prefix.length) : '');
        if (route) return route;
        throw new HttpError(
          404,
          'UnknownPath',
          'this operator has no such webhook; are its manifests from another version?',
        );
      },
      observe: (path) => observer?.request(path) ?? (() => {}),
      onCertificateRead: (cert) => this.#noteCertificate(cert),
    });
  }

  /** Undefined unless it is listening. */
  get port(): number | undefined {
    return this.#server.port;
  }

  /** Whether the certificate in use has expired, so that every caller refuses it. */
  get hasExpired(): boolean {
    return this.#setup.kube.clock.now() > this.#expiry;
  }

  /** A port of 0 is filled in once it is listening. */
  get address(): Address {
    const { name, namespace, url, port } = this.#setup.settings;
    const actual = url && new URL(url);
    if (actual && port === 0 && !actual.port) actual.port = String(this.port ?? '');
    return { name, namespace, url: actual?.href.replace(/\/$/, '') };
  }

  /** Resolves once it serves a certificate. */
  async start(signal: AbortSignal): Promise<void> {
    const { kube, settings, hooks, conversions, onError } = this.#setup;
    const { host, port, files } = settings;
    if (files) return void (await this.#server.listenSecurely({ host, port, ...files }));
    const { CertificateKeeper } = await import('./certificates/keeper.ts');
    const keeper = new CertificateKeeper({
      kube,
      address: this.address,
      targets: targetsOf(settings.name, hooks, conversions),
      lifetimeMs: settings.certificateLifetimeMs,
      onRead: (cert) => this.#noteCertificate(cert),
      onError: (error) => onError(error, {}),
    });
    this.#keeper = keeper;
    await keeper.start(signal);
    await this.#server.listenSecurely({ host, port, followCertificate: (use) => keeper.followCertificate(use) });
  }

  /** What the API server must trust, in base64. Undefined leaves it to its system roots. */
  async caBundle(): Promise<string | undefined> {
    const caFile = this.#setup.settings.files?.caFile;
    const pem = caFile ? await readTextFile(caFile, 'webhooks.caFile') : this.#keeper?.bundle;
    return pem && Buffer.from(pem).toString('base64');
  }

  /** Has callers leave their pooled connections, ahead of `stop`. */
  stopKeepingAlive(): void {
    this.#server.stopKeepingAlive();
  }

  /** Answers the reviews under way first. */
  async stop(): Promise<void> {
    await this.#server.close();
    await this.#keeper?.stop();
  }

  #route(
    path: string,
    limits: ReviewRoute['limits'],
    review: (body: string, signal: AbortSignal) => Promise<Outcome>,
  ): void {
    const { observer, onError } = this.#setup;
    const answer = async (body: string, signal: AbortSignal): Promise<string> => {
      const outcome = await guardingReads(() => review(body, signal));
      observer?.answered(path, outcome);
      if (outcome.failure) onError(outcome.failure, { webhook: path });
      return outcome.answer;
    };
    this.#routes.set(path, { name: path, limits, answer });
  }

  #noteCertificate(cert: string | Buffer | undefined): void {
    if (cert) this.#expiry = Date.parse(new X509Certificate(cert).validTo);
    this.#setup.observer?.certificateRead(cert ? this.#expiry : undefined);
  }
}

/** Webhooks start before the caches. A function that read one too early would decide as if the cluster were empty. */
async function guardingReads(review: () => Promise<Outcome>): Promise<Outcome> {
  // Work that the function starts inherits the check, and may outlive the review.
  let isUnderWay = true;
  const check: ReadCheck = (_, { freshness, resource }) => {
    if (!isUnderWay || freshness.state !== 'syncing') return;
    const message = `the operator's cache of ${qualifiedName(resource)} has not synced yet; try again`;
    throw new AdmissionDenied(message, { code: 503 });
  };
  return withReadCheck(check, review).finally(() => {
    isUnderWay = false;
  });
}
