// Reads kubectl's dialect of JSONPath, which differs from RFC 9535 in its escapes, filters and shorthands.
import { LimitError, UsageError } from '../../core/errors.ts';

export type Scalar = string | number | boolean;
export type Operator = '==' | '!=' | '<' | '<=' | '>' | '>=';
export type Operand = Path | Scalar;

export type Step =
  | { readonly type: 'key'; readonly key: string }
  | { readonly type: 'index'; readonly index: number }
  | { readonly type: 'slice'; readonly start: number; readonly end: number; readonly stride: number }
  | { readonly type: 'children' | 'descendants' }
  | { readonly type: 'union'; readonly paths: readonly Path[] }
  | { readonly type: 'having'; readonly path: Path }
  | { readonly type: 'comparing'; readonly left: Operand; readonly operator: Operator; readonly right: Operand };

export type Path = readonly Step[];

const MAX_LENGTH = 4096;

const KEY = /(?:\\.|[^\s\\.,[\]{}$@=])+/sy;
const KEY_IN_FILTER = /(?:\\.|[^\s\\.,[\]{}$@=!<>()&|])+/sy;
const QUOTED = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'/sy;

/** Reads the path that `text` starts with. Its braces and its first dot are optional. `rest` is what follows it. */
export function parsePath(text: string): { path: Path; rest: string } {
  return new Parser(text).parse();
}

class Parser {
  readonly #text: string;
  #at = 0;
  #inFilter = false;

  constructor(text: string) {
    this.#text = text;
  }

  parse(): { path: Path; rest: string } {
    const braced = this.#take(/\{/y);
    const first = this.#take(/\$/y) ? undefined : this.#take(KEY);
    const path = [...(first ? [stepOf(first)] : []), ...this.#steps()];
    if (path.length === 0) this.#fail('a field, such as .status.phase');
    if (braced) this.#need(/\}/y, '"}"');
    return { path, rest: this.#text.slice(this.#at) };
  }

  #steps(): Step[] {
    const steps: Step[] = [];
    for (;;) {
      if (this.#take(/\.(?=\.)/y)) steps.push({ type: 'descendants' });
      if (this.#take(/\.(?! )/y)) steps.push(stepOf(this.#need(this.#inFilter ? KEY_IN_FILTER : KEY, 'a key')));
      else if (this.#take(/\[\?\(/y)) steps.push(this.#filter());
      else if (this.#take(/\[/y)) steps.push(this.#subscripts());
      else return steps;
    }
  }

  #subscripts(): Step {
    const paths = [this.#subscript()];
    while (this.#take(/,/y)) paths.push(this.#subscript());
    this.#need(/\]/y, '"]"');
    return { type: 'union', paths };
  }

  #subscript(): Path {
    // As in kubectl, a dot between the quotes still separates keys unless it is escaped.
    const keys = this.#take(/'[^']+'/y)?.slice(1, -1);
    if (keys) return keys.match(/(?:\\.|[^\\.])+/gs)?.map(stepOf) ?? this.#fail('a key');
    const range = this.#need(/\*|(?:-?\d+)?(?::(?:-?\d+)?){1,2}|-?\d+/y, "an index, a slice, * or a 'key'");
    if (/^-?\d+$/.test(range)) return [{ type: 'index', index: Number(range) }];
    const [start, end, stride] = range === '*' ? [] : range.split(':');
    if (stride && Number(stride) < 1) this.#fail('a step of 1 or more');
    return [{ type: 'slice', start: Number(start || 0), end: Number(end || Infinity), stride: Number(stride || 1) }];
  }

  #filter(): Step {
    // Neither does kubectl read one. This also bounds the depth of the parser and of the evaluation.
    if (this.#inFilter) throw new UsageError('A JSONPath filter cannot hold another filter.');
    this.#inFilter = true;
    const left = this.#operand();
    const operator = this.#take(/[=!]=|[<>]=?/y) as Operator | undefined;
    let step: Step;
    if (operator) step = { type: 'comparing', left, operator, right: this.#operand() };
    else step = typeof left === 'object' ? { type: 'having', path: left } : this.#fail('a comparison');
    this.#need(/\)\]/y, operator ? '")]"' : '==, !=, <, <=, >, >= or ")]"');
    this.#inFilter = false;
    return step;
  }

  #operand(): Operand {
    if (this.#take(/[@$]|(?=\.)/y) !== undefined) return this.#steps();
    const quoted = this.#take(QUOTED);
    if (quoted) return this.#unquote(quoted);
    const word = this.#need(/true|false|[-+]?\d+(?:\.\d*)?/y, '@, a quoted string, a number, true or false');
    return word === 'true' || (word !== 'false' && Number(word));
  }

  #unquote(quoted: string): string {
    const forJson = (piece: string): string => (piece === "\\'" ? "'" : piece === '"' ? '\\"' : piece);
    try {
      return JSON.parse(`"${quoted.slice(1, -1).replace(/\\.|"/gs, forJson)}"`);
    } catch {
      this.#at -= quoted.length;
      return this.#fail("a string with JSON's escapes");
    }
  }

  /** Skips spaces, and then consumes `pattern`, which must be sticky, if it comes next. */
  #take(pattern: RegExp): string | undefined {
    while (this.#text[this.#at] === ' ') this.#at++;
    pattern.lastIndex = this.#at;
    const token = pattern.exec(this.#text)?.[0];
    this.#at += token?.length ?? 0;
    if (this.#at > MAX_LENGTH) throw new LimitError(`A JSONPath may have ${MAX_LENGTH} characters.`);
    return token;
  }

  #need(pattern: RegExp, what: string): string {
    return this.#take(pattern) ?? this.#fail(what);
  }

  #fail(what: string): never {
    throw new UsageError(`Expected ${what} at character ${this.#at + 1} of the JSONPath.`);
  }
}

function stepOf(key: string): Step {
  return key === '*' ? { type: 'children' } : { type: 'key', key: key.replace(/\\(.)/gs, '$1') };
}
