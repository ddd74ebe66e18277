// Usage: kubectl apply -f examples/operator/crd.yaml && npx tsx examples/operator/main.ts
import { connect, Manager } from 'kinform';
import { addAppController } from './operator.ts';

const kube = await connect({ fieldManager: 'app-operator' });
const manager = new Manager(kube, { leaderElection: { name: 'app-operator' } });
addAppController(manager, {
  add: (key) => console.log(`listed ${key}`),
  delete: (key) => console.log(`unlisted ${key}`),
});
try {
  await manager.run();
} finally {
  await kube.close();
}
