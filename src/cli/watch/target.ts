import { qualifiedName, type Resource } from '../../api/resource.ts';
import type { Kube } from '../../client/client.ts';
import { type DiscoveredResource, resolveCategory } from '../../client/discovery.ts';
import { withName } from '../../client/paths.ts';
import { UsageError } from '../../core/errors.ts';
import { readTargets, type Target } from '../wait/targets.ts';

/** A resource to watch. Without names, all of its objects are meant. */
export interface Resolved {
  readonly resource: Resource;
  readonly names: readonly string[];
}

/** Reads `TYPE`, `TYPE NAME…` or `TYPE/NAME…`. In the first two, commas join several types. */
export function parseTargets(words: readonly string[]): Target[] {
  const targets = readTargets(words);
  if (targets) return targets;
  throw new UsageError(`name resources, such as pods or pods,deploy, not ${JSON.stringify(words[0])}`);
}

/** One entry for each resource, in the order of first mention. A category such as `all` stands for its resources. */
export async function resolveTargets(kube: Kube, targets: readonly Target[], signal: AbortSignal): Promise<Resolved[]> {
  const byType = new Map<string, DiscoveredResource[]>();
  const found = new Map<string, { resource: Resource; names: string[] }>();
  for (const { type, name } of targets) {
    const resources = byType.get(type) ?? (await resourcesCalled(kube, type, signal));
    byType.set(type, resources);
    for (const resource of resources) {
      if (!resource.verbs.includes('watch')) throw new UsageError(`${qualifiedName(resource)} cannot be watched`);
      const key = `${resource.apiVersion} ${resource.plural}`;
      const entry = found.get(key) ?? { resource, names: [] };
      found.set(key, entry);
      if (name && !entry.names.includes(name)) entry.names.push(name);
    }
  }
  return [...found.values()];
}

/** A resource's name wins over a category's, so that no CRD can change what `pods` means. */
async function resourcesCalled(kube: Kube, type: string, signal: AbortSignal): Promise<DiscoveredResource[]> {
  try {
    return [await kube.resolve(type, { signal })];
  } catch (error) {
    const category = error instanceof UsageError ? await resolveCategory(kube, type, { signal }) : [];
    const watchable = category.filter(({ verbs }) => verbs.includes('watch'));
    if (watchable.length === 0) throw error;
    return watchable;
  }
}

/** The user's field selector, narrowed to each object that is named. A Role may allow no more than those names. */
export function fieldSelectorsOf(names: readonly string[], fieldSelector: string | undefined): (string | undefined)[] {
  if (names.length === 0) return [fieldSelector];
  return names.map((name) => [withName(undefined, name), fieldSelector].filter(Boolean).join());
}
