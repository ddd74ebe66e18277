const MAX_LENGTH = 120;

/** `tls-config` gives `TlsConfig`. Only ASCII letters and digits survive. */
export function pascalCase(text: string): string {
  return text
    .split(/[^A-Za-z0-9]+/)
    .map((word) => word.charAt(0).toUpperCase() + word.slice(1))
    .join('');
}

/** The names that one module declares. The generator respells names, so it sees only their placeholders. */
export class Names {
  readonly #byPlaceholder = new Map<string, string>();
  /** Each name that is taken, with the last number tried after it. */
  readonly #taken = new Map<string, number>();

  /** Takes `wanted`, with a number after it if need be, and returns its placeholder. */
  declare(wanted: string): string {
    const stem = wanted.slice(0, MAX_LENGTH);
    let name = stem;
    let count = this.#taken.get(stem) ?? 1;
    while (this.#taken.has(name)) name = `${stem}${++count}`;
    this.#taken.set(name, 1).set(stem, count);
    const placeholder = `T${this.#byPlaceholder.size}`;
    this.#byPlaceholder.set(placeholder, name);
    return placeholder;
  }

  /** The name behind a placeholder. Any other word is returned as it is. */
  resolve(word: string): string {
    return this.#byPlaceholder.get(word) ?? word;
  }
}
