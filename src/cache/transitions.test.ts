import { expect, test } from 'vitest';
import { cutShort } from '../client/body.ts';
import { apiError, ConnectionError } from '../client/errors.ts';
import { ConfigError, DecodeError, LimitError, TimeoutError } from '../core/errors.ts';
import { isLasting, MAX_DISPUTED, recover, recoverOptional, type Step, UnfinishedStreamError } from './transitions.ts';

const refusal = (code: number, status = {}, retryAfterMs?: number) =>
  apiError({ verb: 'watch', resource: 'pods' }, { code, ...status }, retryAfterMs);
const tooLarge = refusal(504, { details: { causes: [{ reason: 'ResourceVersionTooLarge' }] } });

test.each<[string, Step, Error, number, Step]>([
  ['a lost watch is resumed only after a check of the history', 'watch', new ConnectionError('', true), 0, 'verify'],
  ['an expired watch needs a full read', 'watch', refusal(410), 0, 'stream'],
  ['so does a resource that went away', 'verify', refusal(404), 0, 'stream'],
  ['a version from the future needs a consistent read', 'watch', tooLarge, 0, 'paginate'],
  ['a server that is down is asked the same again', 'stream', new ConnectionError('', false), 0, 'stream'],
  ['a stream that breaks is tried again', 'stream', new ConnectionError('', true), 9, 'stream'],
  ['a stream that is forbidden gives way to a list, which takes another verb', 'stream', refusal(403), 0, 'list'],
  ['a server that is overloaded is asked for the same list again', 'list', refusal(429), 9, 'list'],
  ['a list that a gateway gives up on gives way to pages', 'list', refusal(502), 0, 'paginate'],
  ['a list that breaks gives way to pages', 'list', new ConnectionError('', true), 0, 'paginate'],
  ['expired pages give way to one list', 'paginate', refusal(410), 0, 'list'],
  ['a poll that fails gives way to a full read', 'poll', new ConnectionError('', false), 0, 'stream'],
  ['an unreadable event is tried again', 'watch', new DecodeError(''), 0, 'verify'],
  ['and then stepped over by a full read', 'watch', new LimitError(''), 2, 'stream'],
  ['so is one that is always cut short', 'watch', cutShort(new DecodeError('')), 2, 'stream'],
  ['a check that is too slow is tried again', 'verify', new TimeoutError(''), 1, 'verify'],
  ['and then gives way to a full read', 'verify', new TimeoutError(''), 2, 'stream'],
])('%s', (_, step, error, failures, next) => {
  expect(recover(step, error, failures)).toMatchObject({ next });
});

test.each([
  [refusal(422), Infinity],
  [refusal(500, { message: 'the required storage feature RequestWatchProgress is disabled' }), Infinity],
  [new UnfinishedStreamError(''), 600_000],
])('a server that cannot stream is no outage: %s', (error, unsupportedMs) => {
  expect(recover('stream', error, 0)).toEqual({ next: 'list', delayMs: 0, unsupportedMs });
});

test('streams that keep breaking give way to a list, and those that are turned away never do', () => {
  const next = (error) => recover('stream', error, 9, 3).next;
  expect([new ConnectionError('', true), refusal(504), new DecodeError('')].map(next)).toEqual([
    'list',
    'list',
    'list',
  ]);
  const turnedAway = [
    ...[401, 429, 502, 503].map((code) => refusal(code)),
    new ConnectionError('', false),
    new ConfigError(''),
  ];
  expect(turnedAway.filter((error) => next(error) !== 'stream')).toEqual([]);
});

test('the delay doubles, with jitter, up to 8 s, and is never less than the server asked for', () => {
  const delays = (failures: number) =>
    Array.from({ length: 50 }, () => recover('watch', refusal(502), failures).delayMs);
  for (const [failures, ceiling] of [
    [0, 100],
    [3, 800],
    [1000, 8000],
  ] as const) {
    expect(Math.min(...delays(failures))).toBeGreaterThanOrEqual(ceiling / 2);
    expect(Math.max(...delays(failures))).toBeLessThanOrEqual(ceiling);
  }
  expect(new Set(delays(3)).size).toBeGreaterThan(1);
  expect(recover('watch', refusal(429, {}, 30_000), 0).delayMs).toBe(30_000);
});

test.each<[string, Step, Error, number, Step | undefined]>([
  ["a full read's 404 is put to discovery", 'list', refusal(404), 0, 'discover'],
  ['until the two have disagreed for too long', 'list', refusal(404), MAX_DISPUTED, undefined],
  ['the 404 after a watch has ended needs a full read', 'verify', refusal(404), 0, 'stream'],
  ["a watch's 404 is a failure, or a list that works would be repeated at once", 'watch', refusal(404), 0, undefined],
  ["discovery's own 404 is a failure", 'discover', refusal(404), 0, undefined],
  ['so is a refusal', 'list', refusal(403), 0, undefined],
])('for an optional resource, %s', (_, step, error, disputed, next) => {
  expect(recoverOptional(step, error, disputed)?.next).toBe(next);
});

test('only what waiting will not mend is lasting', () => {
  expect([refusal(401), refusal(403), refusal(404), new ConfigError('')].filter((e) => !isLasting(e))).toEqual([]);
  expect([refusal(410), refusal(429), refusal(503), new ConnectionError('', false)].filter(isLasting)).toEqual([]);
});
