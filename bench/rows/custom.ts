// The row on a real server with 10,000 custom resources, which come as JSON.
import { inParallel } from '../../src/core/parallel.ts';
import { type Draft, type KubeObject, Namespace, resource } from '../../src/index.ts';
import { type Figure, medians } from '../figures.ts';
import { fetchBytes } from '../http.ts';
import { type Lab, onItsPath } from '../lab.ts';
import { NAMESPACES, namespaceOf, noise } from '../stencil.ts';
import { heldPerObject, type Library, withCache } from './cache.ts';

const COUNT = 10_000;
const AT_ONCE = 16;
const APP = { group: 'bench.example.com', version: 'v1', kind: 'App', plural: 'apps', namespaced: true };
const App = resource<KubeObject & { spec?: object; status?: object }>(APP);

/** Needs a lab that streams. */
export async function custom(lab: Lab): Promise<Figure[]> {
  await createApps(lab);
  const take = (library: Library): Promise<Record<'ms' | 'held', number>> =>
    withCache(lab, library, { kubeconfig: lab.plane.kubeconfig, custom: APP }, async (cache) => {
      const { ms } = await cache.call('sync');
      return { ms, held: await heldPerObject(cache, COUNT) };
    });
  const unparsed = async (): Promise<{ ms: number }> => {
    const began = performance.now();
    await fetchBytes(lab.plane, `${lab.plane.url}/apis/${App.apiVersion}/${App.plural}`, 'application/json');
    return { ms: performance.now() - began };
  };
  const { ours, theirs, wire } = await medians(lab.runs, {
    wire: unparsed,
    ours: () => onItsPath(lab, APP.plural, () => take('kinform')),
    theirs: () => take('client-node'),
  });
  const versus = (key: 'ms' | 'held', atMost: number): Omit<Figure, 'name' | 'unit'> => ({
    ours: ours[key],
    peer: { name: 'client-node', value: theirs[key] },
    target: { atMost },
  });
  return [
    { name: 'Custom resources: first sync', unit: 'ms', ...versus('ms', 0.5) },
    {
      name: 'Custom resources: a list, not parsed',
      unit: 'ms',
      ours: wire.ms,
      peer: { name: 'client-node', value: theirs.ms },
    },
    { name: 'Custom resources: held an object', unit: 'bytes', ...versus('held', 0.35) },
  ];
}

async function createApps({ plane }: Lab): Promise<void> {
  const { group, version, kind, plural } = APP;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: version, served: true, storage: true, schema, subresources: { status: {} } }];
  await plane.installCrd({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
  });
  const kube = await plane.connect({ rateLimit: { qps: Infinity, burst: 1 } });
  const ids = Array.from({ length: COUNT }, (_, id) => id);
  for (const id of ids.slice(0, NAMESPACES)) await kube.create(Namespace, { metadata: { name: namespaceOf(id) } });
  await inParallel(ids, AT_ONCE, async (id) => {
    const app = await kube.create(App, draftOf(id), { fieldManager: 'deployer' });
    await kube.update(App, { ...app, status: statusOf(id) }, { subresource: 'status', fieldManager: 'app-operator' });
  });
}

const nameOf = (id: number): string => `app-${noise(id, 0, 10)}`;

/** No two are replicas. Each has its own name, image, host and settings, and one of a few sizes. */
function draftOf(id: number): Draft<KubeObject & { spec: object }> {
  const [name, team] = [nameOf(id), namespaceOf(id)];
  return {
    metadata: { namespace: team, name, labels: { app: name, team, tier: id % 3 === 0 ? 'batch' : 'web' } },
    spec: {
      image: `registry.example.com/${team}/${name}:1.${id % 17}.${id % 5}`,
      replicas: 1 + (id % 7),
      port: 8080,
      env: [
        { name: 'LOG_LEVEL', value: id % 11 === 0 ? 'debug' : 'info' },
        { name: 'DATABASE', value: `db-${noise(id, 1, 12)}` },
        { name: 'TOKEN', valueFrom: { secretKeyRef: { name: `${name}-token`, key: 'token' } } },
      ],
      resources: { limits: { memory: `${1 + (id % 3)}Gi` }, requests: { cpu: `${250 << (id % 3)}m`, memory: '256Mi' } },
      probe: { path: '/ready', periodSeconds: 5, failureThreshold: 3 },
      rollout: { type: 'RollingUpdate', maxSurge: '25%', maxUnavailable: 0 },
      ingress: { host: `${name}.${team}.example.com`, className: 'nginx', tls: true },
    },
  };
}

function statusOf(id: number): object {
  const timeOf = (seconds: number): string =>
    `${new Date(Date.UTC(2026, 0, 1, 0, id, seconds)).toISOString().slice(0, 19)}Z`;
  const conditions = [
    { type: 'Ready', reason: 'Available', message: 'All replicas are ready', lastTransitionTime: timeOf(9) },
    { type: 'Synced', reason: 'Applied', message: 'The children match the spec', lastTransitionTime: timeOf(1) },
  ];
  return {
    observedGeneration: 1,
    readyReplicas: 1 + (id % 7),
    url: `https://${nameOf(id)}.${namespaceOf(id)}.example.com`,
    conditions: conditions.map((condition) => ({ ...condition, status: 'True', observedGeneration: 1 })),
  };
}
