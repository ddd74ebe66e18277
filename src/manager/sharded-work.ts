// With sharding, every replica runs the controllers, each for the keys of its own shards. One also runs the leader's tasks.
import type { Definition } from '../controller/definition.ts';
import type { Loop } from '../controller/loop.ts';
import { type Fence, onAbort } from '../core/abort.ts';
import { StoppedError, TimeoutError } from '../core/errors.ts';
import type { ShardGroup } from '../election/shards/group.ts';
import type { HeldPart } from '../election/shards/types.ts';
import { HeldShard } from './held-shard.ts';
import { type GroupSetup, RunnableGroup } from './runnable-group.ts';
import { catchUp, loopTasks, newLoops, type ShardStanding, tasksAfter, type Work, type WorkSetup } from './work.ts';

export class ShardedWork implements Work {
  loops: ReadonlyMap<Definition, Loop> = new Map();
  readonly #setup: WorkSetup;
  readonly #group: ShardGroup;
  readonly #held = new Map<number, HeldShard>();
  #leadership: HeldPart | undefined;
  #gains = 0;
  #willShed = false;

  constructor(setup: WorkSetup, group: ShardGroup) {
    this.#setup = setup;
    this.#group = group;
  }

  get lease(): Work['lease'] {
    return this.#group.settings;
  }

  get isLeader(): boolean {
    try {
      this.#leadership?.guard();
      return this.#leadership !== undefined;
    } catch {
      return false;
    }
  }

  get leader(): string | undefined {
    return this.#group.view.leader;
  }

  get shards(): ShardStanding {
    const numbers = (isLeaving: boolean): number[] =>
      [...this.#held].flatMap(([number, shard]) => (shard.isLeaving === isLeaving ? number : [])).sort((a, b) => a - b);
    const shardOf = (key: string): number => this.#group.shardOf(key);
    return { view: this.#group.view, held: numbers(false), draining: numbers(true), gains: this.#gains, shardOf };
  }

  runs(key?: string): boolean {
    return key === undefined ? this.#held.size > 0 : this.#rightTo(key) !== undefined;
  }

  proveFence(signal: AbortSignal): Promise<void> {
    return this.#group.proveFence(signal);
  }

  async run(setup: GroupSetup): Promise<void> {
    const controllers = new RunnableGroup(setup);
    const { fence } = controllers;
    this.loops = newLoops(this.#setup, { fence, rightTo: this.#rightTo, pause: () => this.#group.lateRenewal });
    const running = controllers.run(loopTasks(this.loops));
    const work = {
      onGained: (parts: readonly HeldPart[]): void => this.#gain(parts, setup, fence),
      onError: (error: Error): void => this.#setup.report(error, {}),
    };
    await this.#group.run(work, { signal: setup.stopping }).catch((error) => {
      // Closing the client is one way to stop a manager.
      if (!(error instanceof StoppedError && setup.stopping.aborted)) setup.fail(error);
    });
    await running;
    this.loops = new Map();
  }

  readonly #rightTo = (key: string): HeldShard | undefined => {
    const shard = this.#held.size > 0 ? this.#held.get(this.#group.shardOf(key)) : undefined;
    return shard?.isLeaving ? undefined : shard;
  };

  #gain(parts: readonly HeldPart[], setup: GroupSetup, manager: Fence): void {
    const gained = new Set(parts.map(({ part }) => part));
    const isGained = (key: string): boolean => gained.has(this.#group.shardOf(key));
    // This holds the gained keys, and only those, until the caches have the last writes of their earlier holder.
    const caughtUp = catchUp(this.#setup.clusters, [setup.stopping], isGained);
    for (const part of parts) {
      if (part.part === 'leader') void this.#lead(part, setup, caughtUp);
      else this.#hold(part.part, part, setup, manager);
    }
    if (parts.some(({ part }) => part !== 'leader')) for (const loop of this.loops.values()) loop.gain(isGained);
  }

  #hold(number: number, part: HeldPart, setup: GroupSetup, manager: Fence): void {
    const shard = new HeldShard(part, manager);
    this.#held.set(number, shard);
    this.#gains++;
    onAbort(part.leaving, async () => {
      if (!setup.stopping.aborted) this.#shedSoon();
      if (!(await shard.drain(setup))) {
        const message = `shard ${number} is handed over although a reconciler, which ignores its signal, has not returned`;
        this.#setup.report(new TimeoutError(message), {});
      }
      this.#held.delete(number);
      shard.release();
    });
  }

  /** Many shards leave at once, and one pass over the keys serves them all. */
  #shedSoon(): void {
    if (this.#willShed) return;
    this.#willShed = true;
    queueMicrotask(() => {
      this.#willShed = false;
      for (const loop of this.loops.values()) loop.shed();
    });
  }

  async #lead(part: HeldPart, setup: GroupSetup, caughtUp: Promise<void>): Promise<void> {
    this.#leadership = part;
    const group = new RunnableGroup({ ...setup, stopping: part.leaving }, part);
    await group.run(tasksAfter(caughtUp, this.#setup.declared.tasks.leader));
    this.#leadership = undefined;
    part.release();
  }
}
