import { expect, test } from 'vitest';
import { FakeClock } from '../testing/fake-clock.ts';
import { HeldKeys } from './held-keys.ts';

test('a key is reported while it waits for a cache, and not while it only waits for its turn afterwards', async () => {
  const clock = new FakeClock();
  const [resumed, reported] = [[], []];
  const held = new HeldKeys({
    clock,
    timeoutMs: 1000,
    resume: (key) => resumed.push(key),
    overdue: (key) => reported.push(key),
  });
  held.hold('waits', [{ confirmed: new Promise(() => {}), describe: () => 'a cache' }]);
  held.hold('resumed', [{ confirmed: Promise.resolve(), describe: () => 'a cache' }]);
  await clock.advance(0);
  await clock.advance(1000);
  expect([resumed, reported]).toEqual([['resumed'], ['waits']]);
});
