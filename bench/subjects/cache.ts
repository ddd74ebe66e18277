import type { ResourceDefinition } from '../../src/index.ts';
import type { LeaseReport } from './leader.ts';
import { EventMeter, heldBytes, readAll, startTiming, type Timing, watchStalls } from './meters.ts';

export interface CacheJob {
  readonly kubeconfig: string;
  readonly clientNode?: string;
  readonly select?: readonly string[];
  /** Hold this custom resource, and not pods. */
  readonly custom?: ResourceDefinition;
  /** Also lead an election on this server. */
  readonly leaseKubeconfig?: string;
}

/** A cache in one library or the other. */
export interface MeasuredCache {
  /** Resolves once every object is held. */
  start(onEvent: () => void): Promise<void>;
  list(): readonly unknown[];
  relist?(): Promise<void>;
  readonly lease?: (() => Promise<LeaseReport>) | undefined;
}

export type CacheCommands = {
  /** Imports and connects, which is not timed. */
  prepare(job: CacheJob): Promise<void>;
  sync(): Promise<Timing>;
  /** What the process holds beyond what it held before `sync`. */
  held(): Promise<{ readonly objects: number; readonly bytes: number }>;
  events(count: number): Promise<Timing>;
  relist(): Promise<void>;
  lease(): Promise<LeaseReport>;
  ping(): void;
  watchStalls(): void;
  longestStall(): Promise<number>;
};

/** The same measurements for either library. */
export function cacheCommands(create: (job: CacheJob) => Promise<MeasuredCache>): CacheCommands {
  const meter = new EventMeter();
  let cache: MeasuredCache;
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
      return { bytes: (await heldBytes()) - baseline, objects: cache.list().length };
    },
    events: (count) => meter.expect(count),
    relist: async () => cache.relist?.(),
    lease: () => cache.lease?.() ?? Promise.reject(new Error('the job has no election')),
    ping() {},
    watchStalls() {
      longestStall = watchStalls();
    },
    longestStall: () => longestStall(),
  };
}
