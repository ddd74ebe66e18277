import { Node, Pod, PodDisruptionBudget, VolumeAttachment } from 'kinform';
import { expect, test } from 'vitest';
import { attach, viewOf } from '../../test/cluster/support.ts';
import { freshNamespace, podDraft, sharedPlane, uniqueName } from '../../test/support/plane.ts';
import { spawnTs } from '../../test/support/process.ts';
import { drain } from './drain.ts';

async function nodeWithPods() {
  const plane = await sharedPlane();
  const kube = await plane.connect();
  const [namespace, nodeName] = [await freshNamespace(kube), uniqueName('drain')];
  await kube.create(Node, { metadata: { name: nodeName } });
  await kube.create(Pod, podDraft(namespace, 'web', { nodeName, labels: { app: 'web' } }));
  await kube.create(
    Pod,
    podDraft(namespace, 'static', { nodeName, annotations: { 'kubernetes.io/config.mirror': 'x' } }),
  );
  await attach(kube, nodeName, nodeName);
  const left = async () => (await kube.list(Pod, { namespace })).items.map(({ metadata }) => metadata.name);
  return { plane, kube, namespace, nodeName, left };
}

test('cordons, keeps to a budget, and waits for pods and then volumes', async () => {
  const { kube, namespace, nodeName, left } = await nodeWithPods();
  const spec = { minAvailable: 1, selector: { matchLabels: { app: 'web' } } };
  const budget = await kube.create(PodDisruptionBudget, { metadata: { namespace, name: 'web' }, spec });
  await expect.poll(async () => (await kube.get(PodDisruptionBudget, budget)).status.currentHealthy).toBe(1);
  const cluster = viewOf(kube, { pods: { fieldSelector: `spec.nodeName=${nodeName}` }, volumeAttachments: true });
  await cluster.start();
  const lines = [];
  const drained = drain(kube, cluster, nodeName, {
    signal: AbortSignal.timeout(100_000),
    retryMs: 50,
    log: (line) => lines.push(line),
  });

  await expect.poll(() => lines.join()).toContain('disruption budget');
  expect([(await kube.get(Node, nodeName)).spec.unschedulable, await left()]).toEqual([true, ['static', 'web']]);
  await kube.delete(PodDisruptionBudget, budget);
  await expect.poll(() => lines).toContain('the pods have left');
  expect([await left(), lines.at(-1)]).toEqual([['static'], 'the pods have left']);
  await kube.delete(VolumeAttachment, nodeName);
  await drained;
  expect(lines.at(-1)).toBe('the volumes are detached');
});

test('runs on the documented rights, and says what it lacks to wait for volumes', async () => {
  const { plane, nodeName, left } = await nodeWithPods();
  const rights = { nodes: ['patch'], pods: ['list', 'watch'], 'pods/eviction': ['create'] };
  const rules = Object.entries(rights).map(([resource, verbs]) => ({ apiGroups: [''], resources: [resource], verbs }));
  const { kubeconfig } = await plane.addUser(uniqueName(), { rules });
  const outcome = await spawnTs('examples/drain/main.ts', [nodeName], { kubeconfig }).exited;
  expect(outcome).toMatchObject({ code: 0, stderr: expect.stringContaining('add "get", "list", "watch"') });
  expect(await left()).toEqual(['static']);
});
