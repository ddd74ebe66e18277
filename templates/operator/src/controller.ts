import { Deployment, type Manager } from 'kinform';
import { App } from './schema.ts';

export function addController(manager: Manager): void {
  manager
    .controller(App)
    // Declare each kind that you write. It is then watched, and the manifests grant the rights to it.
    .owns(Deployment)
    // This runs whenever the App or what it owns changes. A throw is retried with backoff.
    .reconcile(async (app, ctx) => {
      const { image, replicas } = app.spec;
      const labels = { 'example.com/owner': app.metadata.uid };

      // State what should exist. The App becomes its owner, so Kubernetes deletes the two together.
      const { metadata, status } = await ctx.apply(Deployment, {
        metadata: { name: app.metadata.name },
        spec: {
          replicas,
          selector: { matchLabels: labels },
          template: { metadata: { labels }, spec: { containers: [{ name: 'main', image }] } },
        },
      });

      // The rollout is done when every pod is both new and available.
      const availableReplicas = status?.availableReplicas ?? 0;
      const counts = [status?.replicas ?? 0, status?.updatedReplicas ?? 0, availableReplicas];
      const ready = status?.observedGeneration === metadata.generation && counts.every((n) => n === replicas);
      await ctx.setStatus({
        availableReplicas,
        conditions: [{ type: 'Ready', status: ready, reason: ready ? 'Available' : 'RollingOut' }],
      });
    });
}
