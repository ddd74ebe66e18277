// The rows on a real server with 10,000 pods.
import { type Figure, medians } from '../figures.ts';
import { runGo } from '../go-peer.ts';
import { type Lab, seedPods } from '../lab.ts';
import { heldPerPod, type Library, REPLICAS, withCache } from './cache.ts';

const PODS = 10_000;
const SELECT = ['metadata.labels', 'spec.nodeName', 'status.conditions'];

type Take = () => Promise<Record<'ms' | 'held' | 'peakRss', number>>;

function node(lab: Lab, library: Library, select?: string[]): Take {
  return () =>
    withCache(lab, library, { kubeconfig: lab.plane.kubeconfig, select }, async (cache) => {
      const { ms } = await cache.call('sync');
      return { ms, peakRss: cache.peakRss(), held: await heldPerPod(cache, PODS) };
    });
}

/** Call it while the server has no pods: what Go holds then is not counted. */
async function go(lab: Lab): Promise<Take> {
  const empty = await runGo(lab);
  return async () => {
    const { ms, peakRss, heapBytes } = await runGo(lab);
    return { ms, peakRss, held: (heapBytes - empty.heapBytes) / PODS };
  };
}

export async function sync(lab: Lab): Promise<Figure[]> {
  const takers = { ours: node(lab, 'kinform'), 'client-go': await go(lab), 'client-node': node(lab, 'client-node') };
  await seedPods(lab, PODS, REPLICAS);
  const all = await medians(lab.runs, { ...takers, selected: node(lab, 'kinform', SELECT) });
  const versus = (
    name: 'client-go' | 'client-node',
    key: keyof typeof all.ours,
    atMost?: number,
  ): Omit<Figure, 'name' | 'unit'> => ({
    ours: all.ours[key],
    peer: { name, value: all[name][key] },
    ...(atMost && { target: { atMost } }),
  });
  return [
    { name: 'First sync', unit: 'ms', ...versus('client-go', 'ms', 0.8) },
    { name: 'First sync', unit: 'ms', ...versus('client-node', 'ms', 0.35) },
    { name: 'Held a pod', unit: 'bytes', ...versus('client-go', 'held', 0.25) },
    { name: 'Held a pod', unit: 'bytes', ...versus('client-node', 'held') },
    { name: 'Peak RSS', unit: 'bytes', ...versus('client-go', 'peakRss', 0.6) },
    { name: 'Peak RSS', unit: 'bytes', ...versus('client-node', 'peakRss') },
    { name: 'Held a pod, with `select`', unit: 'bytes', ours: all.selected.held, target: { atMost: 1000 } },
  ];
}

export async function unique(lab: Lab): Promise<Figure[]> {
  const takers = { ours: node(lab, 'kinform'), go: await go(lab) };
  await seedPods(lab, PODS, 1);
  const all = await medians(Math.min(lab.runs, 3), takers);
  const peer = { name: 'client-go', value: all.go.held };
  return [
    { name: 'Held a pod, no two of one workload', unit: 'bytes', ours: all.ours.held, peer, target: { atMost: 0.75 } },
  ];
}
