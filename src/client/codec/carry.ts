import { LimitError } from '../../core/errors.ts';
import { MAX_EVENT_BYTES } from '../../core/limits.ts';

const EMPTY = Buffer.alloc(0);
const KEPT_CAPACITY = 64 * 1024;

export function checkSize(bytes: number): void {
  if (bytes <= MAX_EVENT_BYTES) return;
  throw new LimitError(`the server sent an object of over ${MAX_EVENT_BYTES} bytes, more than an API server stores`);
}

/** The start of an item that a later chunk completes. It is a copy, so it keeps no chunk alive. */
export class Carry {
  #bytes = EMPTY;
  length = 0;

  add(chunk: Buffer, start: number, end: number): void {
    const length = this.length + end - start;
    checkSize(length);
    if (length > this.#bytes.length) {
      const grown = Buffer.allocUnsafeSlow(Math.min(2 * length, MAX_EVENT_BYTES));
      this.#bytes.copy(grown, 0, 0, this.length);
      this.#bytes = grown;
    }
    chunk.copy(this.#bytes, this.length, start, end);
    this.length = length;
  }

  at(index: number): number | undefined {
    return this.#bytes[index];
  }

  peek(): Buffer {
    return this.#bytes.subarray(0, this.length);
  }

  /** Empties the carry. The result is valid until the next `add`. */
  take(): Buffer {
    const bytes = this.peek();
    if (this.#bytes.length > KEPT_CAPACITY) this.#bytes = EMPTY;
    this.length = 0;
    return bytes;
  }

  /** What was carried followed by a part of `chunk`, as text. Bytes are joined first, so no character is split. */
  takeText(chunk: Buffer, start: number, end: number): string {
    checkSize(end - start);
    if (this.length === 0) return chunk.toString('utf8', start, end);
    this.add(chunk, start, end);
    return this.take().toString();
  }
}
