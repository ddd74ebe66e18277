import { EventMeter, heldBytes, readAll, startTiming, type Timing, watchStalls } from './meters.ts';

export interface CacheJob {
  readonly kubeconfig: string;
  readonly clientNode?: string;
  readonly select?: readonly string[];
}

/** A pod cache in one library or the other. */
export interface PodCache {
  /** Resolves once every pod is held. */
  start(onEvent: () => void): Promise<void>;
  list(): readonly unknown[];
  relist?(): Promise<void>;
}

export type CacheCommands = {
  /** Imports and connects, which is not timed. */
  prepare(job: CacheJob): Promise<void>;
  sync(): Promise<Timing>;
  /** What the process holds beyond what it held before `sync`. */
  held(): Promise<{ readonly pods: number; readonly bytes: number }>;
  events(count: number): Promise<Timing>;
  relist(): Promise<void>;
  ping(): void;
  watchStalls(): void;
  longestStall(): Promise<number>;
};

/** The same measurements for either library. */
export function cacheCommands(create: (job: CacheJob) => Promise<PodCache>): CacheCommands {
  const meter = new EventMeter();
  let cache: PodCache;
  let baseline: number;
  let longestStall: () => Promise<number>;
  return {
    async prepare(job) {
      cache = await create(job);
      baseline = await heldBytes();
    },
    async sync() {
      const stop = startTiming();
      await cache.start(meter.count);
      return stop();
    },
    async held() {
      readAll(cache.list());
      return { bytes: (await heldBytes()) - baseline, pods: cache.list().length };
    },
    events: (count) => meter.expect(count),
    relist: async () => cache.relist?.(),
    ping() {},
    watchStalls() {
      longestStall = watchStalls();
    },
    longestStall: () => longestStall(),
  };
}
