const MAX_LENGTH = 120;

/** `tls-config` gives `TlsConfig`. Only ASCII letters and digits survive. */
export function pascalCase(text: string): string {
  return text
    .split(/[^A-Za-z0-9]+/)
    .map((word) => word.charAt(0).toUpperCase() + word.slice(1))
    .join('');
}

/** The names that one module declares. */
export class Names {
  /** Each name that is taken, with the last number tried after it. */
  readonly #taken = new Map<string, number>();

  /** Takes `wanted`, with a number after it if need be, and returns the name. */
  declare(wanted: string): string {
    const stem = wanted.slice(0, MAX_LENGTH);
    let name = stem;
    let count = this.#taken.get(stem) ?? 1;
    while (this.#taken.has(name)) name = `${stem}${++count}`;
    this.#taken.set(name, 1).set(stem, count);
    return name;
  }
}
