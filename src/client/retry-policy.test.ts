import { expect, test } from 'vitest';
import { apiError, ConnectionError } from './errors.ts';
import { parseRetryAfter, retryDelayMs } from './retry-policy.ts';

const refusal = (code: number, status = {}, retryAfterMs?: number) =>
  apiError({ verb: 'get', resource: 'pods' }, { code, ...status }, retryAfterMs);

test.each([
  ['a request that never left', new ConnectionError('', false), true, true],
  ['a lost answer', new ConnectionError('', true), true, false],
  ['overload', refusal(429), true, true],
  ['a 5xx', refusal(503), true, false],
  ['a 5xx with Retry-After', refusal(504, {}, 1000), true, false],
  ['a conflict', refusal(409), false, false],
  ['a spent budget', refusal(429, { details: { causes: [{ reason: 'DisruptionBudget' }] } }), false, false],
  ["a webhook's denial", refusal(429, { message: 'admission webhook "x" denied the request' }), false, false],
])('after %s', (_, error, read, write) => {
  expect([retryDelayMs(error, true, 0) !== undefined, retryDelayMs(error, false, 0) !== undefined]).toEqual([
    read,
    write,
  ]);
});

test('retries end, later if the server invites them', () => {
  expect(retryDelayMs(refusal(503), true, 4)).toBeUndefined();
  expect(retryDelayMs(refusal(429, {}, 5000), true, 4)).toBe(5000);
  expect(retryDelayMs(refusal(429, {}, 5000), true, 10)).toBeUndefined();
});

test('Retry-After is seconds or a date', () => {
  const now = Date.UTC(2025, 0, 1);
  const headers = ['3', 'Wed, 01 Jan 2025 00:00:07 GMT', 'Tue, 31 Dec 2024 00:00:00 GMT', 'soon', undefined];
  expect(headers.map((header) => parseRetryAfter(header, now))).toEqual([3000, 7000, 0, undefined, undefined]);
});
