// The sharded operator. The soak takes its manifests, and each replica runs it.
import { setTimeout } from 'node:timers/promises';
import { type Kube, Lease, Manager } from 'kinform';
import { LEASE_TIMINGS, NAMESPACES } from '../protocol.ts';
import { appending, Journal } from './journal.ts';
import { GROUP_LEASE, holdingsOf, SHARDS } from './lease.ts';

export const KEYS = 24;
/** Each run spends up to this long on outside work, which no signal cuts short. */
const OUTSIDE_MS = 600;
const REQUEUE_MS = 200;
/** A run gives up on a write that the proxy holds, so its shard can be handed over while the write is on its way. */
const REQUEST = { timeoutMs: 1500, retry: false } as const;

export interface OperatorSetup {
  readonly identity: string;
  readonly fence: boolean;
  /** Runs work that must not be under way in two places at once. */
  readonly exclusive: (key: string, guard: () => void, work: () => Promise<unknown>) => Promise<void>;
}

export function journalOperator(kube: Kube, { identity, fence, exclusive }: OperatorSetup): Manager {
  const manager = new Manager(kube, {
    namespaces: [NAMESPACES.sharded],
    sharding: { ...GROUP_LEASE, ...LEASE_TIMINGS, shards: SHARDS, identity, fence },
    shutdownTimeoutMs: 60_000,
  });
  manager.needs(Journal, ['patch']);
  const controller = manager.controller(Journal, {
    concurrency: KEYS,
    when: () => false,
    backoff: { baseMs: REQUEUE_MS, maxMs: 1000 },
  });
  controller.reconcile(async (journal, ctx) => {
    await exclusive(ctx.key, ctx.guard, async () => {
      const lease = await kube.get(Lease, GROUP_LEASE, { ...REQUEST, signal: ctx.signal });
      const shard = String(controller.inspect(ctx.key).shard);
      const term = holdingsOf(lease).find((held) => held.identity === identity && held.part === shard)?.term;
      const stamp = { by: identity, term, leaseVersion: Number(lease.metadata.resourceVersion) };
      await setTimeout(Math.random() * OUTSIDE_MS);
      await ctx.patch(Journal, journal, appending(stamp), REQUEST);
    });
    return { requeueAfterMs: REQUEUE_MS };
  });
  manager.add(async ({ signal, guard }) => {
    while (!signal.aborted) await exclusive("the leader's task", guard, () => setTimeout(OUTSIDE_MS));
  });
  return manager;
}
