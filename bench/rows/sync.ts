// The rows on a real server with 10,000 pods.
import { readFile, writeFile } from 'node:fs/promises';
import { parse } from 'yaml';
import { type Figure, medians } from '../figures.ts';
import { runGo } from '../go-peer.ts';
import { type Lab, onItsPath, seedPods } from '../lab.ts';
import type { CacheJob } from '../subjects/cache.ts';
import { heldPerObject, type Library, REPLICAS, withCache } from './cache.ts';

const PODS = 10_000;
const SELECT = ['metadata.labels', 'spec.nodeName', 'status.conditions'];

type Sample = Record<'ms' | 'held' | 'peakRss', number>;
type Take = () => Promise<Sample>;

function node(lab: Lab, library: Library, job?: Partial<CacheJob>): Take {
  const take: Take = () =>
    withCache(lab, library, { kubeconfig: lab.plane.kubeconfig, ...job }, async (cache) => {
      const { ms } = await cache.call('sync');
      return { ms, peakRss: cache.peakRss(), held: await heldPerObject(cache, PODS) };
    });
  // client-node cannot stream.
  return library === 'kinform' ? () => onItsPath(lab, 'pods', take) : take;
}

/** Call it while the server has no pods: what Go holds then is not counted. */
async function go(lab: Lab): Promise<Take> {
  const empty = await runGo(lab);
  return async () => {
    const { ms, peakRss, heapBytes } = await onItsPath(lab, 'pods', () => runGo(lab));
    return { ms, peakRss, held: (heapBytes - empty.heapBytes) / PODS };
  };
}

/** Needs a lab that streams. */
export async function sync(lab: Lab): Promise<Figure[]> {
  const takers = { ours: node(lab, 'kinform'), 'client-go': await go(lab), 'client-node': node(lab, 'client-node') };
  await seedPods(lab, PODS, REPLICAS);
  const all = await medians(lab.runs, { ...takers, selected: node(lab, 'kinform', { select: SELECT }) });
  const versus = (
    name: 'client-go' | 'client-node',
    key: keyof Sample,
    atMost?: number,
  ): Omit<Figure, 'name' | 'unit'> => ({
    ours: all.ours[key],
    peer: { name, value: all[name][key] },
    ...(atMost && { target: { atMost } }),
  });
  return [
    { name: 'First sync by streaming', unit: 'ms', ...versus('client-go', 'ms', 0.65) },
    { name: 'First sync by streaming', unit: 'ms', ...versus('client-node', 'ms', 0.35) },
    { name: 'Held a pod', unit: 'bytes', ...versus('client-go', 'held', 0.15) },
    { name: 'Held a pod', unit: 'bytes', ...versus('client-node', 'held') },
    { name: 'Peak RSS', unit: 'bytes', ...versus('client-go', 'peakRss', 0.6) },
    { name: 'Peak RSS', unit: 'bytes', ...versus('client-node', 'peakRss') },
    { name: 'Held a pod, with `select`', unit: 'bytes', ours: all.selected.held, target: { atMost: 1000 } },
  ];
}

/** kube-controller-manager never asks for gzip. */
export async function list(lab: Lab): Promise<Figure[]> {
  const config = parse(await readFile(lab.plane.kubeconfig, 'utf8'));
  config.clusters[0].cluster['disable-compression'] = true;
  const kubeconfig = lab.workspace.path('uncompressed.kubeconfig');
  await writeFile(kubeconfig, JSON.stringify(config));
  const takers = { plain: node(lab, 'kinform', { kubeconfig }), go: await go(lab), gzip: node(lab, 'kinform') };
  await seedPods(lab, PODS, REPLICAS);
  const { plain, gzip, go: theirs } = await medians(lab.runs, takers);
  return [
    {
      name: 'First sync by a list without gzip',
      unit: 'ms',
      ours: plain.ms,
      peer: { name: 'client-go', value: theirs.ms },
      target: { atMost: 0.8 },
    },
    { name: 'First sync by a list with gzip', unit: 'ms', ours: gzip.ms, peer: { name: 'without', value: plain.ms } },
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
