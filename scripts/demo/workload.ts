import { Deployment, Pod } from 'kinform';
import type { Stage } from './scene.ts';

/** Sets the number of `web` pods: through a Deployment or, with no controller manager to run one, one by one. */
export async function scaleWeb({ plane, kube, signal }: Stage, namespace: string, replicas: number): Promise<void> {
  const labels = { app: 'web' };
  const spec = { containers: [{ name: 'web', image: 'example.com/web:1' }] };
  if (plane.binaries.controllerManager) {
    const template = { metadata: { labels }, spec };
    const deployment = {
      metadata: { namespace, name: 'web' },
      spec: { replicas, selector: { matchLabels: labels }, template },
    };
    await kube.apply(Deployment, deployment, { signal });
    return;
  }
  const names = Array.from({ length: replicas }, (_, index) => `web-${index}`);
  const { items } = await kube.list(Pod, { namespace, signal });
  await Promise.all([
    ...names.map((name) => kube.apply(Pod, { metadata: { namespace, name, labels }, spec }, { signal })),
    ...items.filter((pod) => !names.includes(pod.metadata.name)).map((pod) => kube.delete(Pod, pod, { signal })),
  ]);
}
