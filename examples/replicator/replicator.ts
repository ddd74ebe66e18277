// Copies each Secret that has the label below to the namespaces that the selector in its annotation picks.
import { type Kube, Manager, type ManagerOptions, Namespace, type ReconcileContext, Secret } from 'kinform';

export const name = 'secret-replicator';
export const SOURCE_LABEL = 'replicator.example.com/source';
/** A label selector for namespaces, such as `team=web`. An empty one picks all of them. */
export const SELECTOR_ANNOTATION = 'replicator.example.com/to';

export async function replicate(source: Secret, ctx: ReconcileContext<Secret>): Promise<void> {
  const { name, namespace: home, annotations, labels: { [SOURCE_LABEL]: _, ...labels } = {} } = source.metadata;
  const selector = annotations?.[SELECTOR_ANNOTATION];
  const picked = (selector === undefined ? [] : ctx.list(Namespace, { selector }))
    .filter(({ metadata }) => metadata.name !== home && !metadata.deletionTimestamp)
    .map(({ metadata }) => metadata.name);
  const copies = new Map(ctx.owned(Secret).map((copy) => [copy.metadata.namespace, copy]));
  const copying = picked.map(async (namespace) => {
    // This read is tracked too, so the copy is made as soon as the tenant deletes its own Secret.
    if (ctx.get(Secret, { namespace, name }) && !copies.has(namespace)) {
      return ctx.event({ type: 'Warning', reason: 'NameTaken', message: `${namespace} has its own Secret ${name}` });
    }
    const copy = { metadata: { namespace, name, labels }, type: source.type, data: source.data };
    await ctx.apply(Secret, copy, { owner: 'label' });
  });
  await Promise.allSettled(copying);
  // If an apply failed, `prune` refuses and the run is retried. One tenant must not prolong another's access that way.
  await ctx.prune(Secret).catch(async (refusal) => {
    for (const namespace of picked) copies.delete(namespace);
    await Promise.all([...copies.values()].map((copy) => ctx.delete(Secret, copy, ifUnchanged(copy))));
    throw refusal;
  });
}

/** The cache may not yet show that a tenant has made a copy its own, so a deletion names the version that was seen. */
function ifUnchanged({ metadata: { uid, resourceVersion } }: Secret) {
  return { preconditions: { uid, resourceVersion } };
}

/** Only Secrets in the namespace `from` are sources, so that a tenant cannot put Secrets into other namespaces. */
export function replicator(kube: Kube, from: string, options: ManagerOptions = {}): Manager {
  const manager = new Manager(kube, { leaderElection: { name }, ...options });
  manager
    .controller(Secret, { namespaces: [from], labelSelector: SOURCE_LABEL })
    .owns(Secret)
    .tracks(Secret)
    .tracks(Namespace)
    // A Secret that loses the label still exists, so its copies would stay without this.
    .finalizer('replicator.example.com/copies', (_, ctx) => ctx.prune(Secret), { onLeave: 'cleanup' })
    .reconcile(replicate);
  return manager;
}
