// Runs a manager against a control plane, and applies its manifests there.
import { CustomResourceDefinition, Namespace } from '../api/builtins.ts';
import type { Kube } from '../client/client.ts';
import { untilServed } from '../client/crd-served.ts';
import { Scope } from '../core/abort.ts';
import { StoppedError, UsageError } from '../core/errors.ts';
import { until } from '../core/until.ts';
import type { Manager } from '../manager/manager.ts';
import type { Manifest } from '../manager/manifests/options.ts';

/** A manager that `plane.run` has started. */
export interface RunningManager extends AsyncDisposable {
  /** Shuts it down and removes its admission webhooks. Rejects if the manager has failed. */
  stop(): Promise<void>;
}

export async function runManager(admin: Kube, manager: Manager, signal: AbortSignal): Promise<RunningManager> {
  await createNamespaces(admin, manager.prepareForTest(admin), signal);
  const stopping = new AbortController();
  const waiting = new Scope(signal);
  const running = manager.run({ signal: stopping.signal, handleSignals: false });
  running.then(
    () => waiting.abort(new StoppedError('the manager stopped before it was ready')),
    (error) => waiting.abort(error),
  );
  const stop = (): Promise<void> => {
    stopping.abort();
    return running;
  };
  try {
    await until('the manager to be ready', async () => manager.ready, waiting.signal);
  } catch (error) {
    await stop();
    throw error;
  } finally {
    waiting.dispose();
  }
  return { stop, [Symbol.asyncDispose]: stop };
}

/** Applies the objects in order, and resolves with the name and namespace of the service account among them. */
export async function applyManifests(
  admin: Kube,
  objects: readonly Manifest[],
  signal: AbortSignal,
): Promise<{ name: string; namespace: string }> {
  const { name, namespace } = objects.find(({ kind }) => kind === 'ServiceAccount')?.metadata ?? {};
  if (!name || !namespace)
    throw new UsageError('deploy takes what manager.manifests gives, which has a service account');
  await createNamespaces(
    admin,
    objects.flatMap(({ metadata }) => metadata.namespace ?? []),
    signal,
  );
  const served = await admin.discover({ signal });
  for (const object of objects) {
    const resource = served.find(({ apiVersion, kind }) => apiVersion === object.apiVersion && kind === object.kind);
    if (!resource) throw new UsageError(`the control plane serves no ${object.apiVersion} ${object.kind}`);
    const stored = await admin.apply(resource, object, { force: true, signal });
    if (object.kind === CustomResourceDefinition.kind)
      await untilServed(admin, stored as CustomResourceDefinition, signal);
  }
  return { name, namespace };
}

async function createNamespaces(admin: Kube, names: readonly string[], signal: AbortSignal): Promise<void> {
  // With a field manager of its own, this apply takes away nothing that the test has applied.
  const options = { fieldManager: 'kinform-testing-namespaces', signal };
  for (const name of new Set(names)) await admin.apply(Namespace, { metadata: { name } }, options);
}
