// The row on a million pods, in a process that also leads an election.
import { type Figure, medians } from '../figures.ts';
import type { Lab } from '../lab.ts';
import { withReplay } from '../replay.ts';
import { heldPerObject, REPLICAS, withCache } from './cache.ts';

const FEW = 100_000;
const MANY = 1_000_000;

type Sample = Record<'micros' | 'held' | 'peakRss' | 'termsLost' | 'longestGapMs', number>;

export async function million(lab: Lab): Promise<Figure[]> {
  return [...(await byPath(lab, true)), ...(await byPath(lab, false))];
}

async function byPath(lab: Lab, streams: boolean): Promise<Figure[]> {
  const take = (pods: number): Promise<Sample> =>
    withReplay(lab, { pods, replicas: REPLICAS, streams }, ({ kubeconfig }) =>
      withCache(lab, 'kinform', { kubeconfig, leaseKubeconfig: lab.plane.kubeconfig }, async (cache) => {
        const { ms } = await cache.call('sync');
        const lease = await cache.call('lease');
        return {
          micros: (ms * 1000) / pods,
          ...lease,
          peakRss: cache.peakRss(),
          held: await heldPerObject(cache, pods),
        };
      }),
    );
  const { few } = await medians(Math.min(lab.runs, 3), { few: () => take(FEW) });
  const many = await take(MANY);
  const versus = (key: 'micros' | 'held'): Omit<Figure, 'name' | 'unit'> => ({
    ours: many[key],
    peer: { name: 'at 100,000', value: few[key] },
    target: { atMost: 1.3 },
  });
  const row = `A million pods ${streams ? 'by streaming' : 'by a list'}`;
  return [
    { name: `${row}: sync time a pod`, unit: 'µs', ...versus('micros') },
    { name: `${row}: held a pod`, unit: 'bytes', ...versus('held') },
    { name: `${row}: peak RSS`, unit: 'bytes', ours: many.peakRss, target: { atMost: 4e9 } },
    { name: `${row}: terms lost`, unit: 'count', ours: many.termsLost, target: { atMost: 0 } },
    { name: `${row}: longest renewal gap`, unit: 'ms', ours: many.longestGapMs },
  ];
}
