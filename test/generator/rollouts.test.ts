import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  Deployment,
  InformerFactory,
  type Kube,
  Pod,
  ReplicaSet,
  type Resource,
  StatefulSet,
  ValidatingWebhookConfiguration,
} from 'kinform';
import { PodProtector } from 'kinform/protect';
import { type ControlPlaneHandle, startControlPlane } from 'kinform/testing';
import { afterAll, beforeAll, describe, it, type TestContext, vi } from 'vitest';
import { freshNamespace, podDraft, sharedData, sharedPlane } from '../support/plane.ts';
import { kinformCli, type Spawned } from '../support/process.ts';
import { FREE_PORTS, find, livePods, logOf, OUR_CRD, page, portOf, workloadDraft } from './support.ts';

const podseidonCrd = sharedData('podseidon-crd.yaml');
const NEW_IMAGE = { template: { spec: { containers: [{ name: 'app', image: 'example.invalid/app:2' }] } } };
const PATIENCE = { timeout: 60_000, interval: 25 };

async function startAll(plane: ControlPlaneHandle, kube: Kube, namespace: string) {
  const { cert, key } = await plane.servingCertificate();
  const pem = join(plane.dir, `${namespace}.pem`);
  await writeFile(pem, cert + key);
  const child = kinformCli([
    ...['protect', 'all', '--kubeconfig', plane.kubeconfig, '--core-kube-target-namespace', namespace, ...FREE_PORTS],
    ...['--webhook-enable=false', '--webhook-https-enable', '--webhook-https-port=0'],
    ...['--webhook-https-cert-file', pem, '--webhook-https-key-file', pem],
    ...['--aggregator-leader-elector-enable=false', '--generator-leader-elector-enable=false'],
    '--default-admission-history-config-aggregation-rate=50ms',
  ]);
  const url = `https://127.0.0.1:${await portOf(child, 'webhook-https')}/default`;
  await kube.create(ValidatingWebhookConfiguration, {
    metadata: { name: namespace },
    webhooks: [
      {
        name: 'protect.kinform.test',
        admissionReviewVersions: ['v1'],
        sideEffects: 'NoneOnDryRun',
        clientConfig: { url, caBundle: btoa(plane.ca) },
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
        rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['DELETE'], resources: ['pods'] }],
      },
    ],
  });
  const probe = await kube.create(Pod, podDraft(namespace, 'probe', { inert: true }));
  await vi.waitUntil(async () => {
    await kube.delete(Pod, probe, { dryRun: true });
    return (await page(child, '/metrics')).text.includes('webhook_request_count');
  }, PATIENCE);
  return child;
}

describe.concurrent.for([
  ['our CRD', OUR_CRD],
  ["Podseidon's CRD", podseidonCrd],
] as const)('under `kinform protect all`, on %s', ([, crd]) => {
  let plane: ControlPlaneHandle;
  let kube: Kube;
  let namespace: string;
  let child: Spawned;
  const test = it.skipIf(!crd);

  beforeAll(async () => {
    if (!crd) return;
    plane = await (crd === OUR_CRD ? sharedPlane() : startControlPlane({ controllerManager: true, kubelet: true }));
    await plane.installCrd(crd);
    kube = await plane.connect();
    namespace = await freshNamespace(kube);
    child = await startAll(plane, kube, namespace);
  });

  afterAll(async () => {
    if (!crd) return;
    await kube.delete(ValidatingWebhookConfiguration, namespace);
    await child.kill();
    if (crd !== OUR_CRD) await plane.stop();
  });

  /** Starts a workload and waits for its protection. `fewest` is the lowest count of ready pods since. */
  async function protect(context: TestContext, kind: Resource<Deployment | StatefulSet>, name: string, spec: object) {
    context.onTestFailed(() => console.log(logOf(child, 'warn', 'error')));
    const { replicas } = { replicas: 8, ...spec };
    await kube.create(kind, workloadDraft(namespace, name, {}, { replicas, ...spec }));
    const key = `${namespace}/${name}`;
    const protector = () => find(kube, PodProtector, `${namespace}/${kind.kind.toLowerCase()}-${name}`);
    const summary = async () => (await protector())?.status?.summary;
    await context.expect.poll(summary).toMatchObject({ estimatedAvailableReplicas: replicas });

    const factory = new InformerFactory(kube, { namespaces: [namespace], labelSelector: `app=${name}` });
    const pods = factory.informer(Pod);
    context.onTestFinished(() => factory.stop());
    await factory.start();
    const ready = () => pods.list().filter((pod) => pod.status?.phase === 'Running' && !pod.metadata.deletionTimestamp);
    await context.expect.poll(ready).toHaveLength(replicas);
    const seen = { fewest: replicas };
    const count = () => {
      seen.fewest = Math.min(seen.fewest, ready().length);
    };
    pods.subscribe({ onUpdate: count, onDelete: count });
    const images = () => pods.list().map((pod) => pod.spec?.containers[0]?.image?.at(-1));
    return { expect: context.expect, key, protector, summary, seen, images };
  }

  test.for([
    ['default', {}, 6],
    ['surge-only', { strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 4 } } }, 8],
  ] as const)('a %s rolling update finishes', async ([name, spec, minimum], context) => {
    const { expect, key, seen, images } = await protect(context, Deployment, name, spec);
    await kube.patch(Deployment, key, { spec: NEW_IMAGE });
    await expect.poll(images).toEqual(Array(8).fill('2'));
    expect(seen.fewest).toBeGreaterThanOrEqual(minimum);
  });

  test("a StatefulSet's rolling update and scale-down finish", async (context) => {
    const { expect, key, seen, images } = await protect(context, StatefulSet, 'db', { replicas: 3 });
    await kube.patch(StatefulSet, key, { spec: NEW_IMAGE });
    await expect.poll(images).toEqual(['2', '2', '2']);
    expect(seen.fewest).toBeGreaterThanOrEqual(2);
    await kube.patch(StatefulSet, key, { spec: { replicas: 1 } });
    await expect.poll(images).toEqual(['2']);
  });

  test('a scale-down and an intended deletion finish', async (context) => {
    const { expect, key, protector, images } = await protect(context, Deployment, 'shrinks', {});
    await kube.patch(Deployment, key, { spec: { replicas: 4 } });
    await expect.poll(images).toHaveLength(4);
    await expect.poll(protector).toMatchObject({ spec: { minAvailable: 3 } });
    await kube.delete(Deployment, key);
    await expect.poll(images).toHaveLength(0);
    await expect.poll(() => find(kube, Deployment, key)).toBeUndefined();
    expect(await protector()).toBeUndefined();
  });

  test('a ReplicaSet deleted by mistake keeps the minimum, until new pods replace it', async (context) => {
    const { expect, key, summary, seen } = await protect(context, Deployment, 'slip', {});
    // While it is paused, the Deployment makes no new ReplicaSet, so only the protector keeps pods alive.
    await kube.patch(Deployment, key, { spec: { paused: true } });
    await expect.poll(async () => (await kube.get(Deployment, key)).status?.observedGeneration).toBe(2);
    await kube.deleteCollection(ReplicaSet, { namespace, labelSelector: 'app=slip' });
    await expect.poll(summary).toMatchObject({ aggregatedAvailableReplicas: 6, estimatedAvailableReplicas: 6 });
    const survivors = await livePods(kube, namespace, 'slip');
    expect(survivors).toHaveLength(6);
    await expect(kube.delete(Pod, survivors[0] as Pod, { retry: false })).rejects.toThrow('deployment-slip');

    await kube.patch(Deployment, key, { spec: { paused: false } });
    const old = new Set(survivors.map((pod) => pod.metadata.uid));
    const ages = async () => (await livePods(kube, namespace, 'slip')).map((pod) => old.has(pod.metadata.uid));
    await expect.poll(ages).toEqual(Array(8).fill(false));
    expect(seen.fewest).toBe(6);
  });
});
