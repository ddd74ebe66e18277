import { ApiError, ConnectionError, GoneError, isOutage, NotFoundError } from '../client/errors.ts';
import { hasCause } from '../client/retry-policy.ts';
import { backoffMs, jitter } from '../core/backoff.ts';
import { ConfigError, DecodeError, LimitError, TimeoutError, UsageError } from '../core/errors.ts';

/**
 * What a watcher does next.
 * - `stream`: read the state and then the changes on one watch.
 * - `list`: read the state from the server's cache, proven fresh, where that is quicker.
 * - `paginate`: read the state in consistent pages.
 * - `verify`: make sure that the server still has the history that we saw.
 * - `watch`: follow changes from our resourceVersion.
 * - `discover`: ask discovery whether an optional resource, whose full read was answered with 404, is missing.
 * - `poll`: wait until discovery has the missing resource.
 */
export type Step = 'stream' | 'list' | 'paginate' | 'verify' | 'watch' | 'discover' | 'poll';

export function isFullRead(step: Step): boolean {
  return step === 'stream' || step === 'list' || step === 'paginate';
}

export interface Recovery {
  readonly next: Step;
  readonly delayMs: number;
  /** The server seems unable to stream lists. This is no outage, and for this long it is not worth trying again. */
  readonly unsupportedMs?: number;
  /** A streaming list failed in a way that may be due to its length. */
  readonly brokenStream?: true;
}

/** A streaming list that stopped bringing objects and never said that it was complete. */
export class UnfinishedStreamError extends DecodeError {}

const BACKOFF = { baseMs: 100, maxMs: 8000 };
/** With the backoff, this gives discovery 3 s to agree with a 404. */
export const MAX_DISPUTED = 5;
/** A link may be unable to carry one long answer, so after this many streaming lists have broken, the next read is a list. */
const MAX_BROKEN_STREAMS = 4;
/** Some servers never finish a streaming list, but a passing fault looks the same, so streaming is tried again later. */
const UNFINISHED_PAUSE_MS = 600_000;

/** Where a failed step leads, after `failures` earlier failures in a row, of which `brokenStreams` broke a streaming list. */
export function recover(step: Step, error: unknown, failures: number, brokenStreams = 0): Recovery {
  if (step === 'stream' && refusesStreaming(error)) return { next: 'list', delayMs: 0, unsupportedMs: Infinity };
  if (error instanceof UnfinishedStreamError) return { next: 'list', delayMs: 0, unsupportedMs: UNFINISHED_PAUSE_MS };
  const toldMs = error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0;
  const delayMs = Math.max(toldMs, jitter(backoffMs(failures, BACKOFF)));
  if (step === 'stream' && isOutage(error) && !isTurnedAway(step, error)) {
    return { next: brokenStreams + 1 < MAX_BROKEN_STREAMS ? 'stream' : 'list', delayMs, brokenStream: true };
  }
  return { next: nextStep(step, error, failures), delayMs };
}

/**
 * Where a 404 of an optional resource leads, or undefined if it is a failure like any other. `disputed` counts the 404s
 * in a row for a resource that discovery has. Discovery and the resource's own path change a moment apart.
 */
export function recoverOptional(step: Step, error: unknown, disputed: number): Recovery | undefined {
  if (!(error instanceof NotFoundError)) return undefined;
  if (step === 'verify') return { next: 'stream', delayMs: 0 };
  if (!isFullRead(step) || disputed >= MAX_DISPUTED) return undefined;
  return { next: 'discover', delayMs: disputed === 0 ? 0 : backoffMs(disputed, BACKOFF) };
}

/** A server whose etcd is too old refuses with a 500, which only its message tells from a passing one. */
function refusesStreaming(error: unknown): boolean {
  if (!(error instanceof ApiError)) return false;
  return [400, 406, 422].includes(error.code) || error.message.includes('RequestWatchProgress is disabled');
}

/** Whether a full read failed before it began, so that another way of reading would have failed too. */
function isTurnedAway(step: Step, error: unknown): boolean {
  if (error instanceof ConnectionError) return !error.sent;
  if (!(error instanceof ApiError)) return error instanceof ConfigError;
  // A gateway may give up on a long list with a 502 or 503. A stream's headers come at once, whatever its length.
  return [401, 429].includes(error.code) || (step === 'stream' && [502, 503].includes(error.code));
}

function nextStep(step: Step, error: unknown, failures: number): Step {
  if (step === 'discover' || step === 'poll') return 'stream';
  if (isFullRead(step) && isTurnedAway(step, error)) return step;
  if (step === 'stream') return 'list';
  // One long answer may be more than a slow link carries in time, so go on in pages.
  if (step === 'list') return 'paginate';
  // Pages that take longer than the server keeps their version need one long answer instead.
  if (step === 'paginate') return error instanceof GoneError ? 'list' : 'paginate';
  if (hasCause(error, 'ResourceVersionTooLarge')) return 'paginate';
  // A resource that is not found may come back with another history.
  if (error instanceof ApiError && (error.code === 410 || error.code === 404)) return 'stream';
  // An event that cannot be read would come again on every resumed watch.
  if (isUnreadable(error) && failures >= 2) return 'stream';
  // Without a watch cache, a check under a selector can scan all of etcd, which on a large cluster never fits its deadline.
  if (error instanceof TimeoutError && failures >= 2) return 'stream';
  return 'verify';
}

/** An event that is cut short each time, as by a proxy's limit on size, counts too. */
function isUnreadable(error: unknown): boolean {
  const reason = error instanceof ConnectionError ? error.cause : error;
  return reason instanceof DecodeError || reason instanceof LimitError;
}

/** Whether waiting is unlikely to help, so that whoever waits for the first sync should hear of it. */
export function isLasting(error: unknown): boolean {
  if (error instanceof ApiError) return error.code < 500 && ![408, 410, 429].includes(error.code);
  return error instanceof ConfigError || error instanceof UsageError || error instanceof LimitError;
}
