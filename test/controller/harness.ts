import { ConfigMap, Manager, resource } from 'kinform';
import { expect, onTestFinished } from 'vitest';
import { freshNamespace, lastingPlane, uniqueName } from '../support/plane.ts';

export const plane = await lastingPlane();
export const admin = await plane.connect();

const ANYTHING = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

/** Installs a kind that no other test file uses. */
export async function customKind({ status = ANYTHING, subresources = { status: {} }, namespaced = true } = {}) {
  const group = `${uniqueName()}.example.com`;
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec: ANYTHING, status } } };
  const names = { kind: 'Widget', plural: 'widgets' };
  const versions = [{ name: 'v1', served: true, storage: true, subresources, schema }];
  const scope = namespaced ? 'Namespaced' : 'Cluster';
  await plane.installCrd({ metadata: { name: `widgets.${group}` }, spec: { group, scope, names, versions } });
  return resource({ ...names, group, version: 'v1', namespaced });
}

/** A manager over a namespace of its own, behind a proxy. It is stopped after the test. */
export async function setUp({ clock, user, namespace: given, ...options } = {}) {
  const namespace = given ?? (await freshNamespace(admin));
  const proxy = await plane.proxy({ user });
  const kube = await proxy.connect({ clock });
  const errors = [];
  const onError = (error) => errors.push(error);
  const manager = new Manager(kube, { namespaces: [namespace], preflight: false, onError, ...options });
  const controller = new AbortController();
  const run = () => {
    const running = manager.run({ signal: controller.signal, handleSignals: false });
    onTestFinished(async () => {
      controller.abort();
      await running.catch(() => {});
      await proxy.stop();
    });
    return running;
  };
  return {
    ...{ namespace, proxy, kube, errors, manager, run },
    /** Resolves once the manager is ready, with a function that stops it. */
    start: async () => {
      const running = run();
      await Promise.race([running, expect.poll(() => manager.ready).toBe(true)]);
      return () => {
        controller.abort();
        return running;
      };
    },
    make: (kind, name, { metadata, ...rest } = {}) =>
      admin.create(kind, {
        metadata: { namespace: kind.namespaced ? namespace : undefined, name, ...metadata },
        ...rest,
      }),
    read: (kind, name) => admin.get(kind, { namespace, name }),
    change: (kind, name, patch, how) => admin.patch(kind, { namespace, name }, patch, how),
    remove: (kind, name, how) => admin.delete(kind, { namespace, name }, how),
    all: async (kind = ConfigMap) => (await admin.list(kind, { namespace })).items,
    writes: (part = '') => proxy.requests.filter(({ method, path }) => method !== 'GET' && path.includes(part)),
  };
}

/** A promise that the test resolves. */
export function gate() {
  let open = () => {};
  const opened = new Promise((resolve) => (open = resolve));
  return Object.assign(opened, { open });
}
