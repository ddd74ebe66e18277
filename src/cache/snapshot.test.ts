import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Scope, sleep } from '../core/abort.ts';
import { systemClock } from '../core/clock.ts';
import { streamed } from './snapshot.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const added = { type: 'ADDED', object: {} };
const end = { type: 'BOOKMARK', resourceVersion: '7', initialEventsEnd: true };

/** What comes of a streaming list that brings `batch` every `ms`, and its closing bookmark after `totalMs`. */
async function outcome(batch, ms, totalMs) {
  const scope = new Scope();
  async function* batches() {
    yield [];
    for (let at = 0; at < totalMs; at += ms) yield await sleep(systemClock, ms, scope.signal).then(() => batch);
    yield [end];
  }
  const store = { stage: () => ({ apply: () => {} }) };
  const result = streamed(store, batches(), scope).then(
    () => 'synced',
    ({ name }) => name,
  );
  await vi.advanceTimersByTimeAsync(totalMs + ms);
  return result;
}

test.each([
  ['a few objects a second', [added], 400, 30_000],
  ['a part of an object every few seconds', [], 4000, 200_000],
  ['many objects for minutes', Array(50).fill(added), 1000, 200_000],
])('a streaming list that brings %s is read to its end', async (_, batch, ms, totalMs) => {
  expect(await outcome(batch, ms, totalMs)).toBe('synced');
});

test.each([
  ['nothing', [], 6000, 6000],
  ['changes', [added, { type: 'MODIFIED', object: {} }], 100, 6000],
  ['new objects one by one for over a minute', [added], 1000, 70_000],
])('a streaming list that brings %s in place of its closing bookmark is given up', async (_, batch, ms, totalMs) => {
  expect(await outcome(batch, ms, totalMs)).toBe('UnfinishedStreamError');
});
