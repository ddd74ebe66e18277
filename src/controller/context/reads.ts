import { keyOf, type ObjectRef } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import { qualifiedName, sameResource } from '../../api/resource.ts';
import type { ListFilter } from '../../cache/types.ts';
import { UsageError } from '../../core/errors.ts';
import { type Cache, covers, isWhole } from '../caches.ts';
import type { Watchable } from '../types.ts';
import { BY_CONTROLLER } from './ownership.ts';
import { type Run, targetOf } from './run.ts';

type Source = Watchable<KubeObject>;

export function get(run: Run, source: Source, ref: ObjectRef): KubeObject | undefined {
  const resource = 'subscribe' in source ? source.resource : source;
  const target = targetOf(run, resource, ref);
  const caches = cachesOf(run.definition.caches, source).filter((cache) => covers(cache, target.namespace));
  // Unknown is not absent.
  if (caches.length === 0 || (resource.namespaced && !target.namespace)) {
    throw new UsageError(
      `cannot get ${qualifiedName(resource)} ${JSON.stringify(keyOf(target))}: it names no watched namespace`,
    );
  }
  return caches.map((cache) => cache.get(target)).find(Boolean);
}

export function list(run: Run, source: Source, filter?: ListFilter): KubeObject[] {
  return union(cachesOf(run.definition.caches, source), (cache) => cache.list(filter));
}

/** The server accepts an owner reference from another namespace, as a copy of a child has, but it makes no child. */
export function owned(run: Run, { metadata: { namespace, uid } }: KubeObject, source: Source): KubeObject[] {
  const caches = cachesOf(run.definition.children, source, 'owns');
  return union(caches, (cache) => cache.byIndexIn(namespace, BY_CONTROLLER, uid));
}

function cachesOf(declared: ReadonlySet<Cache>, source: Source, how = 'owns, watches or reads'): Cache[] {
  if ('subscribe' in source) {
    if (declared.has(source as Cache)) return [source as Cache];
    throw new UsageError(`this informer of ${qualifiedName(source.resource)} was not declared with ${how}`);
  }
  const all = [...declared].filter(
    ({ resource }) => sameResource(resource, source) && resource.version === source.version,
  );
  const whole = all.filter(isWhole);
  if (whole.length > 0) return whole;
  const remedy = all.length > 0 ? 'is cut down; pass its informer' : `is not declared; add it with ${how}`;
  throw new UsageError(`this controller's cache of ${qualifiedName(source)} ${remedy}`);
}

function union(caches: readonly Cache[], read: (cache: Cache) => KubeObject[]): KubeObject[] {
  if (caches.length === 1) return read(caches[0] as Cache);
  return [...new Map(caches.flatMap(read).map((object) => [keyOf(object), object])).values()];
}
