import { type PerformanceEntry, PerformanceObserver } from 'node:perf_hooks';
import { setTimeout } from 'node:timers/promises';

export interface Timing {
  readonly ms: number;
  readonly cpuMs: number;
}

export function startTiming(): () => Timing {
  const began = performance.now();
  const used = process.cpuUsage();
  return () => {
    const { user, system } = process.cpuUsage(used);
    return { ms: performance.now() - began, cpuMs: (user + system) / 1000 };
  };
}

/** Heap and buffers that survive a collection. */
export async function heldBytes(): Promise<number> {
  for (let round = 0; round < 3; round++) {
    await setTimeout(10);
    gc?.();
  }
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

/** Reads every field once, so that nothing can hide behind a getter. Returns how many there are. */
export function readAll(value: unknown): number {
  if (typeof value !== 'object' || value === null) return 1;
  return Object.values(value).reduce((count: number, item) => count + readAll(item), 0);
}

/** Times a given number of events, from the first to the last. */
export class EventMeter {
  #left = 0;
  #stop: (() => Timing) | undefined;
  #done: (timing: Timing) => void = () => {};

  expect(count: number): Promise<Timing> {
    this.#left = count;
    this.#stop = undefined;
    return new Promise((resolve) => {
      this.#done = resolve;
    });
  }

  readonly count = (): void => {
    if (this.#left === 0) return;
    this.#stop ??= startTiming();
    if (--this.#left === 0) this.#done(this.#stop());
  };
}

/** Watches for gaps between timer ticks. The result gives the longest, less the garbage collection within it. */
export function watchStalls(): () => Promise<number> {
  const collections: PerformanceEntry[] = [];
  const observer = new PerformanceObserver((entries) => collections.push(...entries.getEntries()));
  observer.observe({ entryTypes: ['gc'] });
  const ticks = [performance.now()];
  const timer = setInterval(() => ticks.push(performance.now()), 5);
  return async () => {
    await setTimeout(20);
    clearInterval(timer);
    observer.disconnect();
    return ticks.slice(1).reduce((longest, to, index) => {
      const from = ticks[index] as number;
      const within = collections.filter(({ startTime }) => startTime >= from && startTime < to);
      return Math.max(
        longest,
        within.reduce((gap, { duration }) => gap - duration, to - from),
      );
    }, 0);
  };
}
