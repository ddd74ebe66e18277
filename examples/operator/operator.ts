import { type Condition, Deployment, type Kube, type KubeObject, keyOf, Manager, resource } from 'kinform';

export interface App extends KubeObject {
  spec: { image: string; replicas?: number };
  status?: { observedGeneration?: number; availableReplicas?: number; conditions?: Condition[] };
}

export const App = resource<App>({
  group: 'example.com',
  version: 'v1',
  kind: 'App',
  plural: 'apps',
  namespaced: true,
});

/** Something outside the cluster, which the garbage collector cannot clean: DNS, say. Both calls may be repeated. */
export interface Catalog {
  add(key: string): unknown;
  delete(key: string): unknown;
}

export function appOperator(kube: Kube, catalog: Catalog): Manager {
  const manager = new Manager(kube, { leaderElection: { name: 'app-operator' } });
  addAppController(manager, catalog);
  return manager;
}

export function addAppController(manager: Manager, catalog: Catalog): void {
  manager
    .controller(App)
    .owns(Deployment, { verbs: ['create', 'patch'] })
    .finalizer('example.com/catalog', async (app) => {
      await catalog.delete(keyOf(app));
    })
    .reconcile(async (app, ctx) => {
      const { image, replicas = 1 } = app.spec;
      const labels = { 'example.com/app': app.metadata.uid };
      const { metadata, status } = await ctx.apply(Deployment, {
        metadata: { name: app.metadata.name },
        spec: {
          replicas,
          selector: { matchLabels: labels },
          template: { metadata: { labels }, spec: { containers: [{ name: 'app', image }] } },
        },
      });
      await catalog.add(keyOf(app));
      const { observedGeneration, updatedReplicas = 0, availableReplicas = 0, replicas: pods = 0 } = status ?? {};
      const counts = [pods, updatedReplicas, availableReplicas];
      const ready = observedGeneration === metadata.generation && counts.every((count) => count === replicas);
      await ctx.setStatus({
        availableReplicas,
        conditions: [{ type: 'Ready', status: ready, reason: ready ? 'Available' : 'RollingOut' }],
      });
      if (ready) ctx.event({ reason: 'Available', message: `${replicas} replicas run ${image}` });
    });
}
