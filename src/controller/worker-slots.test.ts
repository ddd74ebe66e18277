import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { WorkerSlot, WorkerSlots } from './worker-slots.ts';

test('however runs step aside, come back and end, no slot is lost or made', async () => {
  const step = fc.tuple(fc.constantFrom('begin', 'aside', 'back', 'end', 'turn'), fc.nat(5));
  const property = fc.asyncProperty(
    fc.integer({ min: 1, max: 3 }),
    fc.array(step, { maxLength: 60, size: 'max' }),
    async (count, steps) => {
      const slots = new WorkerSlots(count);
      const runs = [];
      for (const [action, index] of steps) {
        const run = runs[index % runs.length];
        if (action === 'begin') {
          void Promise.resolve(slots.acquire()).then(() =>
            runs.push({ slot: new WorkerSlot(slots, () => {}), aside: 0 }),
          );
        } else if (action === 'turn' || !run) await null;
        else if (action === 'end') run.slot.end();
        else if (action === 'aside') {
          run.aside++;
          run.slot.stepAside();
        } else if (run.aside > 0) {
          run.aside--;
          void run.slot.comeBack();
        }
      }
      do {
        for (const { slot } of runs.splice(0)) slot.end();
        await setImmediate();
      } while (runs.length > 0);
      const free = Array.from({ length: count + 1 }, () => slots.acquire() === undefined);
      expect(free).toEqual([...Array(count).fill(true), false]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('a run comes back only when its last slow call has ended, and then waits for a slot', async () => {
  const slots = new WorkerSlots(1);
  slots.acquire();
  const run = new WorkerSlot(slots, () => {});
  run.stepAside();
  run.stepAside();
  await run.comeBack();
  expect(slots.acquire()).toBeUndefined();

  let isBack = false;
  const back = run.comeBack().then(() => (isBack = true));
  await setImmediate();
  expect(isBack).toBe(false);
  slots.release();
  await back;
  expect(slots.acquire()).toBeInstanceOf(Promise);
});

test('two calls of a run that come back while the only slot is taken both go on once the run has it', async () => {
  const slots = new WorkerSlots(1);
  slots.acquire();
  const run = new WorkerSlot(slots, () => {});
  const back = [];
  run.stepAside();
  slots.acquire();
  void run.comeBack().then(() => back.push('first'));
  run.stepAside();
  void run.comeBack().then(() => back.push('second'));
  slots.release();
  await setImmediate();
  expect(back).toEqual(['first', 'second']);
});
