// Takes a controller's keys from its queue, and starts no more runs than its concurrency allows.
import { abortable } from '../core/abort.ts';
import { nextSlot } from '../core/event-loop.ts';
import type { WorkQueue } from '../queue/work-queue.ts';
import { WorkerSlot, WorkerSlots } from './worker-slots.ts';

export interface WorkersSetup {
  readonly queue: WorkQueue;
  readonly concurrency: number;
  readonly signal: AbortSignal;
  /** No run starts while this gives a promise. It must not reject. */
  readonly pause: () => Promise<unknown> | undefined;
}

/** Starts the run of a taken key, and sees to the queue's `done`. Undefined if the key did not run. */
export type StartRun = (key: string, slot: WorkerSlot) => Promise<void> | undefined;

/** Takes keys until the signal aborts, and resolves once the runs in progress have ended. */
export async function runWorkers({ queue, concurrency, signal, pause }: WorkersSetup, start: StartRun): Promise<void> {
  const slots = new WorkerSlots(concurrency);
  const running = new Set<Promise<void>>();
  /** Resolves when the run has ended, or has given up its slot to wait for a slow cluster. */
  const begin = (key: string): Promise<void> =>
    new Promise((vacated, failed) => {
      const slot = new WorkerSlot(slots, vacated);
      const work = start(key, slot);
      if (!work) return slot.end();
      running.add(work);
      work.then(() => {
        running.delete(work);
        slot.end();
      }, failed);
    });
  const worker = async (): Promise<void> => {
    for (let key = await queue.take({ signal }); key !== undefined; key = await queue.take({ signal })) {
      const turn = slots.acquire();
      if (turn) await turn;
      // Without this, busy runs would keep the event loop from turning, and the Lease from being renewed.
      await nextSlot();
      for (let paused = pause(); paused && !signal.aborted; paused = pause()) {
        await abortable(paused, signal).catch(() => {});
        await nextSlot();
      }
      if (signal.aborted) return slots.release();
      await begin(key);
    }
  };
  await Promise.all(Array.from({ length: concurrency }, worker));
  await Promise.all(running);
}
