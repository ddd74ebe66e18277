import { abortable, type GuardTerm, Scope, sleep, termOf } from '../core/abort.ts';
import { systemClock } from '../core/clock.ts';
import { DecodeError, StoppedError, TimeoutError } from '../core/errors.ts';
import { Listeners } from '../core/listeners.ts';
import type { Logger } from '../core/logger.ts';
import { checkDuration } from '../core/numbers.ts';
import { type RateLimit, TokenBucket } from '../core/token-bucket.ts';
import { outsideRun } from '../core/tracing.ts';
import { contentTypeOf, readBytes, statusOf } from './body.ts';
import type { ClusterConfig, Credential } from './config/config.ts';
import { silenceDeadline, wholeDeadline } from './deadline.ts';
import { type ApiError, apiError, ConnectionError, describe, type Status } from './errors.ts';
import { headerValue, identityHeaders } from './headers.ts';
import type { ConnectOptions, RequestOptions, RequestRecord } from './options.ts';
import { type Query, type Target, withQuery } from './paths.ts';
import { exchangeTracer, type TraceExchange } from './request-spans.ts';
import { parseRetryAfter, refusedTermDelayMs, retryDelayMs } from './retry-policy.ts';
import { gunzipped } from './transport/gzip.ts';
import type { HttpResponse, Upgrade } from './transport/http.ts';
import { Transport } from './transport/transport.ts';
import { Warnings } from './warnings.ts';

export interface Call extends Target {
  readonly method: string;
  readonly query?: Query | undefined;
  readonly accept?: string;
  readonly body?: string | undefined;
  readonly contentType?: string;
  /** A POST that changes nothing, so it may be repeated. */
  readonly harmless?: boolean;
  /** Reads an error body that may not be JSON. */
  readonly status?: (body: Buffer, contentType: string) => Status | undefined;
  readonly upgrade?: Upgrade | undefined;
}

interface Attempt {
  readonly signal: AbortSignal;
  readonly guard?: (() => void) | undefined;
  readonly term?: GuardTerm | undefined;
  readonly headersTimeoutMs?: number;
  readonly throttledMs: number;
  readonly retry: boolean;
  readonly trace?: TraceExchange | undefined;
}

/** Turns a call into HTTP exchanges: rate limit, credentials, deadline, retries and typed errors. */
export class Requester {
  readonly records: Listeners<RequestRecord>;
  readonly warnings: Warnings;
  readonly watchTimeoutMs: number;
  readonly healthTimeoutMs: number;
  readonly #requestTimeoutMs: number;
  readonly #config: ClusterConfig;
  readonly #headers: Readonly<Record<string, string | readonly string[]>>;
  readonly #transport: Transport;
  readonly #logger: Logger;
  readonly #lifetime = new Scope();
  #bucket: TokenBucket;

  constructor(config: ClusterConfig, options: ConnectOptions, fieldManager: string, logger: Logger) {
    this.#requestTimeoutMs = checkDuration('requestTimeoutMs', options.requestTimeoutMs ?? 60_000, 1);
    this.watchTimeoutMs = checkDuration('watchTimeoutMs', options.watchTimeoutMs ?? 300_000, 1, 86_400_000);
    this.healthTimeoutMs = checkDuration('healthTimeoutMs', options.healthTimeoutMs ?? 15_000, 1);
    this.#bucket = new TokenBucket(options.rateLimit ?? { qps: 200, burst: 400 }, systemClock);
    this.#config = config;
    this.#logger = logger;
    this.warnings = new Warnings(options.onWarning, logger);
    this.#headers = identityHeaders(fieldManager, config.impersonate);
    this.#transport = new Transport(config, this.healthTimeoutMs);
    this.records = new Listeners((err) => logger.error({ err }, 'a request listener failed'));
  }

  /** Aborts when the client is closed. */
  get closed(): AbortSignal {
    return this.#lifetime.signal;
  }

  setRateLimit(limit: RateLimit): void {
    this.#bucket = new TokenBucket(limit, systemClock);
  }

  /**
   * Makes a call under one deadline, which for a read with no `timeoutMs` of its own bounds only silence.
   * `read` runs again for each attempt that gets a successful status.
   */
  async call<T>(call: Call, options: RequestOptions, read: (response: HttpResponse) => Promise<T>): Promise<T> {
    const timeoutMs = checkDuration('timeoutMs', options.timeoutMs ?? this.#requestTimeoutMs);
    const scope = new Scope(options.signal, this.closed);
    const { signal } = scope;
    const { guard } = options;
    const isRead = call.method === 'GET' || call.harmless === true;
    const term = !isRead && termOf(guard)?.connection === this ? termOf(guard) : undefined;
    let refusals = 0;
    const trace = exchangeTracer(this.#config.server, call);
    const deadline = (isRead && options.timeoutMs === undefined ? silenceDeadline : wholeDeadline)(timeoutMs, () =>
      scope.abort(new TimeoutError(`cannot ${describe(call.action)}: no answer within ${timeoutMs} ms`)),
    );
    try {
      for (let retries = 0; ; retries++) {
        signal.throwIfAborted();
        const throttledMs = options.throttle === false ? 0 : await this.throttle(signal);
        try {
          const response = await this.#exchange(call, { signal, guard, term, throttledMs, retry: retries > 0, trace });
          return await read(deadline.follow(response));
        } catch (error) {
          const termRefused = term?.refused(error);
          // If the term has ended, the caller should hear that, and not the policy's words.
          if (termRefused) guard?.();
          const delayMs = termRefused
            ? refusedTermDelayMs(refusals++)
            : retryDelayMs(error, isRead, retries - refusals);
          if (options.retry === false || delayMs === undefined || !deadline.allows(delayMs)) {
            throw explained(call, error);
          }
          this.#logger.debug({ err: error, delayMs }, `trying again to ${describe(call.action)}`);
          await sleep(systemClock, delayMs, signal);
        }
      }
    } catch (error) {
      scope.abort(error);
      throw error;
    } finally {
      deadline.lift();
      scope.dispose();
    }
  }

  /** Begins a long response, with no rate limit, no retry and no span. The caller ends it through `signal`. */
  async open(call: Call, signal: AbortSignal): Promise<HttpResponse> {
    try {
      const headersTimeoutMs = this.healthTimeoutMs;
      return await outsideRun(() => this.#exchange(call, { signal, headersTimeoutMs, throttledMs: 0, retry: false }));
    } catch (error) {
      throw explained(call, error);
    }
  }

  async close(): Promise<void> {
    this.#lifetime.abort(new StoppedError('the client is closed'));
    this.#config.credentials.close();
    await this.#transport.close();
  }

  /** Waits for the rate limit, and resolves with how long that took. */
  async throttle(signal: AbortSignal): Promise<number> {
    const bucket = this.#bucket;
    const waitMs = bucket.reserve();
    try {
      if (waitMs > 0) await sleep(systemClock, waitMs, signal);
      return waitMs;
    } catch (error) {
      bucket.refund();
      throw error;
    }
  }

  /** A 401 is answered before anything is done, so even a write may follow it with a newer credential. */
  async #exchange(call: Call, attempt: Attempt): Promise<HttpResponse> {
    const { credentials } = this.#config;
    const credential = await abortable(credentials.get(), attempt.signal);
    let response = await this.#send(call, attempt, credential);
    if (response.status === 401) {
      const error = await refusal(call, response);
      credentials.invalidate(credential);
      const renewed = await abortable(credentials.get(), attempt.signal);
      if (renewed.authorization === credential.authorization && renewed.cert === credential.cert) throw error;
      response = await this.#send(call, { ...attempt, throttledMs: 0, retry: true }, renewed);
    }
    if (response.status >= 300) throw await refusal(call, response);
    return response;
  }

  async #send(call: Call, attempt: Attempt, credential: Credential): Promise<HttpResponse> {
    const { method, body, upgrade } = call;
    const { throttledMs, retry, trace, term, ...control } = attempt;
    const { server, disableCompression } = this.#config;
    const headers: Record<string, string | readonly string[]> = { ...this.#headers, ...term?.headers };
    headers.accept = call.accept ?? 'application/json';
    const watch = call.action.verb === 'watch';
    const isFullRead = call.action.verb === 'list' || call.query?.sendInitialEvents === true;
    if (isFullRead && !disableCompression) headers['accept-encoding'] = 'gzip';
    if (credential.authorization) headers.authorization = headerValue('authorization', credential.authorization);
    if (body !== undefined) {
      headers['content-type'] = call.contentType ?? 'application/json';
      headers['content-length'] = String(Buffer.byteLength(body));
    }
    const path = withQuery(server.pathname.replace(/\/$/, '') + call.path, call.query);
    const startedAt = systemClock.monotonic();
    let code = 0;
    try {
      const send = (): Promise<HttpResponse> =>
        this.#transport.send({ method, path, headers, body, upgrade, watch, ...control }, credential);
      const response = await (trace ? trace(headers, send) : send());
      code = response.status;
      if (response.headers.warning) this.warnings.show(String(response.headers.warning), call.action);
      if (response.headers['content-encoding'] !== 'gzip') return response;
      return { status: code, headers: response.headers, body: gunzipped(response.body, control.signal, watch) };
    } finally {
      const durationMs = systemClock.monotonic() - startedAt;
      this.records.emit({ method, verb: call.action.verb, host: server.host, code, durationMs, throttledMs, retry });
    }
  }
}

async function refusal(call: Call, response: HttpResponse): Promise<ApiError> {
  // A proxy may send broken gzip, and its status still says what to do next.
  const body = await readBytes(response).catch((error) => {
    if (error instanceof DecodeError) return Buffer.alloc(0);
    throw error;
  });
  const contentType = contentTypeOf(response);
  const status = call.status?.(body, contentType) ?? statusOf(body, contentType, response.status);
  const retryAfterMs = parseRetryAfter(response.headers['retry-after'], systemClock.now());
  return apiError(call.action, { ...status, code: response.status }, retryAfterMs);
}

function explained({ action, method, harmless }: Call, error: unknown): unknown {
  if (!(error instanceof ConnectionError)) return error;
  const doubt = error.sent && method !== 'GET' && !harmless ? '; the write may have happened' : '';
  return new ConnectionError(`cannot ${describe(action)}: ${error.message}${doubt}`, error.sent, {
    cause: error.cause,
  });
}
