import type { IncomingMessage } from 'node:http';
import { systemClock } from '../core/clock.ts';
import { HttpError } from './http-error.ts';

export interface BodyLimits {
  /** A larger body gets 413. */
  readonly maxBodyBytes: number;
  /** A body that takes longer to arrive gets 408. */
  readonly bodyTimeoutMs: number;
}

/**
 * Rejects with an HttpError as soon as the body is known to be too large, too slow or cut short.
 * `noun` names the body in those errors, such as "review".
 */
export function readBody(
  request: IncomingMessage,
  noun: string,
  { maxBodyBytes, bodyTimeoutMs }: BodyLimits,
): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const refuse = (code: number, reason: string, message: string): void => {
      cancel();
      chunks.length = 0;
      request.off('data', take);
      reject(new HttpError(code, reason, message));
    };
    const tooLarge = (): void => refuse(413, 'TooLarge', `a ${noun} has at most ${maxBodyBytes} bytes`);
    const take = (chunk: Buffer): void => {
      size += chunk.length;
      if (size > maxBodyBytes) tooLarge();
      else chunks.push(chunk);
    };
    const cancel = systemClock.after(bodyTimeoutMs, () =>
      refuse(408, 'TooSlow', `a ${noun} must arrive within ${bodyTimeoutMs} ms`),
    );
    request.on('data', take);
    request.on('error', () => refuse(400, 'CutShort', `the connection ended before the ${noun} did`));
    request.on('end', () => {
      cancel();
      resolve(Buffer.concat(chunks).toString());
    });
    if (Number(request.headers['content-length']) > maxBodyBytes) tooLarge();
  });
}
