import type { Lab } from '../lab.ts';
import { type Subject, withSubject } from '../subject.ts';
import type { CacheCommands, CacheJob } from '../subjects/cache.ts';

export type Library = 'kinform' | 'client-node';
export type Cache = Subject<CacheCommands>;

export const REPLICAS = 50;

/** Runs `work` on a cache that is ready to start. */
export function withCache<T>(
  lab: Lab,
  library: Library,
  job: CacheJob,
  work: (cache: Cache) => Promise<T>,
): Promise<T> {
  return withSubject<CacheCommands, T>(lab, library, async (cache) => {
    await cache.call('prepare', { ...job, clientNode: lab.tools.clientNode });
    return work(cache);
  });
}

/** The bytes held for each object. It fails unless the cache has them all. */
export async function heldPerObject(cache: Cache, expected: number): Promise<number> {
  const { bytes, objects } = await cache.call('held');
  if (objects !== expected) throw new Error(`the cache has ${objects} objects of ${expected}`);
  return bytes / objects;
}
