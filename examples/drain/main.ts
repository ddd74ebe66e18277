// Usage: npx tsx examples/drain/main.ts NODE
import { ClusterView, connect } from 'kinform';
import { drain } from './drain.ts';

const [node] = process.argv.slice(2);
if (!node) {
  console.error('usage: drain NODE');
  process.exit(2);
}

const kube = await connect();
const cluster = new ClusterView(kube, { pods: { fieldSelector: `spec.nodeName=${node}` }, volumeAttachments: true });
try {
  await cluster.start();
  await drain(kube, cluster, node, { signal: AbortSignal.timeout(10 * 60_000), log: console.error });
  console.log(`node/${node} drained`);
} finally {
  await cluster.stop();
  await kube.close();
}
