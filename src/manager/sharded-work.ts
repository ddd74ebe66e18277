// With sharding, every replica runs the controllers, each for the keys of its own shards. One also runs the leader's tasks.
import { keyOf } from '../api/key.ts';
import type { Definition } from '../controller/definition.ts';
import type { Loop } from '../controller/loop.ts';
import { onAbort, type WriteRight } from '../core/abort.ts';
import { StoppedError, TimeoutError } from '../core/errors.ts';
import { type Logger, withFields } from '../core/logger.ts';
import type { ShardGroup } from '../election/shards/group.ts';
import type { HeldPart } from '../election/shards/types.ts';
import { HeldShard } from './held-shard.ts';
import { type GroupSetup, RunnableGroup } from './runnable-group.ts';
import { catchUp, loopTasks, newLoops, type ShardStanding, tasksAfter, type Work, type WorkSetup } from './work.ts';

export class ShardedWork implements Work {
  loops: ReadonlyMap<Definition, Loop> = new Map();
  readonly shards: ShardStanding;
  readonly #setup: WorkSetup;
  readonly #logger: Logger;
  readonly #group: ShardGroup;
  readonly #held = new Map<number, HeldShard>();
  #leadership: HeldPart | undefined;
  #gains = 0;
  #willShed = false;

  constructor(setup: WorkSetup, group: ShardGroup) {
    this.#setup = setup;
    this.#group = group;
    this.#logger = withFields(setup.clusters.home.kube.logger, { lease: keyOf(group.settings) });
    this.shards = {
      view: () => group.view,
      held: () => this.#numbers(false),
      draining: () => this.#numbers(true),
      gains: () => this.#gains,
      shardOf: (key) => group.shardOf(key),
    };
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

  runs(key?: string): boolean {
    return key === undefined ? this.#held.size > 0 : this.#rightTo(key) !== undefined;
  }

  proveFence(signal: AbortSignal): Promise<void> {
    return this.#group.proveFence(signal);
  }

  async run(setup: GroupSetup): Promise<void> {
    const controllers = new RunnableGroup(setup);
    const { writeRight } = controllers;
    this.loops = newLoops(this.#setup, { writeRight, rightTo: this.#rightTo, pause: () => this.#group.lateRenewal });
    const running = controllers.run(loopTasks(this.loops));
    const work = {
      onGained: (parts: readonly HeldPart[]): void => this.#gain(parts, setup, writeRight),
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

  #numbers(isLeaving: boolean): number[] {
    const numbers = [...this.#held].flatMap(([number, shard]) => (shard.isLeaving === isLeaving ? number : []));
    return numbers.sort((a, b) => a - b);
  }

  #gain(parts: readonly HeldPart[], setup: GroupSetup, manager: WriteRight): void {
    const gained = new Set(parts.map(({ part }) => part));
    const isGained = (key: string): boolean => gained.has(this.#group.shardOf(key));
    // This holds the gained keys, and only those, until the caches have the last writes of their earlier holder.
    const caughtUp = catchUp(this.#setup.clusters, [setup.stopping], isGained);
    for (const part of parts) {
      if (part.part === 'leader') void this.#lead(part, setup, caughtUp);
      else this.#hold(part.part, part, setup, manager);
    }
    const count = gained.size - Number(gained.has('leader'));
    if (count === 0) return;
    this.#logger.info({ count, held: this.#numbers(false).length }, 'gained shards');
    for (const loop of this.loops.values()) loop.gain(isGained);
  }

  #hold(number: number, part: HeldPart, setup: GroupSetup, manager: WriteRight): void {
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
      this.#logger.info({ held: this.#numbers(false).length }, 'handing shards over');
      for (const loop of this.loops.values()) void loop.shed();
    });
  }

  async #lead(part: HeldPart, setup: GroupSetup, caughtUp: Promise<void>): Promise<void> {
    this.#leadership = part;
    this.#logger.info({}, 'became the leader');
    const group = new RunnableGroup({ ...setup, stopping: part.leaving }, part);
    await group.run(tasksAfter(caughtUp, this.#setup.declared.tasks.leader));
    this.#leadership = undefined;
    part.release();
  }
}
