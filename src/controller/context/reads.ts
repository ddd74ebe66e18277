import { keyOf, type ObjectRef } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import { qualifiedName, type Resource, sameResource } from '../../api/resource.ts';
import type { Read } from '../../cache/read-check.ts';
import type { ListFilter } from '../../cache/types.ts';
import { UsageError } from '../../core/errors.ts';
import { type Cache, covers, holdsChildrenIn, isWhole, selects } from '../caches.ts';
import { isRemote } from '../definition.ts';
import type { Watchable } from '../types.ts';
import { BY_LABEL_OWNER, identityOf, isMarkedFor, ownerUidOf } from './owner-label.ts';
import { BY_CONTROLLER, controllerUidOf } from './ownership.ts';
import { type Run, targetOf } from './run.ts';

type Source = Watchable<KubeObject>;

export function resourceOf(source: Source): Resource {
  return 'subscribe' in source ? source.resource : source;
}

export function get(run: Run, source: Source, ref: ObjectRef): KubeObject | undefined {
  const resource = resourceOf(source);
  const target = targetOf(run, resource, ref);
  const caches = cachesOf(run.definition.caches, source).filter((cache) => covers(cache, target.namespace));
  // Unknown is not absent.
  if (caches.length === 0 || (resource.namespaced && !target.namespace)) {
    throw new UsageError(
      `cannot get ${qualifiedName(resource)} ${JSON.stringify(keyOf(target))}: it names no watched namespace`,
    );
  }
  return ask(run, caches, { type: 'get', ...target }, (cache) => [cache.get(target) ?? []].flat())[0];
}

export function list(run: Run, source: Source, filter?: ListFilter): KubeObject[] {
  const caches = cachesOf(run.definition.caches, source);
  const namespace = caches[0]?.resource.namespaced ? filter?.namespace : undefined;
  return ask(run, caches, { type: 'list', namespace, selector: filter?.selector }, (cache) => cache.list(filter));
}

/** The server accepts an owner reference from another namespace, as a copy of a child has, but it makes no child. */
export function owned(run: Run, { metadata: { namespace, uid } }: KubeObject, source: Source): KubeObject[] {
  const { children, labelCaches, primary, ownsByLabel, usedByLabel } = run.definition;
  const caches = cachesOf(new Set([...children, ...labelCaches]), source, 'owns or tracks');
  const identity = identityOf(primary.resource, run.key);
  const found = caches.flatMap((cache) => {
    const holdsChildren = (within: string | undefined): boolean => holdsChildrenIn(within, cache, caches, children);
    const objects: KubeObject[][] = [];
    if (holdsChildren(namespace) && !isRemote(run.definition)) {
      run.reads.record(cache, { type: 'index', namespace, index: BY_CONTROLLER, value: uid });
      // A cache that is only tracked gets this index when it is first needed.
      objects.push(cache.addIndex(BY_CONTROLLER, controllerUidOf).byIndexIn(namespace, BY_CONTROLLER, uid));
    }
    if (labelCaches.has(cache)) {
      usedByLabel.add(cache);
      // A checked read waits for every namespace, which a controller that has no such child is spared.
      const labelled = ownsByLabel
        ? cache.byIndex(BY_LABEL_OWNER, identity)
        : cache.indexes.get(BY_LABEL_OWNER, identity);
      objects.push(
        labelled.filter((child) => ownerUidOf(cache.resource, child) === uid && isMarkedFor(run.definition, child)),
      );
    }
    return objects.flat().filter((child) => holdsChildren(child.metadata.namespace));
  });
  return caches.length === 1 ? found : distinct(found);
}

export function served(run: Run, source: Source): boolean {
  const caches = declaredCaches(run.definition.caches, source);
  for (const cache of caches) run.reads.record(cache, { type: 'served' });
  return caches.every((cache) => cache.served);
}

/** The caches that answer for `source`. Objects that are cut down are given only to whoever passes their informer. */
function cachesOf(declared: ReadonlySet<Cache>, source: Source, how?: string): Cache[] {
  const all = declaredCaches(declared, source, how);
  const usable = 'subscribe' in source ? all : all.filter(isWhole);
  if (usable.length > 0) return usable;
  throw new UsageError(
    `this controller's cache of ${qualifiedName(resourceOf(source))} is cut down; pass its informer`,
  );
}

export function declaredCaches(
  declared: ReadonlySet<Cache>,
  source: Source,
  how = 'owns, watches, tracks or reads',
): Cache[] {
  if ('subscribe' in source) {
    if (declared.has(source as Cache)) return [source as Cache];
    throw new UsageError(`this informer of ${qualifiedName(source.resource)} was not declared with ${how}`);
  }
  const all = [...declared].filter(
    ({ resource }) => sameResource(resource, source) && resource.version === source.version,
  );
  if (all.length > 0) return all;
  throw new UsageError(`this controller's cache of ${qualifiedName(source)} is not declared; add it with ${how}`);
}

/**
 * Puts one question to each of a resource's caches. A tracked cache has the last word on the objects that it selects:
 * another one may lag behind it, and nothing would run the key again when that one catches up.
 */
function ask(run: Run, caches: readonly Cache[], read: Read, answer: (cache: Cache) => KubeObject[]): KubeObject[] {
  const { tracked } = run.definition;
  for (const cache of caches) run.reads.record(cache, read);
  if (caches.length === 1) return answer(caches[0] as Cache);
  const decisive = caches.filter((cache) => tracked.has(cache));
  const isUndecided = (object: KubeObject): boolean =>
    !decisive.some((cache) => selects(cache, object) || cache.peek(object.metadata));
  const answers = caches.flatMap((cache) => (tracked.has(cache) ? answer(cache) : answer(cache).filter(isUndecided)));
  return read.type === 'get' ? answers : distinct(answers);
}

function distinct(objects: readonly KubeObject[]): KubeObject[] {
  return [...new Map(objects.map((object) => [keyOf(object), object])).values()];
}
