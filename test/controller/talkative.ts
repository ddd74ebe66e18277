// A manager with no logger, whose reconciler makes the usual mistakes.
import { ConfigMap, connect, Manager, type ReconcileContext, Secret } from 'kinform';

const [namespace = ''] = process.argv.slice(2);
const manager = new Manager(await connect(), { namespaces: [namespace], leaderElection: { namespace, name: 'lock' } });

async function usersHelper(ctx: ReconcileContext, name: string) {
  await ctx.apply(ConfigMap, { metadata: { name } });
}

manager
  .controller(Secret, { backoff: { baseMs: 600_000, maxMs: 600_000 } })
  .owns(ConfigMap)
  .reconcile(async function usersReconciler({ metadata: { name } }, ctx) {
    ctx.logger.info({ step: 1 }, 'working');
    if (name === 'fine') await usersHelper(ctx, 'child');
    if (name === 'awaited') await usersHelper(ctx, 'NOT_VALID');
    if (name === 'forgotten') ctx.apply(ConfigMap, { metadata: { name: 'NOT_VALID' } });
    if (name === 'nested') usersHelper(ctx, 'NOT_VALID');
    if (name === 'unrelated') await usersHelper(ctx, 'NOT_VALID').catch(() => void Promise.reject(new Error('a bug')));
  });
await manager.run();
