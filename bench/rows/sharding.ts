// The rows on what sharding gains: how fast replicas get through 10,000 keys, and how evenly they divide them.
import { type Figure, format, medians } from '../figures.ts';
import type { Lab } from '../lab.ts';
import { deploy, Replicas } from '../replicas.ts';

const KEYS = 10_000;
const WAIT_MS = 20;
const CONCURRENCY = 10;

interface Pass {
  readonly perSecond: number;
  /** The most keys that one replica ran. */
  readonly busiest: number;
}

/** Gives a function that starts so many replicas, lets them settle, and then has every key run once. */
async function preparePasses(lab: Lab): Promise<(count: number) => Promise<Pass>> {
  const operator = await deploy(lab, { namespace: 'sharded', fence: false }, KEYS);
  const replicas = new Replicas(lab, await lab.plane.connect(), { ...operator, concurrency: CONCURRENCY });
  return async (count) => {
    await replicas.add(count);
    await replicas.balanced();
    // The first pass takes up the runs that the gain of a shard causes.
    await replicas.runAll(KEYS, 0);
    await replicas.runAll(KEYS, WAIT_MS);
    const byReplica = replicas.live.map((replica) => replica.runs());
    await replicas.removeAll();
    const runs = byReplica.flat();
    const keys = new Set(runs.map(({ key }) => key)).size;
    if (runs.length !== KEYS || keys !== KEYS) throw new Error(`${keys} keys of ${KEYS} ran, in ${runs.length} runs`);
    const ms = Math.max(...runs.map(({ ended }) => ended as number)) - Math.min(...runs.map(({ began }) => began));
    return { perSecond: (KEYS * 1000) / ms, busiest: Math.max(...byReplica.map(({ length }) => length)) };
  };
}

export async function replicas(lab: Lab): Promise<Figure[]> {
  const pass = await preparePasses(lab);
  const { one, four } = await medians(Math.min(lab.runs, 3), { one: () => pass(1), four: () => pass(4) });
  return [
    {
      name: 'Sharding: reconciles a second, 4 replicas',
      unit: 'count',
      ours: four.perSecond,
      peer: { name: 'on 1 replica', value: one.perSecond },
      target: { atLeast: 3.5 },
    },
  ];
}

/** Which shards a replica gets depends on the order of the joins, so this gives the worst of the runs. */
export async function balance(lab: Lab): Promise<Figure[]> {
  const pass = await preparePasses(lab);
  const figures: Figure[] = [];
  for (const count of [4, 7]) {
    let most = 0;
    for (let run = 0; run < Math.min(lab.runs, 3); run++) most = Math.max(most, (await pass(count)).busiest);
    figures.push({
      name: `Sharding: most of ${format('count', KEYS)} keys, ${count} replicas`,
      unit: 'count',
      ours: most,
      peer: { name: 'an even share', value: KEYS / count },
      target: { atMost: 1.25 },
    });
  }
  return figures;
}
