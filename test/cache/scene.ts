import {
  ConfigMap,
  type ConnectOptions,
  type FactoryOptions,
  type Informer,
  InformerFactory,
  type KubeObject,
  keyOf,
} from 'kinform';
import type { ControlPlaneHandle, ProxiedRequest, ProxyOptions } from 'kinform/testing';
import type { TestContext } from 'vitest';
import { freshNamespace, sharedPlane } from '../support/plane.ts';

interface SceneOptions extends ProxyOptions {
  plane?: ControlPlaneHandle;
  client?: ConnectOptions;
  factory?: FactoryOptions;
}

export const isStream = ({ query }: ProxiedRequest) => query.sendInitialEvents === 'true';
export const isWatch = (request: ProxiedRequest) => request.watch && !isStream(request);
export const isList = (request: ProxiedRequest) => !request.watch && request.path.endsWith('/configmaps');

/** Logs an informer's events as text, and rebuilds its cache from them, noting any event that does not fit. */
export function record<T extends KubeObject>(informer: Informer<T, string> | Informer<T>) {
  const log: string[] = [];
  const states: string[] = [];
  const misfits: string[] = [];
  const rebuilt = new Map<string, T>();
  const note = (what: string, object: T, fits: boolean) => {
    log.push(`${what} ${object.metadata.name}`);
    if (!fits) misfits.push(`${what} ${keyOf(object)}`);
    if (what === 'delete') rebuilt.delete(keyOf(object));
    else rebuilt.set(keyOf(object), object);
  };
  informer.subscribe({
    onAdd: (object) => note('add', object, !rebuilt.has(keyOf(object))),
    onUpdate: (before, after, { resync }) =>
      note(
        resync ? 'resync' : 'update',
        after,
        rebuilt.get(keyOf(after)) === before && before.metadata.uid === after.metadata.uid,
      ),
    onDelete: (object) => note('delete', object, rebuilt.get(keyOf(object))?.metadata.uid === object.metadata.uid),
  });
  informer.onFreshness(({ state }) => states.at(-1) !== state && states.push(state));
  return { log, states, misfits, rebuilt };
}

export const names = (objects: readonly KubeObject[]) => objects.map(({ metadata }) => metadata.name).sort();

export const versions = (objects: Iterable<KubeObject>) =>
  [...objects].map((object) => `${keyOf(object)} ${object.metadata.uid} ${object.metadata.resourceVersion}`).sort();

/** A fresh namespace, an administrator who writes ConfigMaps there, and a factory that reaches it through a proxy. */
export async function scene({ expect, onTestFinished }: TestContext, options: SceneOptions = {}) {
  const plane = options.plane ?? (await sharedPlane());
  const admin = await plane.connect({ rateLimit: { qps: Infinity, burst: 1 } });
  const namespace = await freshNamespace(admin);
  const proxy = await plane.proxy(options);
  const kube = await proxy.connect(options.client);
  const errors: Error[] = [];
  const factory = new InformerFactory(kube, {
    namespaces: [namespace],
    onError: (error) => void errors.push(error),
    ...options.factory,
  });
  onTestFinished(async () => {
    await Promise.all([kube.close(), admin.close()]);
    await proxy.stop();
  });
  const put = (name: string, value = '', labels: Record<string, string> = {}, where = namespace) =>
    admin.apply(ConfigMap, { metadata: { namespace: where, name, labels }, data: { value } });
  return {
    plane,
    admin,
    namespace,
    proxy,
    kube,
    factory,
    errors,
    put,
    remove: (name: string, where = namespace) => admin.delete(ConfigMap, { namespace: where, name }),
    async fill(count: number, value = '') {
      for (let from = 0; from < count; from += 50) {
        const batch = Array.from({ length: Math.min(50, count - from) }, (_, at) => `item-${from + at}`);
        await Promise.all(
          batch.map((name) => admin.create(ConfigMap, { metadata: { namespace, name }, data: { value } })),
        );
      }
    },
    /** Waits until the informer is synced and holds exactly what the server does. */
    async converged(informer: Informer<KubeObject, string> | Informer<KubeObject>) {
      const { items } = await admin.list(informer.resource, { namespace });
      await expect
        .poll(() => [informer.freshness.state, versions(informer.list())])
        .toEqual(['synced', versions(items)]);
    },
    /** Runs `changes` while the client can reach nothing, and expires its version so that it has to relist. */
    async duringGap(informer: Informer<KubeObject, string> | Informer<KubeObject>, changes: () => Promise<unknown>) {
      const outage = proxy.inject({ respond: { status: 503 } });
      proxy.reset();
      await expect.poll(() => informer.freshness.state).toBe('stale');
      await changes();
      proxy.inject({ match: isWatch, times: 1, respond: { status: 410 } });
      outage.remove();
    },
  };
}
