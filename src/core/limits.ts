import { LimitError } from './errors.ts';

/** The server takes objects of up to 3 MiB, and JSON escapes can make one six times longer. */
export const MAX_EVENT_BYTES = 32 * 1024 * 1024;

/** The server takes 1 MiB of request line and headers in all. */
export const MAX_SELECTOR_LENGTH = 2 * 1024 * 1024;

export function checkSelectorLength(selector: string): void {
  if (selector.length > MAX_SELECTOR_LENGTH) {
    throw new LimitError(`the selector has ${selector.length} characters; the limit is ${MAX_SELECTOR_LENGTH}`);
  }
}
