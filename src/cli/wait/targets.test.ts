import { expect, test } from 'vitest';
import { UsageError } from '../../core/errors.ts';
import { describeTargets, parseTargets, type SelectionFlags } from './targets.ts';

const read = (line: string, flags: SelectionFlags = {}): string =>
  describeTargets(parseTargets(line.split(' '), flags), flags);

test('reads objects as kubectl takes them', () => {
  expect(read('pod/a deploy/b')).toBe('pod/a, deploy/b');
  expect(read('pods,svc a b')).toBe('pods/a, pods/b, svc/a, svc/b');
  expect(read('pods,svc', { all: true })).toBe('pods, svc');
  expect(read('pods', { selector: 'app', fieldSelector: 'a=b' })).toBe('pods with app and a=b');
  expect(read(`pods${' a'.repeat(23)}`)).toMatch(/pods\/a and 3 more$/);
});

test.each<[string, SelectionFlags?]>([
  ['pods'],
  // An unset shell variable must not select everything.
  ['pods', { selector: '' }],
  ['pods,', { all: true }],
  ['pod/a', { selector: 'app' }],
  ['pods a', { all: true }],
  ['pod/a b'],
  ['pods a pod/b'],
  ['pod/'],
  ['pods '],
  ['pod/a/b'],
])('refuses "%s" with %j', (line, flags) => {
  expect(() => read(line, flags)).toThrow(UsageError);
});
