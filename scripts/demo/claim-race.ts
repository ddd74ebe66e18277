import { Namespace, Pod, Pool } from 'kinform';
import type { Scene, Stage } from './scene.ts';

const NAMESPACE = 'jobs';
const LABEL = 'claimed-by';
const PODS = 4;
const CLAIMERS = 7;

export const claimRace: Scene = {
  title: 'Claims that never collide',
  async play({ plane, kube, screen, signal }: Stage): Promise<void> {
    await kube.create(Namespace, { metadata: { name: NAMESPACE } }, { signal });
    for (let index = 1; index <= PODS; index++) {
      const metadata = { namespace: NAMESPACE, name: `warm-${index}`, labels: { pool: 'warm' } };
      const spec = { containers: [{ name: 'worker', image: 'example.com/worker:1' }] };
      await kube.create(Pod, { metadata, spec }, { signal });
    }

    screen.say(`> ${CLAIMERS} jobs, each with its own connection and cache, race for ${PODS} warm pods.`);
    const clients = await Promise.all(Array.from({ length: CLAIMERS }, () => plane.connect()));
    const pools = clients.map(
      (client) => new Pool(client, Pod, { namespace: NAMESPACE, selector: 'pool=warm', label: LABEL }),
    );
    const winners: string[] = [];
    try {
      await Promise.all(pools.map((pool) => pool.start({ signal })));
      await Promise.all(
        pools.map(async (pool, index) => {
          const job = `job-${index + 1}`;
          const name = (await pool.tryClaim(job, { signal }))?.object.metadata.name;
          screen.say(`${job} ${name ? `got ${name}` : 'found none free'}`);
          if (name) winners.push(`${name}=${job}`);
        }),
      );
    } finally {
      await Promise.all(pools.map((pool) => pool.stop()));
      await Promise.all(clients.map((client) => client.close()));
    }

    const { items } = await kube.list(Pod, { namespace: NAMESPACE, signal });
    const holders = items.map(({ metadata }) => `${metadata.name}=${metadata.labels?.[LABEL]}`);
    if (`${holders.sort()}` !== `${winners.sort()}`)
      throw new Error(`the jobs got ${winners}, but the server has ${holders}`);
    screen.say('> The server agrees: every pod has exactly one owner.');
  },
};
