// The HTTP side of a review: its cell, its deadline and its body.
import type { IncomingMessage } from 'node:http';
import { systemClock } from '../../core/clock.ts';
import { HttpError } from './review.ts';
import type { WebhookSettings } from './settings.ts';

/** The API server's default and its maximum. */
const TIMEOUT_SECONDS = { usual: 10, most: 30 };
/** The share of the caller's timeout after which we answer, so that it hears our reason and not a timeout. */
const PATIENCE = 0.8;

/** `cell` is undefined if the path names none that is served. */
export function routeOf(url: string, settings: WebhookSettings): { cell: string | undefined; deadlineMs: number } {
  const [path = '', query] = url.split('?', 2);
  const asked = /^([1-9]\d*)s$/.exec(new URLSearchParams(query).get('timeout') ?? '')?.[1];
  const deadlineMs = Math.min(Number(asked ?? TIMEOUT_SECONDS.usual), TIMEOUT_SECONDS.most) * 1000 * PATIENCE;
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

/** Rejects with an HttpError as soon as the body is known to be too large, too slow or cut short. */
export function readBody(request: IncomingMessage, { maxBodyBytes, bodyTimeoutMs }: WebhookSettings): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const refuse = (code: number, reason: string, message: string): void => {
      cancel();
      chunks.length = 0;
      request.off('data', take);
      reject(new HttpError(code, reason, message));
    };
    const tooLarge = (): void => refuse(413, 'TooLarge', `a review has at most ${maxBodyBytes} bytes`);
    const take = (chunk: Buffer): void => {
      size += chunk.length;
      if (size > maxBodyBytes) tooLarge();
      else chunks.push(chunk);
    };
    const cancel = systemClock.after(bodyTimeoutMs, () =>
      refuse(408, 'TooSlow', `a review must arrive within ${bodyTimeoutMs} ms`),
    );
    request.on('data', take);
    request.on('error', () => refuse(400, 'CutShort', 'the connection ended before the review did'));
    request.on('end', () => {
      cancel();
      resolve(Buffer.concat(chunks).toString());
    });
    if (Number(request.headers['content-length']) > maxBodyBytes) tooLarge();
  });
}
