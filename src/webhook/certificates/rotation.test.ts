import { expect, test } from 'vitest';
import { createAuthority } from '../../server/issuer.ts';
import { BACKDATE_MS, rotationStep } from './rotation.ts';

const [MINUTE, DAY] = [60_000, 86_400_000];
const made = Date.UTC(2030, 0, 1);
const validity = { notBefore: new Date(made - BACKDATE_MS), notAfter: new Date(made + 300 * DAY) };
const [current, next] = await Promise.all([createAuthority('a', validity), createAuthority('b', validity)]);
const previous = next.cert;
const promoted = { action: 'store', authorities: { current: next, previous: current.cert } };

test.each([
  ['a young authority waits for two thirds of its life', { current }, 0, 0, { action: 'wait', ms: 200 * DAY }],
  ['and then gets a successor', { current }, 200, 0, { action: 'prepare' }],
  [
    'which is not used before it has been trusted for an overlap',
    { current, next },
    250,
    9,
    { action: 'wait', ms: MINUTE },
  ],
  ['and is used after', { current, next }, 250, 10, promoted],
  ['or at once, if the current one has expired', { current, next }, 300, 0, promoted],
  ['an old authority stays trusted for an overlap', { current, previous }, 0, 9, { action: 'wait', ms: MINUTE }],
  ['and is then dropped', { current, previous }, 0, 10, { action: 'store', authorities: { current } }],
  ['a renewal does not wait for that', { current, previous }, 400, 0, { action: 'prepare' }],
])('%s', (_, authorities, days, publishedMinutes, step) => {
  expect(rotationStep(authorities, made + days * DAY, publishedMinutes * MINUTE)).toEqual(step);
});
