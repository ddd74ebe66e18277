import { describe, expect, it } from 'vitest';
import { StalledDeletions } from './stalled-deletions.ts';

const eviction = (uid = 'a') => ({ pod: { metadata: { name: uid, uid } }, eviction: true });
/** A cycle begins at 0. */
const at = (seconds: number) => ({ now: seconds * 1000, monotonic: seconds * 1000 });

/** Asks at each of these times, and is admitted unless it must yield. */
function retry(times: number[], stalled = new StalledDeletions()) {
  return times.map((seconds) => {
    const yields = stalled.yields(eviction(), at(seconds));
    if (!yields) stalled.admitted(eviction(), seconds * 1000);
    return yields;
  });
}

describe('a deletion that is admitted and asked for again', () => {
  it.for<[string, number[], boolean]>([
    ['yields after three admissions and 15 s', [30, 35, 40, 45], true],
    ['does not yield after two admissions', [30, 40, 60], false],
    ['does not yield within 15 s', [30, 31, 32, 33, 44], false],
    ['yields until the cycle ends', [30, 35, 40, 100, 179], true],
    ['has a turn as the next cycle begins', [30, 35, 40, 100, 179, 180], false],
    ['still has it after 19 s', [30, 35, 40, 100, 179, 199], false],
    ['yields again after 20 s', [30, 35, 40, 100, 179, 199, 200], true],
    ['yields if it asks once a minute, and misses the turn', [30, 90, 150, 210, 270], true],
    ['is then admitted once it has waited a whole cycle', [30, 90, 150, 210, 270, 330], false],
    ['and yields again after that', [30, 90, 150, 210, 270, 330, 390], true],
    ['is forgotten after a pause of 90 s', [30, 35, 40, 130], false],
  ])('%s', ([, times, yields]) => {
    expect(retry(times).at(-1)).toBe(yields);
  });

  it('does not make another pod yield, or a plain deletion of its own', () => {
    const stalled = new StalledDeletions();
    retry([30, 35, 40], stalled);
    const subjects = [eviction(), eviction('b'), { ...eviction(), eviction: false }];
    expect(subjects.map((subject) => stalled.yields(subject, at(45)))).toEqual([true, false, false]);
  });

  it('is forgotten while an older one goes on', () => {
    const stalled = new StalledDeletions();
    stalled.admitted(eviction('older'), 25_000);
    retry([30, 35, 40], stalled);
    stalled.yields(eviction('older'), at(100));
    expect(stalled.yields(eviction(), at(130))).toBe(false);
  });
});
