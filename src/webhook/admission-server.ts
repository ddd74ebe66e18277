// The server of reviews without a manager, for a program that routes and answers them itself.
import type { Status } from '../client/errors.ts';
import type { Clock } from '../core/clock.ts';
import { UsageError } from '../core/errors.ts';
import { type Logger, silentLogger } from '../core/logger.ts';
import { checkNumbers } from '../core/numbers.ts';
import { checkFunction, checkKnown } from '../core/options.ts';
import type { HttpError } from '../server/http-error.ts';
import type { ListenOptions, SecureListenOptions } from '../server/options.ts';
import { parseEnvelope, type ReviewField } from './review-body.ts';
import { ReviewServer } from './review-server.ts';

/** The `response` of an AdmissionReview. The server adds its `uid`. */
export interface AdmissionResponse {
  readonly allowed: boolean;
  /** What the caller is told of a denial. */
  readonly status?: Status | undefined;
  readonly warnings?: readonly string[] | undefined;
  readonly auditAnnotations?: Readonly<Record<string, string>> | undefined;
}

export interface AdmissionServerOptions {
  /**
   * Decides the `request` of one review. `signal` aborts after four fifths of the API server's timeout, and the
   * function must then settle. If it throws, the answer is an HTTP error, to which the `failurePolicy` applies.
   */
  readonly review: (
    request: ReviewField,
    context: { readonly route: string; readonly signal: AbortSignal },
  ) => AdmissionResponse | Promise<AdmissionResponse>;
  /** Names the route of a path, or throws an HttpError. It runs before the body is read. Default: the path itself. */
  readonly route?: ((path: string) => string) | undefined;
  /** Hears each request that is answered with an HTTP error. `route` is undefined if the path was refused. */
  readonly onHttpError?: ((error: HttpError, route: string | undefined) => void) | undefined;
  /** A larger review gets 413. Default: 16 MiB. */
  readonly maxBodyBytes?: number | undefined;
  /** A review that takes longer to arrive gets 408. Default: 5 s. */
  readonly bodyTimeoutMs?: number | undefined;
  /** Times the checks for a new certificate. */
  readonly clock?: Clock | undefined;
  /** Default: none. */
  readonly logger?: Logger | undefined;
}

const OPTIONS = ['review', 'route', 'onHttpError', 'maxBodyBytes', 'bodyTimeoutMs', 'clock', 'logger'];

/**
 * Serves validating admission reviews on one port. Most operators want `manager.webhook`, which also keeps a certificate
 * and registers the webhook. This server is for paths that vary, client certificates, or full control of the response.
 */
export class AdmissionServer {
  readonly #server: ReviewServer;
  #used = false;

  constructor(options: AdmissionServerOptions) {
    checkKnown('an admission server', options, OPTIONS);
    const {
      review,
      route: nameOf = (path: string): string => path,
      onHttpError,
      clock,
      logger = silentLogger,
    } = options;
    const { maxBodyBytes = 16 * 2 ** 20, bodyTimeoutMs = 5000 } = options;
    checkFunction('review', review);
    checkFunction('route', nameOf);
    const limits = { maxBodyBytes, bodyTimeoutMs };
    checkNumbers(1, limits);
    const answer = async (route: string, body: string, signal: AbortSignal): Promise<string> => {
      const { apiVersion, uid, request } = parseEnvelope(body, 'AdmissionReview');
      const response = await review(request, { route, signal });
      const status = response.status && { status: 'Failure', ...response.status };
      return JSON.stringify({ apiVersion, kind: 'AdmissionReview', response: { ...response, uid, status } });
    };
    this.#server = new ReviewServer({
      clock,
      logger,
      lateness: 'the review was not decided',
      routeOf: (path) => {
        const name = nameOf(path);
        return { name, limits, answer: (body, signal) => answer(name, body, signal) };
      },
      observe: (route) => (refusal) => {
        try {
          if (refusal) onHttpError?.(refusal, route);
        } catch (err) {
          logger.error({ err }, 'onHttpError failed');
        }
      },
    });
  }

  /** Undefined unless it is listening. */
  get port(): number | undefined {
    return this.#server.port;
  }

  /** Opens a port for HTTPS, and resolves with its number. A server listens once. */
  async listenHttps(options: SecureListenOptions): Promise<number> {
    checkKnown('listenHttps', options, ['port', 'host', 'certFile', 'keyFile', 'clientCaFile', 'reloadMs']);
    this.#use();
    return this.#server.listenSecurely(options);
  }

  /** As `listenHttps`, behind a proxy that ends TLS. The API server itself calls only HTTPS. */
  async listenHttp(options: ListenOptions): Promise<number> {
    checkKnown('listenHttp', options, ['port', 'host']);
    this.#use();
    return this.#server.listen(options);
  }

  /** Answers the reviews under way, then closes every connection. */
  close(): Promise<void> {
    this.#used = true;
    return this.#server.close();
  }

  #use(): void {
    if (this.#used) throw new UsageError('an admission server listens once; make another');
    this.#used = true;
  }
}
