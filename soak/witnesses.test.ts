import { expect, test } from 'vitest';
import { OverlapLog, trendsOf } from './witnesses.ts';

test('claims in turn pass, and an overlap is caught even if it is reported late', () => {
  const log = new OverlapLog((thing) => `two claims held ${thing}`);
  for (const [claim, at] of [
    ['a', 1],
    ['a', 2],
    ['b', 5],
    ['b', 6],
  ])
    log.see('seat', claim, at);
  log.see('other seat', 'c', 5.5);
  expect(log.holders).toBe(3);
  expect(() => log.see('seat', 'a', 5.5)).toThrow('two claims held seat');
});

test('steady growth is not flat, warm-up is, and too few samples prove nothing', () => {
  const samples = Array.from({ length: 100 }, (_, at) => ({ bytes: at * 1e5, sockets: at < 20 ? 0 : 50, timers: at }));
  expect(trendsOf(samples).map(({ flat }) => flat)).toEqual([false, true, false]);
  expect(trendsOf([]).some(({ flat }) => flat)).toBe(false);
});
