import { expect, test } from 'vitest';
import { parseObject, parseOwnership } from './arguments.ts';

test('refuses an owner that is empty or no label value', () => {
  expect(parseOwnership('example.com/by=job-1')).toEqual({ label: 'example.com/by', owner: 'job-1' });
  for (const text of ['by', 'by=', '=me']) expect(() => parseOwnership(text)).toThrow('KEY=OWNER');
  expect(() => parseOwnership('by=a b')).toThrow('is not a value');
});

test('takes an object as one word or two', () => {
  expect(parseObject('pod/a', undefined)).toEqual(parseObject('pod', 'a'));
  for (const text of ['pod', 'pod/', 'pod/a/b']) expect(() => parseObject(text, undefined)).toThrow('name one object');
});
