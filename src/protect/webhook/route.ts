// Reads a review's cell and deadline from its URL.
import type { WebhookSettings } from './settings.ts';

/** The API server's default timeout for a webhook, and the longest that it allows. */
const TIMEOUT_SECONDS = { usual: 10, most: 30 };
/** We answer within this share of the caller's timeout, so that the caller gets our reason and does not time out. */
const DEADLINE_SHARE = 0.8;

/** `cell` is undefined if the path names none that is served. */
export function routeOf(url: string, settings: WebhookSettings): { cell: string | undefined; deadlineMs: number } {
  const [path = '', query] = url.split('?', 2);
  const asked = /^([1-9]\d*)s$/.exec(new URLSearchParams(query).get('timeout') ?? '')?.[1];
  const deadlineMs = Math.min(Number(asked ?? TIMEOUT_SECONDS.usual), TIMEOUT_SECONDS.most) * 1000 * DEADLINE_SHARE;
  const cell = path.startsWith(settings.pathPrefix) ? decode(path.slice(settings.pathPrefix.length)) : '';
  return { cell: settings.serves(cell) ? cell : undefined, deadlineMs };
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment.replace(/\/$/, ''));
  } catch {
    return '';
  }
}
