// A replica that appends its identity to a shared log for as long as it reconciles.
import { ConfigMap, connect, Manager } from 'kinform';

const [namespace, identity, timings] = process.argv.slice(2);
let freeze = false;
process.on('SIGUSR2', () => (freeze = true)).on('SIGCONT', () => (freeze = false));

const kube = await connect({ healthTimeoutMs: 2000 });
const manager = new Manager(kube, {
  namespaces: [namespace],
  leaderElection: { namespace, name: 'lock', identity, ...JSON.parse(timings) },
  onError: (error) => console.error(error),
});
manager.add(() => console.log('synced'), { leaderOnly: false });
manager.add(({ signal }) => {
  console.log('leading');
  signal.addEventListener('abort', () => console.log(`ended: ${signal.reason.name}`));
});
manager.controller(ConfigMap, { labelSelector: 'work' }).reconcile(async (_, ctx) => {
  for (let write = 0; write < 3; write++) {
    await ctx.patch(ConfigMap, 'log', { data: { identity, write: crypto.randomUUID() } });
    // The test freezes a leader here, in mid-reconcile with no request in flight, and thaws it later.
    if (freeze) process.kill(process.pid, 'SIGSTOP');
    freeze = false;
  }
  return { requeueAfterMs: 60 };
});
await manager.run();
await kube.close();
