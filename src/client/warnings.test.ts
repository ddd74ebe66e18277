import { expect, test } from 'vitest';
import { silentLogger } from '../core/logger.ts';
import { parseWarnings, Warnings } from './warnings.ts';

const action = { verb: 'get', resource: 'pods' };

test.for([
  [String.raw`299 - "unknown field \"a\\b\""`, [String.raw`unknown field "a\b"`]],
  ['299 - "a, b", 299 host:80 "c" "Sat, 25 Aug 2012 23:34:45 GMT",299 - "d"', ['a, b', 'c', 'd']],
  [String.raw`299 - "a\", 299 - \"b"`, ['a", 299 - "b']],
  ['110 cache "Response is Stale", 299 - "", 299 - "a"', ['a']],
  ['299 - "a", 299 - "never closed', ['a']],
  ['deprecated', []],
] as const)('parses %s', ([header, texts]) => {
  expect(parseWarnings(header)).toEqual(texts);
});

test('a warning cannot steer a terminal', () => {
  const shown: string[] = [];
  const header = Buffer.from('299 - "é\x9b2J\u202e\t"').toString('latin1');
  new Warnings((text) => shown.push(text), silentLogger).show(header, action);
  expect(shown).toEqual([String.raw`é\u009b2J\u202e\u0009`]);
});

test('forgets a warning after 5,000 others, unless it keeps coming', () => {
  const shown: string[] = [];
  const warnings = new Warnings((text) => shown.push(text), silentLogger);
  for (let at = 0; at <= 5000; at++) warnings.show(`299 - "always", 299 - "${at}"`, action);
  warnings.show('299 - "0", 299 - "always", 299 - "5000"', action);
  expect(shown.slice(5001)).toEqual(['5000', '0']);
});

test('an onWarning that throws fails no request, and one that is no function is refused', () => {
  const errors: string[] = [];
  const logger = { ...silentLogger, error: (_, message) => errors.push(message) };
  new Warnings(() => JSON.parse('{'), logger).show('299 - "a"', action);
  expect(errors).toEqual(['onWarning failed']);
  expect(() => new Warnings(false, logger)).toThrow('onWarning needs a function');
});
