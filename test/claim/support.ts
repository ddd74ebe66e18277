import { type Kube, Pod, Pool, type PoolOptions } from 'kinform';
import { onTestFinished } from 'vitest';
import { freshNamespace, podDraft, sharedPlane } from '../support/plane.ts';
import { kinformCli } from '../support/process.ts';

export const LABEL = 'claimed-by';
export const isPatch = ({ method }) => method === 'PATCH';
export const isWatch = ({ watch }) => watch;

export function addPods(kube: Kube, namespace: string, count: number, prefix = 'pod') {
  const draft = (at) => podDraft(namespace, `${prefix}-${at}`, { labels: { pool: 'warm' }, inert: true });
  return Promise.all(Array.from({ length: count }, (_, at) => kube.create(Pod, draft(at))));
}

/** Each claimed pod's name, with its owner, by a consistent read. */
export async function holders(kube: Kube, namespace: string) {
  const { items } = await kube.list(Pod, { namespace, labelSelector: LABEL });
  return Object.fromEntries(items.map(({ metadata }) => [metadata.name, metadata.labels[LABEL]]));
}

/** A namespace with free pods, an administrator, and a client behind a fault proxy. */
export async function setUp(count: number) {
  const plane = await sharedPlane();
  const admin = await plane.connect();
  const namespace = await freshNamespace(admin, 'claim');
  const pods = await addPods(admin, namespace, count);
  const proxy = await plane.proxy();
  const kube = await proxy.connect();
  const open = async (options: Partial<PoolOptions<Pod>> = {}, client = kube) => {
    const pool = new Pool(client, Pod, { namespace, selector: 'pool=warm', label: LABEL, ...options });
    onTestFinished(() => pool.stop());
    await pool.start();
    return pool;
  };
  /** Leaves the cache as it is now, while requests still work. */
  const freeze = () => {
    const fault = proxy.inject({ match: isWatch, respond: { status: 200, body: '', keepOpen: true } });
    proxy.reset();
    return fault;
  };
  const label = (name, labels) => admin.patch(Pod, { namespace, name }, { metadata: { labels } });
  const writes = () => proxy.requests.filter(isPatch).length;
  return {
    plane,
    admin,
    namespace,
    pods,
    proxy,
    kube,
    open,
    freeze,
    label,
    writes,
    held: () => holders(admin, namespace),
  };
}

/** As `setUp`, with a way to run the kinform command in that namespace, through the proxy. */
export async function commands(count) {
  const scene = await setUp(count);
  const run = (line, ...command) =>
    kinformCli([...line.split(' '), '-n', scene.namespace, ...command], { kubeconfig: scene.proxy.kubeconfig });
  const makeReady = (pod) =>
    scene.admin.patch(
      Pod,
      pod,
      { status: { conditions: [{ type: 'Ready', status: 'True' }] } },
      { subresource: 'status' },
    );
  return { ...scene, run, makeReady };
}
