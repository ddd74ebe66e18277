// Usage: kubectl apply -f examples/warm-pool/crd.yaml && npx tsx examples/warm-pool/operator.ts [NAMESPACE]
import { connect } from 'kinform';
import { sandboxOperator } from './sandboxes.ts';
import { keepSpares, poolOfSpares } from './spares.ts';

const kube = await connect({ fieldManager: 'sandbox-operator' });
const namespace = process.argv[2] ?? kube.namespace;
const spares = { namespace, name: 'sandboxes', spare: 3, image: 'registry.k8s.io/pause:3.10' };
// These claims do not expire: a Sandbox keeps its pod while the operator is down.
const pool = poolOfSpares(kube, spares);
const manager = sandboxOperator(kube, namespace, pool);
try {
  await keepSpares(kube, spares);
  await pool.start();
  await manager.run();
} finally {
  await pool.stop();
  await kube.close();
}
