// Usage: npx tsx examples/warm-pool/main.ts [NAMESPACE]
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'kinform';
import { WarmPool } from './warm-pool.ts';

const kube = await connect();
const namespace = process.argv[2] ?? kube.namespace;
const pool = new WarmPool(kube, { namespace, name: 'workers', spare: 3, image: 'registry.k8s.io/pause:3.10' });
try {
  await pool.start();
  const jobs = Array.from({ length: 6 }, (_, number) => `job-${number}`);
  await Promise.all(
    jobs.map((job) =>
      pool.run(job, async (pod, signal) => {
        console.log(`${job} runs on ${pod.metadata.name}`);
        await sleep(200, undefined, { signal });
      }),
    ),
  );
} finally {
  await pool.stop();
  await kube.close();
}
