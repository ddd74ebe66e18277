import { quote, SelectorError } from './label.ts';
import { type Requirement, requirement } from './requirement.ts';

/** A symbol or a word. What lies between matches is the server's whitespace: space, tab, CR and LF. */
const TOKEN = /[=!]=?|[(),<>]|[^=!(),<> \t\r\n]+/g;
const WORD = /^[^=!(),<>]/;
const END = '';

const COMPARISONS = new Map<string, Requirement['operator']>([
  ['=', 'In'],
  ['==', 'In'],
  ['!=', 'NotIn'],
  ['>', 'Gt'],
  ['<', 'Lt'],
]);

/** The terms of a selector in the syntax of `kubectl -l`, in one pass. */
export function parseText(text: string): Requirement[] {
  const tokens = new Tokens(text);
  if (tokens.next === END) return [];
  const terms = [parseTerm(tokens)];
  while (tokens.skip(',')) terms.push(parseTerm(tokens));
  if (tokens.next !== END) throw tokens.expected('"," or the end');
  return terms;
}

function parseTerm(tokens: Tokens): Requirement {
  const negated = tokens.skip('!');
  const key = tokens.word();
  if (key === undefined) throw tokens.expected('a label key');
  if (negated) return requirement(key, 'DoesNotExist', []);
  if (tokens.next === END || tokens.next === ',') return requirement(key, 'Exists', []);
  if (tokens.skip('in')) return requirement(key, 'In', parseList(tokens));
  if (tokens.skip('notin')) return requirement(key, 'NotIn', parseList(tokens));
  const operator = COMPARISONS.get(tokens.next);
  if (!operator) throw tokens.expected('=, ==, !=, <, >, "in" or "notin"');
  tokens.advance();
  return requirement(key, operator, [tokens.word() ?? '']);
}

/** A missing word is the empty value, so `()` holds one value and `(a,)` two. */
function parseList(tokens: Tokens): string[] {
  if (!tokens.skip('(')) throw tokens.expected('"("');
  const values = [tokens.word() ?? ''];
  while (tokens.skip(',')) values.push(tokens.word() ?? '');
  if (!tokens.skip(')')) throw tokens.expected('"," or ")"');
  return values;
}

class Tokens {
  next: string = END;
  readonly #text: string;
  readonly #matches: Iterator<RegExpExecArray, undefined>;
  #position = 0;

  constructor(text: string) {
    this.#text = text;
    this.#matches = text.matchAll(TOKEN);
    this.advance();
  }

  advance(): void {
    const match = this.#matches.next().value;
    this.next = match?.[0] ?? END;
    this.#position = match?.index ?? this.#text.length;
  }

  skip(token: string): boolean {
    if (this.next !== token) return false;
    this.advance();
    return true;
  }

  word(): string | undefined {
    const token = this.next;
    if (!WORD.test(token)) return undefined;
    this.advance();
    return token;
  }

  expected(what: string): SelectorError {
    const found = this.next === END ? 'it ends' : `character ${this.#position + 1} starts ${quote(this.next)}`;
    return new SelectorError(`the selector ${quote(this.#text)} needs ${what} where ${found}`);
  }
}
