import { expect, test } from 'vitest';
import { FakeClock } from '../../testing/fake-clock.ts';
import { WorkerSlot, WorkerSlots } from '../worker-slots.ts';
import { Bulkhead } from './bulkhead.ts';

test('a cluster counts as slow from a late call until a quick one', async () => {
  const clock = new FakeClock();
  const bulkhead = new Bulkhead(clock, 'east');
  const slots = new WorkerSlots(1);
  /** How long a run holds its worker during a call that takes `ms`. */
  const workerTime = async (ms) => {
    await slots.acquire();
    const began = clock.monotonic();
    let held: number | undefined;
    const worker = new WorkerSlot(slots, () => (held ??= clock.monotonic() - began));
    const run = { key: 'k', worker, draining: new AbortController().signal, putOff: expect.unreachable };
    const call = bulkhead.call(run, () => new Promise((resolve) => clock.after(ms, resolve)));
    await clock.advance(ms);
    await call;
    worker.end();
    return held;
  };
  const times = [];
  for (const ms of [100, 280, 280, 100, 100]) times.push(await workerTime(ms));
  expect(times).toEqual([100, 250, 0, 0, 100]);
});
