// A resource that answers 404 may have been deleted with its objects. But a proxy's 404 looks the same, and so does a
// version that its CRD no longer serves, whose objects live on.
import { CustomResourceDefinition } from '../api/builtins.ts';
import { qualifiedName, type Resource } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { ForbiddenError, isMissingObject } from '../client/errors.ts';

export type Removal = 'deleted' | 'unserved' | 'unknown';

/** A user who may not read CRDs cannot tell a deleted one from one that serves no version, so never gets `deleted`. */
export async function removalOf(kube: Kube, resource: Resource, signal: AbortSignal): Promise<Removal> {
  const options = { signal, retry: false };
  try {
    const { spec } = await kube.get(CustomResourceDefinition, qualifiedName(resource), options);
    return spec.versions.some(({ name, served }) => served && name === resource.version) ? 'unknown' : 'unserved';
  } catch (error) {
    if (!(error instanceof ForbiddenError || isMissingObject(error))) return 'unknown';
    // Without a CRD it may also be a built-in or an aggregated resource, which can have moved to another version too.
    const resources = await kube.discover(options).catch(() => undefined);
    if (!resources) return 'unknown';
    const versions = resources.filter(({ group, plural }) => group === resource.group && plural === resource.plural);
    if (versions.some(({ version }) => version === resource.version)) return 'unknown';
    return versions.length > 0 || error instanceof ForbiddenError ? 'unserved' : 'deleted';
  }
}
