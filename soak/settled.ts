// What has to hold once the churn pauses. Each function throws with what does not hold yet.
import assert from 'node:assert/strict';
import { ConfigMap, Deployment, type Kube, type KubeObject, keyOf, Pod, type Resource } from 'kinform';
import { PodProtector } from 'kinform/protect';
import { App } from '../examples/operator/operator.ts';
import { GUARDED_PODS, MINIMUM } from './churn.ts';
import type { Member } from './member.ts';
import { type CacheName, NAMESPACES } from './protocol.ts';

function byKey(objects: readonly KubeObject[]): KubeObject[] {
  return objects
    .map(({ metadata: { managedFields: _, ...metadata }, ...rest }) => ({ ...rest, metadata }))
    .sort((a, b) => keyOf(a).localeCompare(keyOf(b)));
}

/** The server's side is read as plain JSON, so it passes through none of the code that fills a cache. */
export async function checkCaches(kube: Kube, members: readonly Member[]): Promise<void> {
  const read = async ({ group, apiVersion, kind, plural }: Resource, namespace: string): Promise<KubeObject[]> => {
    const path = `/${group ? 'apis' : 'api'}/${apiVersion}/namespaces/${namespace}/${plural}`;
    const { items } = await kube.request<{ items: KubeObject[] }>({ path });
    return byKey(items.map((item) => ({ ...item, apiVersion, kind })));
  };
  const pods = await read(Pod, NAMESPACES.apps);
  const server: Record<CacheName, KubeObject[]> = {
    apps: await read(App, NAMESPACES.apps),
    deployments: await read(Deployment, NAMESPACES.apps),
    pods,
    'pods by events': pods,
    'pods by index': pods,
    pool: await read(ConfigMap, NAMESPACES.pool),
  };
  for (const member of members) {
    const caches = await member.caches();
    for (const [name, objects] of Object.entries(server)) {
      const cache = caches[name as CacheName];
      assert.ok(cache, `the cache of ${name} in ${member.name} is stale`);
      assert.deepEqual({ [`${name} in ${member.name}`]: byKey(cache) }, { [`${name} in ${member.name}`]: objects });
    }
  }
}

/** Each App has its Deployment and an up-to-date status, and nothing is left of a deleted one. */
export async function checkOperator(kube: Kube): Promise<void> {
  const namespace = NAMESPACES.apps;
  const [apps, deployments] = await Promise.all([kube.list(App, { namespace }), kube.list(Deployment, { namespace })]);
  assert.deepEqual(
    deployments.items.map(({ metadata, spec }) => [
      metadata.name,
      { image: spec?.template.spec?.containers[0]?.image, replicas: spec?.replicas },
    ]),
    apps.items.map(({ metadata, spec }) => [metadata.name, spec]),
  );
  for (const { metadata, status } of apps.items) {
    const ready = status?.observedGeneration === metadata.generation && status?.conditions?.[0]?.status === 'True';
    assert.ok(ready && !metadata.deletionTimestamp, `the App ${metadata.name} is neither ready nor gone`);
  }
}

/** The guarded pods are all back and counted, and no reservation is left over. */
export async function checkProtector(kube: Kube): Promise<void> {
  const { spec, status } = await kube.get(PodProtector, { namespace: NAMESPACES.guarded, name: 'deployment-web' });
  assert.deepEqual(
    [spec.minAvailable, status?.summary.aggregatedAvailableReplicas, status?.summary.estimatedAvailableReplicas],
    [MINIMUM, GUARDED_PODS, GUARDED_PODS],
  );
}
