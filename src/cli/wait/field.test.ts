import { expect, test } from 'vitest';
import { hasField, parseField } from './field.ts';

test.each([
  ['', 'Expected a field'],
  ['{.a', 'Expected "}" at character 4'],
  ['{.a}=', 'Write jsonpath=PATH'],
  ['{range .a[*]}{.b}{end}', 'Write jsonpath=PATH'],
  ['{.a[?(@.b[?(@.c)])]}', 'cannot hold another filter'],
  ['{.a[?(@.b==1 || @.b==2)]}', 'Expected ")]" at character 14'],
  ['.a'.repeat(2049), 'may have 4096 characters'],
])('refuses path %# and says why', (text, why) => {
  expect(() => parseField(text)).toThrow(why);
});

test('stops a path that multiplies its values', () => {
  const nested = JSON.parse(`${'['.repeat(40)}${']'.repeat(40)}`);
  expect(() => hasField({ nested }, parseField(`.nested${'[0,0]'.repeat(21)}`))).toThrow('more than 1000000 values');
});

test('does not take a large integer for its neighbour', () => {
  const object = JSON.parse('{"n":9007199254740993}');
  expect(hasField(object, parseField('.n=1'))).toBe(false);
  expect(() => hasField(object, parseField('.n=9007199254740992'))).toThrow('not exact');
});
