import { keyOf, type ObjectName } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import { InformerFactory } from '../../cache/factory.ts';
import type { Informer } from '../../cache/types.ts';
import { withName } from '../../client/paths.ts';
import { abortable } from '../../core/abort.ts';
import type { ScopeFlags, SelectorFlags } from '../flags.ts';
import type { Session } from '../session.ts';

/** An object to wait for. Those of one type share one `resource`. */
export interface Awaited {
  readonly resource: Resource;
  readonly ref: ObjectName;
  /** The object as a selection found it. */
  readonly selected?: KubeObject;
}

export interface Selection extends SelectorFlags {
  readonly resources: readonly Resource[];
  readonly namespaces: readonly string[] | undefined;
  /** If nothing matches, the search calls this and goes on until something does. Without it, the search ends. */
  readonly onNone: (() => void) | undefined;
}

/** Up to this many objects of a type, or namespaces under `-A`, get a watch each. More share a wider one. */
const MAX_WATCHES = 5;

/** The objects that match now, by type and then by key. */
export async function select(session: Session, selection: Selection): Promise<Awaited[]> {
  const { resources, namespaces, selector: labelSelector, fieldSelector, onNone } = selection;
  const factory = new InformerFactory(session.kube, { namespaces, labelSelector, fieldSelector });
  const informers = resources.map((resource) => factory.informer(resource, { managedFields: true }));
  const matching = (): Awaited[] =>
    informers.flatMap((informer) =>
      informer
        .list()
        .sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1))
        .map((selected) => ({ resource: informer.resource, ref: selected.metadata, selected })),
    );
  try {
    await start(session, factory);
    const found = matching();
    if (found.length > 0 || !onNone) return found;
    onNone();
    const added = new Promise<Awaited[]>((resolve) => {
      for (const informer of informers) informer.subscribe({ onAdd: () => resolve(matching()) });
    });
    return await abortable(added, session.signal);
  } finally {
    await factory.stop();
  }
}

/**
 * Gives each object a synced informer that holds whatever has its name. No label or field selects it, since an object
 * that leaves a selection would pass for a deleted one.
 */
export async function follow(
  session: Session,
  objects: readonly Awaited[],
  { allNamespaces = false }: ScopeFlags,
): Promise<Map<Awaited, Informer<KubeObject>>> {
  const factory = new InformerFactory(session.kube);
  const shared = new Map<Resource, Informer<KubeObject>>();
  for (const resource of new Set(objects.map((object) => object.resource))) {
    const refs = objects.filter((object) => object.resource === resource).map(({ ref }) => ref);
    if (refs.length > MAX_WATCHES) shared.set(resource, informerOfMany(factory, resource, refs, allNamespaces));
  }
  const informers = new Map(
    objects.map((object) => [object, shared.get(object.resource) ?? informerOfOne(factory, object)]),
  );
  await start(session, factory);
  return informers;
}

/** A watch by name costs the server least, and a Role with `resourceNames` allows no other. */
function informerOfOne(factory: InformerFactory, { resource, ref }: Awaited): Informer<KubeObject> {
  const namespaces = ref.namespace ? [ref.namespace] : undefined;
  return factory.informer(resource, { namespaces, fieldSelector: withName(undefined, ref.name), managedFields: true });
}

function informerOfMany(
  factory: InformerFactory,
  resource: Resource,
  refs: readonly ObjectName[],
  allNamespaces: boolean,
): Informer<KubeObject> {
  const keys = new Set(refs.map(keyOf));
  const namespaces = [...new Set(refs.flatMap(({ namespace }) => namespace ?? []))];
  // The watch also brings objects that nobody waits for. The cache keeps only their names.
  const transform = (object: KubeObject): KubeObject => {
    const { namespace, name, uid, resourceVersion } = object.metadata;
    return keys.has(keyOf(object)) ? object : ({ metadata: { namespace, name, uid, resourceVersion } } as KubeObject);
  };
  const everywhere = allNamespaces && namespaces.length > MAX_WATCHES;
  return factory.informer(resource, {
    transform,
    namespaces: everywhere ? undefined : namespaces,
    managedFields: true,
  });
}

function start(session: Session, factory: InformerFactory): Promise<void> {
  const { informers } = factory;
  const report = (): void => {
    const troubled = informers.find(({ freshness }) => freshness.error || freshness.state === 'stale');
    session.trouble(troubled?.freshness.reason);
  };
  for (const informer of informers) informer.onFreshness(report);
  return factory.start({ signal: session.signal, timeoutMs: Infinity });
}
