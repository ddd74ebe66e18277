import { expect, test } from 'vitest';
import { FakeClock } from '../testing/fake-clock.ts';
import { Correlator } from './correlator.ts';

test('an object gets 25 writes, then one in five minutes that carries the full count', async () => {
  const clock = new FakeClock();
  const correlator = new Correlator(clock);
  const observe = (about = 'a') => correlator.observe({ about, type: 'Normal', reason: 'R', message: 'm' })?.count;
  expect(Array.from({ length: 100 }, () => observe()).filter(Boolean)).toHaveLength(25);
  expect(observe('b')).toBe(1);
  await clock.advance(301_000);
  expect([observe(), observe()]).toEqual([101, undefined]);
});

test('the tenth message for one reason is combined, until ten quiet minutes pass', async () => {
  const clock = new FakeClock();
  const correlator = new Correlator(clock);
  const observe = (message) => correlator.observe({ about: 'a', type: 'Normal', reason: 'R', message }).message;
  expect([...'abcdefghij'].map(observe).slice(-2)).toEqual(['i', '(combined from similar events): j']);
  await clock.advance(600_001);
  expect(observe('k')).toBe('k');
});
