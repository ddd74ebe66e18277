import { setTimeout as pause } from 'node:timers/promises';
import { type Informer, InformerFactory, Namespace, Pod } from 'kinform';
import { until } from '../../src/core/until.ts';
import type { Scene, Stage } from './scene.ts';
import { scaleWeb } from './workload.ts';

const NAMESPACE = 'shop';
/** Time for a person to read the screen. */
const BEAT_MS = 1000;

export const outage: Scene = {
  title: 'A live cache that says when it is stale',
  async play(stage: Stage): Promise<void> {
    const { kube, screen, signal } = stage;
    await kube.create(Namespace, { metadata: { name: NAMESPACE } }, { signal });
    const factory = new InformerFactory(kube, { namespaces: [NAMESPACE] });
    const pods = factory.informer(Pod);
    await screen
      .showing(factory, Pod, async () => {
        await factory.start({ signal });
        await story(stage, pods);
      })
      .finally(() => factory.stop());
  },
};

async function story(stage: Stage, pods: Informer<Pod>): Promise<void> {
  const { plane, kube, screen, signal } = stage;
  const scale = async (replicas: number): Promise<void> => {
    await scaleWeb(stage, NAMESPACE, replicas);
    const settled = async (): Promise<boolean> =>
      pods.size === replicas && pods.list().every(({ status }) => status?.phase === 'Running');
    await until(`${replicas} running pods`, settled, signal);
    await pause(BEAT_MS, undefined, { signal });
  };

  screen.say(`> Creating ${plane.binaries.controllerManager ? 'a Deployment of ' : ''}2 pods, then scaling to 4.`);
  await scale(2);
  await scale(4);

  screen.say('> Killing the API server with SIGKILL.');
  await plane.killApiServer();
  await until('the cache to be stale', async () => pods.freshness.state === 'stale', signal);
  await pause(BEAT_MS, undefined, { signal });

  screen.say('> Starting it again. The cache recovers by itself.');
  await plane.startApiServer({ signal });
  await pods.synced({ signal, timeoutMs: 60_000 });
  screen.say('> Scaling to 3.');
  await scale(3);

  const { items } = await kube.list(Pod, { namespace: NAMESPACE, signal });
  const cached = async (): Promise<boolean> =>
    pods.size === items.length &&
    items.every((pod) => pods.get(pod)?.metadata.resourceVersion === pod.metadata.resourceVersion);
  await until('the cache to equal the server', cached, signal);
  screen.say(`> The cache and the server hold the same ${items.length} pods, at the same versions.`);
}
