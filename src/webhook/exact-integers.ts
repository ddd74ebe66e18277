// Kubernetes has 64-bit integers, and a JavaScript number holds 53 bits. A webhook must give back those that it does
// not change, digit for digit. So each gets a nearby number of its own, which becomes its digits again in the answer.

/** The start of a string, or a number that is long enough to matter. */
const TOKEN = /"|\d[\d.eE+-]{15,}/g;
const LONG_INTEGER = /^[1-9]\d{15,19}$/;

/** Parses one review, and writes its answer. */
export class ExactJson {
  readonly #digitsOf = new Map<number, string>();

  parse(text: string): unknown {
    const huge = new Set<string>();
    replaceNumbers(text, (digits) => {
      if (LONG_INTEGER.test(digits) && !Number.isSafeInteger(Number(digits))) huge.add(digits);
      return digits;
    });
    if (huge.size === 0) return JSON.parse(text);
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

/** Replaces each long number, without its sign, that stands outside the strings of a JSON text. */
function replaceNumbers(text: string, replace: (digits: string) => string): string {
  // `text.replace` would first collect every token, which for a large list takes gigabytes.
  const token = new RegExp(TOKEN);
  let [result, copied] = ['', 0];
  for (let match = token.exec(text); match; match = token.exec(text)) {
    const [found] = match;
    if (found === '"') {
      token.lastIndex = endOfString(text, token.lastIndex);
      continue;
    }
    const replacement = replace(found);
    if (replacement === found) continue;
    result += text.slice(copied, match.index) + replacement;
    copied = token.lastIndex;
  }
  return result + text.slice(copied);
}

/** The position after the closing quote, or the end of the text if there is none. */
function endOfString(text: string, start: number): number {
  for (let at = start; at < text.length; at += text[at] === '\\' ? 2 : 1) if (text[at] === '"') return at + 1;
  return text.length;
}
