// The rows on a replayed server.
import { type Figure, medians } from '../figures.ts';
import type { Lab } from '../lab.ts';
import { type Replay, withReplay } from '../replay.ts';
import type { Updates } from '../replay-pods.ts';
import type { Timing } from '../subjects/meters.ts';
import { type Cache, heldPerObject, type Library, REPLICAS, withCache } from './cache.ts';

const PODS = 10_000;

function replaying<T>(
  lab: Lab,
  library: Library,
  pods: number,
  work: (cache: Cache, replay: Replay) => Promise<T>,
): Promise<T> {
  return withReplay(lab, { pods, replicas: REPLICAS }, (replay) =>
    withCache(lab, library, { kubeconfig: replay.kubeconfig }, (cache) => work(cache, replay)),
  );
}

async function deliver(cache: Cache, replay: Replay, updates: Updates, ahead?: boolean): Promise<Timing> {
  const delivered = cache.call('events', updates.count);
  // Commands are taken in order, so the count has begun once another is answered.
  await cache.call('ping');
  return (await Promise.all([delivered, replay.play(updates, ahead)]))[0];
}

export async function updates(lab: Lab): Promise<Figure[]> {
  const count = 50_000;
  const take = (library: Library) => (): Promise<Timing> =>
    replaying(lab, library, PODS, async (cache, replay) => {
      await cache.call('sync');
      return deliver(cache, replay, { count }, true);
    });
  const { ours, theirs } = await medians(Math.min(lab.runs, 3), { ours: take('kinform'), theirs: take('client-node') });
  const versus = (of: (timing: Timing) => number): Pick<Figure, 'ours' | 'peer'> => ({
    ours: of(ours),
    peer: { name: 'client-node', value: of(theirs) },
  });
  return [
    {
      name: 'Update events a second',
      unit: 'count',
      ...versus(({ ms }) => (count * 1000) / ms),
      target: { atLeast: 4 },
    },
    { name: 'CPU time an update', unit: 'µs', ...versus(({ cpuMs }) => (cpuMs * 1000) / count) },
  ];
}

export async function scale(lab: Lab): Promise<Figure[]> {
  const take = (pods: number) => (): Promise<Record<'micros' | 'held' | 'stall' | 'syncRss' | 'relistRss', number>> =>
    replaying(lab, 'kinform', pods, async (cache) => {
      await cache.call('watchStalls');
      const { ms } = await cache.call('sync');
      const syncRss = cache.peakRss();
      await cache.call('relist');
      const stall = await cache.call('longestStall');
      return {
        micros: (ms * 1000) / pods,
        stall,
        syncRss,
        relistRss: cache.peakRss(),
        held: await heldPerObject(cache, pods),
      };
    });
  const { small, large } = await medians(Math.min(lab.runs, 3), { small: take(15_000), large: take(150_000) });
  const versus = (key: 'micros' | 'held'): Omit<Figure, 'name' | 'unit'> => ({
    ours: large[key],
    peer: { name: 'at 15,000', value: small[key] },
    target: { atMost: 1.3 },
  });
  return [
    { name: '150,000 pods: sync time a pod', unit: 'µs', ...versus('micros') },
    { name: '150,000 pods: held a pod', unit: 'bytes', ...versus('held') },
    { name: '150,000 pods: longest stall', unit: 'ms', ours: large.stall, target: { atMost: 100 } },
    {
      name: '150,000 pods: peak RSS after a relist',
      unit: 'bytes',
      ours: large.relistRss,
      peer: { name: 'before it', value: large.syncRss },
    },
  ];
}

export function churn(lab: Lab): Promise<Figure[]> {
  return replaying(lab, 'kinform', PODS, async (cache, replay) => {
    await cache.call('sync');
    const first = await heldPerObject(cache, PODS);
    let most = 0;
    for (let tenth = 0; tenth < 10; tenth++) {
      await deliver(cache, replay, { count: 100_000, churn: true });
      most = Math.max(most, await heldPerObject(cache, PODS));
    }
    const peer = { name: 'before them', value: first };
    return [{ name: '1,000,000 updates: most held a pod', unit: 'bytes', ours: most, peer, target: { atMost: 1.1 } }];
  });
}
