/** Anything shorter is decoded as quickly as it is looked up, and anything longer is too much to hold twice. */
const MIN_BYTES = 12;
const MAX_BYTES = 8192;

/**
 * The bytes of subtrees that several objects share, such as a container's `env`. When the same bytes come again,
 * comparing them takes the place of decoding. They are freed with their subtree.
 */
export class Spellings {
  /** As Latin-1 text, which costs less to hold than a Buffer. */
  readonly #bytes = new WeakMap<object, string>();

  remember(value: object, bytes: Buffer, start: number, end: number): void {
    const length = end - start;
    if (length >= MIN_BYTES && length <= MAX_BYTES) this.#bytes.set(value, bytes.toString('latin1', start, end));
  }

  /** How many bytes from `start` on spell `value`: all that were remembered for it, or 0. */
  match(value: object, bytes: Buffer, start: number, limit: number): number {
    const known = this.#bytes.get(value);
    if (known === undefined || known.length > limit - start) return 0;
    for (let index = 0; index < known.length; index++) if (bytes[start + index] !== known.charCodeAt(index)) return 0;
    return known.length;
  }
}
