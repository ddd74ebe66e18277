import { Namespace, Secret } from 'kinform';
import { type ControlPlane, startControlPlane } from 'kinform/testing';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { setUp } from './harness.ts';

/** A second control plane for a test file. The result sets up a manager, and a proxy to the same namespace there. */
export function withSecondCluster() {
  let plane: ControlPlane;
  beforeAll(async () => {
    plane = await startControlPlane();
  });
  afterAll(() => plane.stop());

  const far = async (namespace) => {
    const admin = await plane.connect();
    await admin.apply(Namespace, { metadata: { name: namespace } });
    const proxy = await plane.proxy();
    onTestFinished(() => proxy.stop());
    return {
      admin,
      proxy,
      kube: await proxy.connect(),
      make: (kind, name, rest = {}) => admin.create(kind, { ...rest, metadata: { namespace, name, ...rest.metadata } }),
      change: (kind, name, patch) => admin.patch(kind, { namespace, name }, patch),
      read: (kind, name) => admin.get(kind, { namespace, name }),
      names: async (kind) => (await admin.list(kind, { namespace })).items.map(({ metadata }) => metadata.name),
    };
  };

  return async (options = {}, setUpWith = setUp) => {
    const home = await setUpWith(options);
    const there = await far(home.namespace);
    const add = (name = 'east', kube = there.kube) =>
      home.manager.addCluster(name, kube, { namespaces: [home.namespace] });
    /** Creates objects of the primary resource, and returns their keys. */
    const keys = (...names) =>
      Promise.all(names.map((name) => home.make(Secret, name).then(() => `${home.namespace}/${name}`)));
    return { ...home, there, add, keys, another: () => far(home.namespace) };
  };
}
