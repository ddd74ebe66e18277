// Several operators in one process, which take turns to write through the context of a run.
import { ConfigMap, connect, type KeyContext } from '../../src/index.ts';
import { serve } from './serve.ts';
import { type DeployedOperator, shardedManager } from './sharded-manager.ts';

export type WriterCommands = typeof commands;

const UNLIMITED = { qps: Infinity, burst: 1 };

let contexts: KeyContext[];
let writes = 0;

/** Gives the context of the operator's only key, whose run never ends. */
async function contextOf(operator: DeployedOperator): Promise<KeyContext> {
  const kube = await connect({ kubeconfig: operator.kubeconfig, rateLimit: UNLIMITED });
  const manager = shardedManager(kube, operator);
  return new Promise((resolve, reject) => {
    manager.controller(ConfigMap, { timeoutMs: Infinity }).reconcile((_, ctx) => new Promise(() => resolve(ctx)));
    manager.run().catch(reject);
  });
}

const commands = {
  async start(operators: readonly DeployedOperator[]): Promise<void> {
    contexts = await Promise.all(operators.map(contextOf));
  },

  /** Gives each operator's times in milliseconds. One write is under way at a time, and the first place goes round. */
  async write(rounds: number): Promise<number[][]> {
    const writers = contexts.map((ctx) => ({ ctx, times: [] as number[] }));
    for (let round = 0; round < rounds; round++) {
      const first = round % writers.length;
      for (const { ctx, times } of [...writers.slice(first), ...writers.slice(0, first)]) {
        const began = performance.now();
        await ctx.patch(ConfigMap, ctx.key, { data: { count: `${++writes}` } });
        times.push(performance.now() - began);
      }
    }
    return writers.map(({ times }) => times);
  },
};

serve(commands);
