// One replica of a sharded controller whose runs wait on outside work.
import { openSync, writeSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { sharedNow } from '../../soak/shared-clock.ts';
import { ConfigMap, type Controller, connect, keyOf } from '../../src/index.ts';
import { serve } from './serve.ts';
import { type DeployedOperator, shardedManager } from './sharded-manager.ts';

export interface ReplicaJob extends DeployedOperator {
  readonly identity: string;
  readonly concurrency: number;
  /** Gets a line as each run begins and ends. Unlike a message, a line that was written survives SIGKILL. */
  readonly logFile: string;
  /** Each key runs again as soon as it has ended, and each run waits for a random time in this range. */
  readonly continualMs?: readonly [least: number, most: number] | undefined;
}

export type ReplicaCommands = typeof commands;

let controller: Controller<ConfigMap>;
let allKeys: () => string[];
let running: Promise<void>;
let waitMs = 0;
const done = new Set<string>();

const commands = {
  async start(job: ReplicaJob): Promise<void> {
    const { kubeconfig, concurrency, continualMs: range } = job;
    const manager = shardedManager(await connect({ kubeconfig }), job, job.identity);
    const log = openSync(job.logFile, 'a');
    const objects = manager.cache.informer(ConfigMap);
    allKeys = () => objects.list().map(keyOf);
    controller = manager.controller(objects, { concurrency }).reconcile(async (_, { key }) => {
      const ms = range ? range[0] + Math.random() * (range[1] - range[0]) : waitMs;
      if (ms === 0) return void done.add(key);
      writeSync(log, `began ${key} ${sharedNow()}\n`);
      await setTimeout(ms);
      writeSync(log, `ended ${key} ${sharedNow()}\n`);
      done.add(key);
      return range && { requeueAfterMs: 0 };
    });
    running = manager.run();
  },

  /** How many keys have ended a run here since `triggerAll`. */
  keysDone: (): number => done.size,

  /** Asks for a run of every key, whoever has it. Each run waits for `ms`. */
  triggerAll(ms: number): void {
    waitMs = ms;
    done.clear();
    for (const key of allKeys()) controller.trigger(key);
  },

  /** Resolves once the manager has shut down. */
  stopped: (): Promise<void> => running,
};

serve(commands);
