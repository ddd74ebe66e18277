import { Carry, checkSize } from '../carry.ts';
import type { Span } from './objects.ts';

/** The size of the frame that begins at `start`, or undefined if the bytes up to `end` do not tell yet. */
export type Measure = (bytes: Buffer, start: number, end: number) => number | undefined;

/** Cuts a stream into frames. Only a frame that spans chunks is copied. */
export class Frames {
  readonly #measure: Measure;
  readonly #carry = new Carry();
  /** Of the frame in the carry. */
  #size: number | undefined;

  constructor(measure: Measure) {
    this.#measure = measure;
  }

  /** Whether a frame has begun and not ended. */
  get open(): boolean {
    return this.#carry.length > 0;
  }

  /** Calls `take` for each frame that `chunk` completes, before it measures the next. The span is valid for that call. */
  push(chunk: Buffer, take: (frame: Span) => void): void {
    const carry = this.#carry;
    for (let at = 0; at < chunk.length; ) {
      if (carry.length === 0) {
        this.#size = this.#sizeOf(chunk, at, chunk.length);
        if (this.#size !== undefined && at + this.#size <= chunk.length) {
          take({ bytes: chunk, start: at, end: at + this.#size });
          at += this.#size;
          continue;
        }
      }
      const end = Math.min(chunk.length, at + (this.#size === undefined ? 1 : this.#size - carry.length));
      carry.add(chunk, at, end);
      at = end;
      this.#size ??= this.#sizeOf(carry.peek(), 0, carry.length);
      if (this.#size === carry.length) take({ bytes: carry.take(), start: 0, end: this.#size });
    }
  }

  #sizeOf(bytes: Buffer, start: number, end: number): number | undefined {
    const size = this.#measure(bytes, start, end);
    if (size !== undefined) checkSize(size);
    return size;
  }
}
