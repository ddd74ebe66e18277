import { expect, test } from 'vitest';
import { goPattern } from './go-pattern.ts';

test.each([
  [/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\.\d+?$/, String.raw`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\.\d+?$`],
  [/^\p{Lu}[\p{L}\d]/u, String.raw`^\p{Lu}[\p{L}\d]`],
  [/./, String.raw`[^\x{a}\x{d}\x{2028}-\x{2029}]`],
  [/./s, String.raw`[\x{0}-\x{10ffff}]`],
  [/k-/i, String.raw`[Kk]\-`],
  [/k/iu, String.raw`[Kk\x{212a}]`],
  [/\u00e9\cJ\x41/, String.raw`\x{e9}\x{a}A`],
  [/\ud83d\ude00\u{1f601}/u, String.raw`\x{1f600}\x{1f601}`],
  [/(?<name>a)(?:b)/g, '(a)(?:b)'],
  [/a|b/y, '^(?:a|b)'],
  [/(a{10}){100}b{1000}/, '(a{10}){100}b{1000}'],
])('%s is %s', (regex, pattern) => expect(goPattern(regex)).toEqual({ pattern }));

test.each([
  [/a(?=b)/, 'lookahead'],
  [/(?<!a)b/, 'lookbehind'],
  [/(a)\1/, 'backreference'],
  [/(?<a>a)\k<a>/, 'backreference'],
  [/^a/m, 'flag m'],
  [/😀+/, 'flag u'],
  [/a{1001}/, 'repetitions'],
  [/(a{2,11}b){100}/, 'repetitions'],
])('%s has no translation', (regex, why) =>
  expect(goPattern(regex)).toEqual({ obstacle: expect.stringContaining(why) }),
);
