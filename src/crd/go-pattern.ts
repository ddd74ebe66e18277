// Rewrites a JavaScript regular expression for the API server, which runs Go's.
import type { Pattern } from './json-schema.ts';

export type Translation = { readonly pattern: string } | { readonly obstacle: string };

type Range = readonly [first: number, last: number];

/** Go refuses a repetition, or nested ones, of more than this. */
const MAX_REPEAT = 1000;
const LAST_CODE_POINT = 0x10ffff;

const GROUP = String.raw`\(\?<?[=!]|\(\?<[^>]*>|\(\?[^:]*:|\(`;
const CLASS = String.raw`\[(?:\\.|[^\]\\])*\]`;
const COUNT = String.raw`\{\d+(?:,\d*)?\}`;
const ESCAPE = String.raw`\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\c[A-Za-z]|\\0[0-7]{0,2}|\\.`;
const UNICODE_ESCAPE = String.raw`\\[upP]\{[^}]*\}|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w`;

/** One character, escape or class that both languages read alike. */
const SAME_ATOM = /^(?:(?![.{}\]\\])[ -~]|\\[dDwWnrtf!-/:-@[-`{-~])$/u;
const SAME_CLASS = /^\[\^?(?!\^)-?(?:(\w)-(\w)|[ !-,./:-@\w^`{-~]|\\[dwnrt!-/:-@[-`{-~])+-?\]$/;
/** A general category such as `\p{L}`. Written out, it would take kilobytes. */
const CATEGORY = /\\[pP]\{[LMNPSZ][a-z]?\}/g;

/** The same test in Go's syntax, or what stands in its way. */
export function goPattern({ source, flags }: Pattern): Translation {
  const unicode = flags.includes('u');
  if (flags.includes('v')) return { obstacle: 'the flag v' };
  if (!unicode && /[\u{10000}-\u{10ffff}]|\\u[dD][89a-fA-F]/u.test(source)) {
    return { obstacle: 'a surrogate without the flag u' };
  }
  const tokens = new RegExp([GROUP, CLASS, COUNT, ...(unicode ? [UNICODE_ESCAPE] : []), ESCAPE, '.'].join('|'), 'gsu');
  let pattern = '';
  /** The most repetitions within each open group, and within the last atom or group. */
  const open: number[] = [1];
  let last = 1;
  for (const [token] of source.matchAll(tokens)) {
    const obstacle = obstacleIn(token, flags);
    if (obstacle) return { obstacle };
    if (token.startsWith('(')) open.push(1);
    const count = /^\{.*?(\d+),?\}$/.exec(token)?.[1];
    last = token === ')' ? (open.pop() ?? 1) : count ? last * Number(count) : 1;
    if (last > MAX_REPEAT) return { obstacle: `more than ${MAX_REPEAT} repetitions` };
    open.push(Math.max(open.pop() ?? 1, last));
    if (token.startsWith('(?<')) pattern += '(';
    else if (count) pattern += token.replace(/\d+/g, (digits) => String(Number(digits)));
    else pattern += /^(?:[()|*+?^$]|\\[bB]$)/.test(token) ? token : atom(token, flags);
  }
  return { pattern: flags.includes('y') ? `^(?:${pattern})` : pattern };
}

/** A pattern that matches exactly one of these strings. */
export function anyOfTexts(texts: readonly string[]): string {
  return `^(${texts.map((text) => [...text].map((it) => literal(it.codePointAt(0) ?? 0)).join('')).join('|')})$`;
}

function obstacleIn(token: string, flags: string): string | undefined {
  if (/^\(\?<?[=!]/.test(token)) return 'a lookahead or lookbehind';
  if (/^\(\?[^:<]/.test(token)) return 'a group with flags';
  if (/^\\[1-9k]/.test(token)) return 'a backreference';
  if (token === '\\c') return 'an unfinished \\c';
  if (/^[$^]/.test(token) && flags.includes('m')) return 'an anchor under the flag m';
  if (/^\\[bB]/.test(token) && flags.includes('i') && flags.includes('u')) return 'a word boundary under the flags iu';
  return undefined;
}

/** Where the languages may differ, as on `.`, `\s` and case, the characters that JavaScript matches are written out. */
function atom(token: string, flags: string): string {
  const plain = flags.includes('u') ? token.replace(CATEGORY, '\\d') : token;
  if (!flags.includes('i') && (SAME_ATOM.test(plain) || SAME_CLASS.test(plain))) return token;
  const ranges = rangesOf(token, flags.replace(/[^isu]/g, ''));
  const [first] = ranges;
  if (ranges.length === 1 && first && first[0] === first[1]) return literal(first[0]);
  const others = complement(ranges);
  const negated = others.length > 0 && (ranges.length === 0 || first?.[0] === 0);
  const members = (negated ? others : ranges).map(([from, to]) => literal(from) + (from < to ? `-${literal(to)}` : ''));
  return `[${negated ? '^' : ''}${members.join('')}]`;
}

/** Runs the atom over every character, in order. */
function rangesOf(token: string, flags: string): Range[] {
  const runs = new RegExp(`(?:${token}){1,4096}`, `g${flags}`);
  const ranges: [number, number][] = [];
  const add = (first: number, last: number): void => {
    const previous = ranges.at(-1);
    // No string on the server holds a surrogate, so a range may span them.
    if (previous && (previous[1] + 1 === first || (previous[1] === 0xd7ff && first === 0xe000))) previous[1] = last;
    else ranges.push([first, last]);
  };
  const unicode = flags.includes('u');
  for (const [run] of characters(unicode ? LAST_CODE_POINT : 0xffff).matchAll(runs)) {
    add(run.codePointAt(0) ?? 0, [...run.slice(-2)].at(-1)?.codePointAt(0) ?? 0);
  }
  // Without the flag u, a character past U+FFFF is matched by its two halves.
  if (!unicode && new RegExp(`^(?:${token}){2}$`, flags).test('\u{10000}')) add(0x10000, LAST_CODE_POINT);
  return ranges;
}

const alphabets = new Map<number, WeakRef<{ readonly text: string }>>();

/** Every character up to `last`. All of Unicode takes 4 MB, so it is kept only until the next collection. */
function characters(last: number): string {
  let { text = '' } = alphabets.get(last)?.deref() ?? {};
  if (text) return text;
  for (let first = 0; first < last; first += 0x800) {
    if (first !== 0xd800) text += String.fromCodePoint(...Array.from({ length: 0x800 }, (_, index) => first + index));
  }
  alphabets.set(last, new WeakRef({ text }));
  return text;
}

function complement(ranges: readonly Range[]): Range[] {
  const gaps = [...ranges, [LAST_CODE_POINT + 1]].map(
    ([first = 0], index): Range => [(ranges[index - 1]?.[1] ?? -1) + 1, first - 1],
  );
  return gaps.filter(([first, last]) => first <= last);
}

function literal(code: number): string {
  if (code < 0x20 || code > 0x7e) return `\\x{${code.toString(16)}}`;
  return String.fromCharCode(code).replace(/[\\^$.*+?()[\]{}|-]/, '\\$&');
}
