// A manager with no options, which says what it has opened and loaded.
import { createRequire } from 'node:module';
import { connect, Manager, Secret } from 'kinform';

const kube = await connect();
const manager = new Manager(kube, { namespaces: process.argv.slice(2) });
manager.controller(Secret).reconcile((_, { failures }) => {
  if (failures === 0) throw new Error('once');
  const servers = process.getActiveResourcesInfo().filter((name) => name === 'TCPServerWrap').length;
  const loaded = Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes('prom-client'));
  console.log(`recovered, servers: ${servers}, prom-client: ${loaded}`);
  return { requeueAfterMs: 600_000 };
});
await manager.run();
