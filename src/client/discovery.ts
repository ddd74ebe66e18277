import { type Resource, resource } from '../api/resource.ts';
import { KinformError, UsageError } from '../core/errors.ts';
import type { Kube } from './client.ts';
import type { RequestOptions } from './options.ts';

/** A resource that the server offers. */
export interface DiscoveredResource extends Resource {
  readonly singular: string;
  readonly shortNames: readonly string[];
  readonly verbs: readonly string[];
  /** Its subresources, such as `status`. */
  readonly subresources: readonly string[];
}

export interface Discovery {
  /** In the server's order of preference. */
  readonly resources: DiscoveredResource[];
  /** The API versions that did not answer, as happens when an aggregated server is down. */
  readonly unavailable: string[];
}

interface GroupList {
  readonly groups: readonly { readonly name: string; readonly versions: readonly { readonly version: string }[] }[];
}

interface ResourceList {
  readonly resources?: readonly {
    readonly name: string;
    readonly singularName?: string;
    readonly kind: string;
    readonly namespaced: boolean;
    readonly shortNames?: readonly string[];
    readonly verbs?: readonly string[];
  }[];
}

type GroupVersion = Pick<Resource, 'group' | 'version'>;

type Get = <T>(path: string, optional: boolean) => Promise<T>;

export async function discoverResources(kube: Kube, options: RequestOptions): Promise<DiscoveredResource[]> {
  return (await discoveryOf(kube, options)).resources;
}

export async function resolveName(kube: Kube, text: string, options: RequestOptions): Promise<DiscoveredResource> {
  if (!text) throw new UsageError('name a resource, such as "pods"');
  return resolveResource(text, await discoveryOf(kube, options));
}

async function discoveryOf(kube: Kube, options: RequestOptions): Promise<Discovery> {
  const discovery = await discover((path, optional) => {
    return kube.request({ ...options, path, ...(optional && { timeoutMs: options.timeoutMs ?? 10_000 }) });
  });
  options.signal?.throwIfAborted();
  if (discovery.unavailable.length > 0) kube.logger.warn({ groups: discovery.unavailable }, 'discovery is incomplete');
  return discovery;
}

export async function discover(get: Get): Promise<Discovery> {
  const served = await groupVersions((path) => get(path, false));
  const unavailable: string[] = [];
  const lists = await Promise.all(
    served.map(async ({ group, version }) => {
      if (!group) return resourcesIn((path) => get(path, false), { group, version });
      try {
        return await resourcesIn((path) => get(path, true), { group, version });
      } catch {
        unavailable.push(`${group}/${version}`);
        return [];
      }
    }),
  );
  return { resources: lists.flat(), unavailable };
}

/** Each version of each group, in the server's order of preference. The core group comes first. */
export async function groupVersions(get: (path: string) => Promise<GroupList>): Promise<GroupVersion[]> {
  const { groups } = await get('/apis');
  const named = groups.flatMap(({ name, versions }) => versions.map(({ version }) => ({ group: name, version })));
  return [{ group: '', version: 'v1' }, ...named];
}

/** The resources of one version of one group. */
export async function resourcesIn(
  get: (path: string) => Promise<ResourceList>,
  { group, version }: GroupVersion,
): Promise<DiscoveredResource[]> {
  const root = group ? `/apis/${encodeURIComponent(group)}` : '/api';
  const entries = (await get(`${root}/${encodeURIComponent(version)}`)).resources ?? [];
  return entries
    .filter(({ name }) => !name.includes('/'))
    .map(({ name, singularName, kind, namespaced, shortNames = [], verbs }) => ({
      ...resource({ group, version, kind, plural: name, namespaced }),
      singular: singularName || kind.toLowerCase(),
      shortNames,
      verbs: verbs ?? [],
      subresources: entries.flatMap((sub) => (sub.name.startsWith(`${name}/`) ? sub.name.slice(name.length + 1) : [])),
    }));
}

/** Finds `NAME`, `NAME.GROUP` or `NAME.VERSION.GROUP`, where NAME is a plural, a singular, a kind or a short name. */
export function resolveResource(text: string, { resources, unavailable }: Discovery): DiscoveredResource {
  const [name = '', ...rest] = text.toLowerCase().split('.');
  const suffix = rest.join('.');
  const scopes: ((candidate: DiscoveredResource) => boolean)[] = [
    ({ group, version }) => !suffix || suffix === group || suffix === `${version}.${group}`,
    ({ group }) => group.startsWith(`${suffix}.`),
  ];
  for (const inScope of scopes) {
    const candidates = resources.filter(inScope);
    const found =
      candidates.find(({ plural, singular, kind }) => [plural, singular, kind.toLowerCase()].includes(name)) ??
      candidates.find(({ shortNames }) => shortNames.includes(name));
    if (found) return found;
  }
  const missing = `the server has no resource called ${JSON.stringify(text)}`;
  if (suffix && unavailable.some((apiVersion) => suffix.endsWith(apiVersion.split('/')[0] ?? ''))) {
    throw new KinformError(`${missing} right now: no answer from ${unavailable.join(', ')}`);
  }
  throw new UsageError(unavailable.length > 0 ? `${missing} (no answer from ${unavailable.join(', ')})` : missing);
}
