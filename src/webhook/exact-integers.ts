// Kubernetes has 64-bit integers, and a JavaScript number holds 53 bits. A webhook must give back those that it does
// not change, digit for digit. So each gets a nearby number of its own, which becomes its digits again in the answer.

/** An escape, a quote, or a number. It has no nested repetition, so a string of any length takes no stack. */
const TOKEN = /\\.|"|\d[\d.eE+-]*/g;
const LONG_INTEGER = /^\d{16,20}$/;

/** Parses one review, and writes its answer. */
export class ExactJson {
  readonly #digitsOf = new Map<number, string>();

  parse(text: string): unknown {
    const plain = JSON.parse(text);
    if (!/\d{16}/.test(text)) return plain;
    const huge = new Set<string>();
    replaceNumbers(text, (digits) => {
      if (LONG_INTEGER.test(digits) && !Number.isSafeInteger(Number(digits))) huge.add(digits);
      return digits;
    });
    if (huge.size === 0) return plain;
    const standIns = new Map<string, string>();
    let last = 0;
    // The stand-ins keep the order of the integers, so that comparisons come out right.
    for (const digits of [...huge].sort((a, b) => a.length - b.length || (a < b ? -1 : 1))) {
      last = Number(digits) > last ? Number(digits) : last + last * Number.EPSILON;
      standIns.set(digits, String(last));
      this.#digitsOf.set(last, digits);
    }
    return JSON.parse(replaceNumbers(text, (digits) => standIns.get(digits) ?? digits));
  }

  stringify(value: unknown): string {
    const text = JSON.stringify(value);
    if (this.#digitsOf.size === 0) return text;
    return replaceNumbers(text, (digits) => this.#digitsOf.get(Number(digits)) ?? digits);
  }
}

/** Replaces each number, without its sign, that stands outside a string of the valid JSON `text`. */
function replaceNumbers(text: string, replace: (digits: string) => string): string {
  let inString = false;
  return text.replace(TOKEN, (token) => {
    if (token === '"') inString = !inString;
    else if (!inString) return replace(token);
    return token;
  });
}
