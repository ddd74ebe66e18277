import { CustomResourceDefinition } from '../api/builtins.ts';
import { resource } from '../api/resource.ts';
import { Scope } from '../core/abort.ts';
import { UsageError } from '../core/errors.ts';
import { until } from '../core/until.ts';
import type { Kube } from './client.ts';
import { ForbiddenError } from './errors.ts';

/** Being established is not enough: discovery and the type's storage follow a moment later. */
export async function untilServed(kube: Kube, crd: CustomResourceDefinition, outer: AbortSignal): Promise<void> {
  const { group, names, scope: crdScope, versions } = crd.spec;
  const scope = new Scope(outer);
  const { signal } = scope;
  const check = async (): Promise<boolean> => {
    const { status } = await kube.get(CustomResourceDefinition, crd, { signal });
    const refusal = status?.conditions?.find(({ type, status }) => type === 'NamesAccepted' && status === 'False');
    if (refusal) scope.abort(new UsageError(`cannot install ${crd.metadata.name}: ${refusal.message}`));
    for (const { name: version } of versions.filter(({ served }) => served)) {
      const path = `/apis/${group}/${version}`;
      const { resources } = await kube.request<{ resources: { name: string }[] }>({ path, signal });
      if (!resources.some(({ name }) => name === names.plural)) return false;
      const type = resource({ ...names, group, version, namespaced: crdScope === 'Namespaced' });
      await kube.list(type, { limit: 1, retry: false, signal }).catch((error) => {
        if (!(error instanceof ForbiddenError)) throw error;
      });
    }
    return true;
  };
  await until(`${crd.metadata.name} to be served`, check, signal).finally(() => scope.dispose());
}
