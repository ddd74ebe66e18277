import { type Resource, resource, sameResource } from '../api/resource.ts';
import { KinformError, UsageError } from '../core/errors.ts';
import { deepFreeze } from '../core/freeze.ts';
import { SharedTask } from '../core/shared-task.ts';
import { checkOptions } from './arguments.ts';
import { readJson } from './body.ts';
import { raw } from './calls.ts';
import type { Kube } from './client.ts';
import type { RequestOptions } from './options.ts';

/** Kubernetes 1.27 to 1.29 have only the beta. A server with neither answers with its plain list of groups. */
const AGGREGATED = ['v2', 'v2beta1']
  .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList,`)
  .join('')
  .concat('application/json');
/** How long a resource that has gone, or has moved to another version, may still be resolved. */
const CACHE_MS = 60_000;
const GROUP_TIMEOUT_MS = 10_000;
const CORE = { group: '', version: 'v1' };

/** A resource that the server offers. */
export interface DiscoveredResource extends Resource {
  readonly singular: string;
  readonly shortNames: readonly string[];
  readonly verbs: readonly string[];
  /** Its subresources, such as `status`. */
  readonly subresources: readonly string[];
  /** The groupings that it belongs to, such as `all`. The client always sets it. */
  readonly categories?: readonly string[];
}

interface Discovery {
  /** In the server's order of preference. */
  readonly resources: DiscoveredResource[];
  /** The API versions that did not answer, as happens when an aggregated server is down. */
  readonly unavailable: string[];
}

interface GroupList {
  readonly groups: readonly { readonly name: string; readonly versions: readonly { readonly version: string }[] }[];
}

interface Names {
  readonly shortNames?: readonly string[];
  readonly categories?: readonly string[];
  readonly verbs?: readonly string[];
}

interface ResourceEntry extends Names {
  readonly name: string;
  readonly singularName?: string | undefined;
  readonly kind: string;
  readonly namespaced: boolean;
}

interface ResourceList {
  readonly resources?: readonly ResourceEntry[];
}

interface AggregatedVersion {
  readonly version: string;
  readonly freshness?: string;
  readonly resources?: readonly (Names & {
    readonly resource: string;
    readonly singularResource?: string;
    readonly responseKind?: { readonly kind?: string };
    readonly scope: string;
    readonly subresources?: readonly { readonly subresource: string }[];
  })[];
}

interface AggregatedList {
  readonly kind: string;
  readonly items?: readonly {
    readonly metadata?: { readonly name?: string };
    readonly versions?: readonly AggregatedVersion[];
  }[];
}

type GroupVersion = Pick<Resource, 'group' | 'version'>;

/** One version of one group, with its resources if aggregated discovery gave them. */
type Served = GroupVersion & { readonly aggregated?: AggregatedVersion };

interface Reading {
  readonly discovery: Discovery;
  /** Which of its cache's reads this is, counting from 1 in the order in which they began. */
  readonly serial: number;
  readonly expiresAt: number;
}

/** What one connection last read of discovery. */
class DiscoveryCache {
  readonly #kube: Kube;
  readonly #shared = new SharedTask((signal) => this.#read({ signal }));
  #begun = 0;
  #latest: Reading | undefined;

  constructor(kube: Kube) {
    this.#kube = kube;
  }

  /** The cached discovery if it `suffices`. Otherwise one that suffices, or whose read began after this call. */
  async get(
    suffices: (discovery: Discovery) => boolean,
    options: RequestOptions,
  ): Promise<Reading & { cached: boolean }> {
    const before = this.#begun;
    const latest = this.#latest;
    if (latest && this.#kube.clock.monotonic() < latest.expiresAt && suffices(latest.discovery)) {
      return { ...latest, cached: true };
    }
    // A deadline, a guard or a choice about retries is one caller's, and must not decide the result for others.
    const { signal, ...rest } = options;
    const shares = Object.values(rest).every((value) => value === undefined);
    for (;;) {
      const reading = await (shares ? this.#shared.join(signal) : this.#read(options));
      if (reading.serial > before || suffices(reading.discovery)) return { ...reading, cached: false };
    }
  }

  async #read(options: RequestOptions): Promise<Reading> {
    const serial = ++this.#begun;
    const discovery = deepFreeze(await resourcesOf(this.#kube, await aggregatedVersions(this.#kube, options), options));
    const reading = { discovery, serial, expiresAt: this.#kube.clock.monotonic() + CACHE_MS };
    if (serial > (this.#latest?.serial ?? 0)) this.#latest = reading;
    return reading;
  }
}

const caches = new WeakMap<object, DiscoveryCache>();

/** Asks each group itself, and uses no cache, so the answer is as new as the call. */
export async function discoverResources(kube: Kube, options: RequestOptions): Promise<DiscoveredResource[]> {
  const served = await groupVersions((path) => kube.request({ ...options, path }));
  const discovery = await resourcesOf(kube, served, options);
  warnIfIncomplete(kube, discovery);
  return discovery.resources;
}

export async function resolveName(kube: Kube, text: string, options: RequestOptions): Promise<DiscoveredResource> {
  if (!text) throw new UsageError('name a resource, such as "pods"');
  const discovery = await cachedDiscovery(kube, (candidate) => named(text, candidate) !== undefined, options);
  const found = named(text, discovery);
  if (!found) throw notFound(text, discovery);
  return found;
}

/** The preferred version of each resource in a category, such as `all`. */
export async function resolveCategory(
  kube: Kube,
  category: string,
  options: RequestOptions,
): Promise<DiscoveredResource[]> {
  const isMember = ({ categories }: DiscoveredResource): boolean => categories?.includes(category) === true;
  const { resources } = await cachedDiscovery(kube, (candidate) => candidate.resources.some(isMember), options);
  const members = resources.filter(isMember);
  return members.filter((member) => member === members.find((other) => sameResource(other, member)));
}

async function cachedDiscovery(
  kube: Kube,
  suffices: (discovery: Discovery) => boolean,
  options: RequestOptions,
): Promise<Discovery> {
  checkOptions('resolve', options);
  options.signal?.throwIfAborted();
  kube.closed.throwIfAborted();
  const cache = caches.get(kube.connection) ?? new DiscoveryCache(kube);
  caches.set(kube.connection, cache);
  const { discovery, cached } = await cache.get(suffices, options);
  if (!cached) warnIfIncomplete(kube, discovery);
  return discovery;
}

function warnIfIncomplete({ logger }: Kube, { unavailable }: Discovery): void {
  if (unavailable.length > 0) logger.warn({ groups: unavailable }, 'discovery is incomplete');
}

/** `groupVersions`, with the resources of each where the server has aggregated discovery. */
async function aggregatedVersions(kube: Kube, options: RequestOptions): Promise<Served[]> {
  const get = (path: string): Promise<AggregatedList & GroupList> =>
    kube.connection.call({ ...raw(path, {}), accept: AGGREGATED }, options, readJson<AggregatedList & GroupList>);
  const versionsIn = ({ kind, items }: AggregatedList): Served[] | undefined =>
    kind === 'APIGroupDiscoveryList'
      ? (items ?? []).flatMap(({ metadata, versions = [] }) =>
          versions.map((aggregated) => ({ group: metadata?.name ?? '', version: aggregated.version, aggregated })),
        )
      : undefined;
  const groups = await get('/apis');
  const others = versionsIn(groups);
  if (!others) return groupVersions(async () => groups);
  return [...(versionsIn(await get('/api')) ?? [CORE]), ...others];
}

async function resourcesOf(kube: Kube, served: readonly Served[], options: RequestOptions): Promise<Discovery> {
  const unavailable: string[] = [];
  const lists = await Promise.all(
    served.map(async ({ group, version, aggregated }) => {
      const timeoutMs = options.timeoutMs ?? (group ? GROUP_TIMEOUT_MS : undefined);
      try {
        if (!aggregated)
          return await resourcesIn((path) => kube.request({ ...options, path, timeoutMs }), { group, version });
        if (aggregated.freshness !== 'Stale') return aggregatedResources(group, aggregated);
      } catch (error) {
        if (!group) throw error;
      }
      unavailable.push(`${group}/${version}`);
      return [];
    }),
  );
  options.signal?.throwIfAborted();
  return { resources: lists.flat(), unavailable };
}

function aggregatedResources(group: string, { version, resources = [] }: AggregatedVersion): DiscoveredResource[] {
  return resources.flatMap(({ resource: name, singularResource, responseKind, scope, subresources = [], ...names }) => {
    // An entry without a kind only holds subresources.
    if (!responseKind?.kind) return [];
    const entry = {
      ...names,
      name,
      singularName: singularResource,
      kind: responseKind.kind,
      namespaced: scope === 'Namespaced',
    };
    return described(
      { group, version },
      entry,
      subresources.map(({ subresource }) => subresource),
    );
  });
}

function described(
  { group, version }: GroupVersion,
  { name, singularName, kind, namespaced, shortNames, categories, verbs }: ResourceEntry,
  subresources: readonly string[],
): DiscoveredResource {
  return {
    ...resource({ group, version, kind, plural: name, namespaced }),
    singular: singularName || kind.toLowerCase(),
    shortNames: shortNames ?? [],
    verbs: verbs ?? [],
    subresources,
    categories: categories ?? [],
  };
}

/** Each version of each group, in the server's order of preference. The core group comes first. */
export async function groupVersions(get: (path: string) => Promise<GroupList>): Promise<GroupVersion[]> {
  const { groups } = await get('/apis');
  const others = groups.flatMap(({ name, versions }) => versions.map(({ version }) => ({ group: name, version })));
  return [CORE, ...others];
}

/** The resources of one version of one group. */
export async function resourcesIn(
  get: (path: string) => Promise<ResourceList>,
  { group, version }: GroupVersion,
): Promise<DiscoveredResource[]> {
  const root = group ? `/apis/${encodeURIComponent(group)}` : '/api';
  const entries = (await get(`${root}/${encodeURIComponent(version)}`)).resources ?? [];
  const subresourcesOf = (plural: string): string[] =>
    entries.flatMap(({ name }) => (name.startsWith(`${plural}/`) ? name.slice(plural.length + 1) : []));
  return entries
    .filter(({ name }) => !name.includes('/'))
    .map((entry) => described({ group, version }, entry, subresourcesOf(entry.name)));
}

/** Finds `NAME`, `NAME.GROUP` or `NAME.VERSION.GROUP`, where NAME is a plural, a singular, a kind or a short name. */
function named(text: string, { resources }: Discovery): DiscoveredResource | undefined {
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
  return undefined;
}

function notFound(text: string, { unavailable }: Discovery): Error {
  const suffix = text.toLowerCase().split('.').slice(1).join('.');
  const missing = `the server has no resource called ${JSON.stringify(text)}`;
  if (suffix && unavailable.some((apiVersion) => suffix.endsWith(apiVersion.split('/')[0] ?? ''))) {
    return new KinformError(`${missing} right now: no answer from ${unavailable.join(', ')}`);
  }
  return new UsageError(unavailable.length > 0 ? `${missing} (no answer from ${unavailable.join(', ')})` : missing);
}
