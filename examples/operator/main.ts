// Usage: kubectl apply -f examples/operator/crd.yaml && npx tsx examples/operator/main.ts
import { connect } from 'kinform';
import { appOperator } from './operator.ts';

const kube = await connect({ fieldManager: 'app-operator' });
const manager = appOperator(kube, {
  add: (key) => console.log(`listed ${key}`),
  delete: (key) => console.log(`unlisted ${key}`),
});
try {
  await manager.run();
} finally {
  await kube.close();
}
