import { backoffMs, jitter } from '../core/backoff.ts';
import { ApiError, ConnectionError, mayHaveHappened } from './errors.ts';

const BACKOFF = { baseMs: 100, maxMs: 2000 };
const REFUSED_TERM_BACKOFF = { baseMs: 20, maxMs: 1000 };
const MAX_RETRIES = 4;
/** A server that says when to come back gets more patience. */
const MAX_INVITED_RETRIES = 10;

/**
 * How long to wait before trying again, or undefined to give up.
 * A write is tried again only if it surely did not happen.
 */
export function retryDelayMs(error: unknown, read: boolean, retries: number): number | undefined {
  const invitedMs = error instanceof ApiError ? error.retryAfterMs : undefined;
  if (!isRetryable(error, read) || retries >= (invitedMs === undefined ? MAX_RETRIES : MAX_INVITED_RETRIES)) {
    return undefined;
  }
  return Math.max(invitedMs ?? 0, jitter(backoffMs(retries, BACKOFF)));
}

/** The wait before a write goes again whose term the server refused while it still holds, as a lagging cache does. */
export function refusedTermDelayMs(retries: number): number {
  return jitter(backoffMs(retries, REFUSED_TERM_BACKOFF));
}

function isRetryable(error: unknown, read: boolean): boolean {
  if (error instanceof ConnectionError) return read || !mayHaveHappened(error);
  if (!(error instanceof ApiError)) return false;
  if (error.code === 429) return !isDenial(error);
  return read && error.code >= 500 && error.code !== 501 && !hasCause(error, 'ResourceVersionTooLarge');
}

/** A budget's or a webhook's 429 is a decision for the caller to hear, not a sign of overload. */
function isDenial(error: ApiError): boolean {
  return hasCause(error, 'DisruptionBudget') || (error.status.message ?? '').startsWith('admission webhook ');
}

export function hasCause(error: unknown, reason: string): boolean {
  return error instanceof ApiError && !!error.status.details?.causes?.some((cause) => cause.reason === reason);
}

/** A Retry-After header holds seconds or a date. */
export function parseRetryAfter(header: unknown, now: number): number | undefined {
  if (typeof header !== 'string') return undefined;
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - now;
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}
