import { type Condition, Deployment, type Kube, type KubeObject, Manager, Pod, type Pool, resource } from 'kinform';
import { LABEL } from './spares.ts';

/** Asks for one pod from the pool, for as long as it exists. */
export interface Sandbox extends KubeObject {
  status?: { observedGeneration?: number; pod?: string; conditions?: Condition[] };
}

export const Sandbox = resource<Sandbox>({
  group: 'example.com',
  version: 'v1',
  kind: 'Sandbox',
  plural: 'sandboxes',
  namespaced: true,
});

/** The pool and `keepSpares` use the client themselves, so their verbs are declared for the preflight and the manifests. */
export function sandboxOperator(kube: Kube, namespace: string, pool: Pool<Pod>): Manager {
  const manager = new Manager(kube, { namespaces: [namespace] });
  addSandboxController(manager, pool);
  return manager.needs(Pod, ['get', 'patch', 'delete']).needs(Deployment, ['create', 'patch']);
}

/**
 * The Sandbox's UID is the claim's key. However often a run is repeated, it gets the same pod, even if the status was
 * never written. Several replicas need leader election, or one could claim a pod after another has run the finalizer.
 */
export function addSandboxController(manager: Manager, pool: Pool<Pod>): void {
  manager
    .controller(Sandbox, { concurrency: 4 })
    // The claim's owner is the Sandbox's name, so one whose pod is deleted runs again and gets another.
    .watches(Pod, (pod) => pod.metadata.labels?.[LABEL], { labelSelector: LABEL })
    .finalizer('example.com/sandbox', async ({ metadata }, ctx) => {
      const claim = await pool.findClaim(metadata.uid, { signal: ctx.signal });
      if (claim) await ctx.delete(Pod, claim.object, { preconditions: { uid: claim.object.metadata.uid } });
    })
    .reconcile(async ({ metadata }, ctx) => {
      const claim = await pool.tryClaim(metadata.name, { key: metadata.uid, signal: ctx.signal });
      await ctx.setStatus({
        pod: claim?.object.metadata.name,
        conditions: [{ type: 'Ready', status: Boolean(claim), reason: claim ? 'Claimed' : 'NoSparePod' }],
      });
      return claim ? undefined : { requeueAfterMs: 1000 };
    });
}
