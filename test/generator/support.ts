import { join } from 'node:path';
import { type Kube, type KubeObject, NotFoundError, Pod, type Resource } from 'kinform';
import { ROOT, type Spawned } from '../support/process.ts';

export const OUR_CRD = join(ROOT, 'chart/crds/podprotectors.yaml');
export const P = 'podseidon.kubewharf.io';
export const FINALIZER = `${P}/generator`;

/** A Deployment or a StatefulSet whose pods are labelled `app: NAME`. */
export function workloadDraft(namespace: string, name: string, labels: Record<string, string>, spec: object = {}) {
  const template = {
    metadata: { labels: { app: name } },
    spec: { containers: [{ name: 'app', image: 'example.invalid/app:1' }] },
  };
  return {
    metadata: { namespace, name, labels },
    spec: { selector: { matchLabels: { app: name } }, template, ...spec },
  };
}

export async function find<T extends KubeObject>(kube: Kube, resource: Resource<T>, key: string) {
  try {
    return await kube.get(resource, key);
  } catch (error) {
    if (!(error instanceof NotFoundError)) throw error;
  }
}

/** The pods of a workload that are not terminating. */
export async function livePods(kube: Kube, namespace: string, name: string) {
  const { items } = await kube.list(Pod, { namespace, labelSelector: `app=${name}` });
  return items.filter((pod) => !pod.metadata.deletionTimestamp);
}

/** Probes and metrics on free ports of loopback. */
export const FREE_PORTS = ['healthz', 'prometheus-http'].flatMap((server) => [
  `--${server}-bind-addr=127.0.0.1`,
  `--${server}-port=0`,
]);

/** The port that a `kinform protect` process logs for one of its servers. */
export async function portOf(child: Spawned, server: string) {
  return Number((await child.waitFor(new RegExp(`"server":"${server}","port":(\\d+)`)))[1]);
}

export async function page(child: Spawned, path: '/healthz' | '/readyz' | '/metrics') {
  const port = await portOf(child, path === '/metrics' ? 'prometheus-http' : 'healthz');
  const response = await fetch(`http://127.0.0.1:${port}${path}`);
  return { status: response.status, text: await response.text() };
}

export function logOf({ stderr }: { stderr: string }, ...levels: string[]) {
  const lines = stderr.split('\n').filter((line) => line.startsWith('{'));
  return lines.map((line) => JSON.parse(line)).filter(({ level }) => levels.includes(level));
}

export const READ = ['get', 'list', 'watch'];
/** What Podseidon's chart lets its generator do. */
export const PODSEIDON_RULES = [
  { apiGroups: ['apps'], resources: ['deployments'], verbs: [...READ, 'update'] },
  { apiGroups: [P], resources: ['podprotectors'], verbs: [...READ, 'create', 'update', 'delete'] },
  { apiGroups: [P], resources: ['podprotectors/status'], verbs: ['update'] },
  { apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: [...READ, 'create', 'update', 'delete'] },
  { apiGroups: [''], resources: ['events'], verbs: ['get', 'watch', 'create', 'update', 'patch'] },
];
