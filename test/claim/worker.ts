// One of the racing processes. Each line of input is a step for it to take, and it answers each with a line.
import { createInterface } from 'node:readline';
import { connect, Pod, Pool } from 'kinform';

const kube = await connect();
let pool: Pool<Pod>;
for await (const line of createInterface({ input: process.stdin })) {
  const { namespace, owners, keys } = JSON.parse(line);
  if (namespace) {
    pool = new Pool(kube, Pod, { namespace, selector: 'pool=warm', label: 'claimed-by' });
    await pool.start();
    console.log('"ready"');
  } else {
    const claims = await Promise.all(
      owners.map((owner, at) => pool.tryClaim(owner, { key: keys?.[at], timeoutMs: 120_000 })),
    );
    await pool.stop();
    console.log(
      JSON.stringify(
        claims.flatMap((claim, at) => (claim ? [[claim.object.metadata.name, (keys ?? owners)[at]]] : [])),
      ),
    );
  }
}
await kube.close();
