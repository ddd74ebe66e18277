import { describe, expect, test } from 'vitest';
import { LimitError } from '../core/errors.ts';
import { MAX_SELECTOR_LENGTH } from '../core/limits.ts';
import { checkLabel, formatSelector, matchesSelector, parseSelector, SelectorError } from './index.ts';

describe('text', () => {
  test.each([
    ['', ''],
    [' \t\r\n', ''],
    ['b == 2 , a=1,a in (1)', 'a=1,b=2'],
    ['a notin(y,x,y)', 'a notin (x,y)'],
    ['a notin (x)', 'a!=x'],
    ['! a,b', '!a,b'],
    ['a=,b!=', 'a=,b!='],
    ['a in ()', 'a='],
    ['a in (x,)', 'a in (,x)'],
    ['in in (in,notin),notin', 'in in (in,notin),notin'],
    ['example.com/a>007,b<9223372036854775807', 'b<9223372036854775807,example.com/a>007'],
  ])('%j is %j', (text, canonical) => {
    expect(formatSelector(text)).toBe(canonical);
    expect(parseSelector(canonical)).toEqual(parseSelector(text));
  });

  test.each([
    ['a,', 'needs a label key where it ends'],
    ['a b', 'where character 3 starts "b"'],
    ['!a=b', 'needs "," or the end'],
    ['a in x', 'needs "("'],
    ['a in (x y)', 'needs "," or ")"'],
    ['a===b', 'needs "," or the end'],
    ['a>x', 'whole number'],
    ['a>9223372036854775808', 'whole number'],
    ['a>-1', 'not a value'],
    ['a="b"', 'not a value'],
    ['a=b\0,c=d', 'not a value'],
    ['Example.com/a', 'not a label key'],
    ['a/b/c', 'not a label key'],
    ['__proto__', 'not a label key'],
  ])('%j is refused', (text, message) => {
    expect(() => parseSelector(text)).toThrow(SelectorError);
    expect(() => parseSelector(text)).toThrow(message);
  });

  test('the longest selector parses, and a longer one is refused in either form', () => {
    const values = Array.from({ length: 200_000 }, (_, i) => `v${i}`);
    const text = `a in (${values.join(',')})`.padEnd(MAX_SELECTOR_LENGTH);
    const parsed = parseSelector(text);
    expect(values.every((a) => matchesSelector(parsed, { a }))).toBe(true);
    expect(() => parseSelector(`${text} `)).toThrow(LimitError);
    const long = values.slice(0, 40_000).map((value) => value.padEnd(63, 'x'));
    expect(() => parseSelector({ matchExpressions: [{ key: 'a', operator: 'In', values: long }] })).toThrow(LimitError);
    expect(() => parseSelector('-'.repeat(MAX_SELECTOR_LENGTH))).toThrow(/^.{100,400}$/);
  });
});

describe('LabelSelector', () => {
  test('has the same text as its string form', () => {
    const matchExpressions = [
      { key: 'c', operator: 'NotIn', values: ['2', '1'] },
      { key: 'b', operator: 'DoesNotExist', values: [] },
      { key: 'd', operator: 'Exists' },
    ];
    expect(formatSelector({ matchLabels: { a: '1' }, matchExpressions })).toBe(
      formatSelector('d,c notin (1,2),a=1,!b'),
    );
    expect(formatSelector({ matchLabels: null, matchExpressions: null })).toBe('');
  });

  test.each([
    [{ app: 'web' }, 'put plain labels under "matchLabels"'],
    [null, 'not null'],
    [undefined, 'not undefined'],
    [['a=b'], 'a string or a LabelSelector'],
    [{ matchLabels: new Map([['a', 'b']]) }, 'must map'],
    [{ matchLabels: { a: undefined } }, 'must be a string'],
    [{ matchLabels: { a: 'x,b=y' } }, 'not a value'],
    [{ matchExpressions: {} }, 'must be a list'],
    [{ matchExpressions: [null] }, 'must be In, NotIn'],
    [{ matchExpressions: [{ key: 'a', operator: 'Gt', values: ['1'] }] }, 'must be In, NotIn'],
    [{ matchExpressions: [{ key: 'a', operator: 'In' }] }, 'one or more'],
    [{ matchExpressions: [{ key: 'a', operator: 'In', values: 'x' }] }, 'one or more'],
    [{ matchExpressions: [{ key: 'a', operator: 'Exists', values: ['x'] }] }, 'no values'],
  ])('%j is refused, not taken to match everything', (selector, message) => {
    expect(() => matchesSelector(selector, {})).toThrow(message);
  });
});

test.each([
  ['', undefined, true],
  ['a!=x', undefined, true],
  ['a!=x', { a: 'x' }, false],
  ['a=', {}, false],
  ['a=', { a: '' }, true],
  ['constructor', {}, false],
  ['!toString', {}, true],
  ['constructor=x', { constructor: 'x' }, true],
  ['a>9007199254740992', { a: '9007199254740993' }, true],
  ['a<5', { a: '5' }, false],
  ['a<5', { a: '0x1' }, false],
])('%j on %j is %s', (selector, labels, matches) => {
  expect(matchesSelector(selector, labels)).toBe(matches);
});

test('checkLabel holds the limits on length', () => {
  checkLabel(`${'p'.repeat(253)}/${'n'.repeat(63)}`, 'v'.repeat(63));
  expect(() => checkLabel(`${'p'.repeat(254)}/n`)).toThrow('not a label key');
  expect(() => checkLabel('n'.repeat(64))).toThrow('not a label key');
  expect(() => checkLabel('n', 'v'.repeat(64))).toThrow('not a value');
  expect(() => checkLabel('n', 'v\n')).toThrow('not a value');
});
