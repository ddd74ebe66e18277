// Without sharding, the leader does all the work: the controllers' loops and the leader's tasks, once in each term.
import type { Definition } from '../controller/definition.ts';
import type { Loop } from '../controller/loop.ts';
import { onAbort } from '../core/abort.ts';
import type { LeaderElector } from '../election/elector.ts';
import type { Leadership } from '../election/term.ts';
import { type GroupSetup, RunnableGroup } from './runnable-group.ts';
import { catchUp, loopTasks, newLoops, tasksAfter, type Work, type WorkSetup } from './work.ts';

export class LeaderWork implements Work {
  readonly shards = undefined;
  loops: ReadonlyMap<Definition, Loop> = new Map();
  readonly #setup: WorkSetup;
  readonly #elector: LeaderElector | undefined;
  #leading = false;

  /** Without an elector, this process acts as the only one. */
  constructor(setup: WorkSetup, elector: LeaderElector | undefined) {
    this.#setup = setup;
    this.#elector = elector;
  }

  get lease(): Work['lease'] {
    return this.#elector?.settings;
  }

  get isLeader(): boolean {
    return this.#leading && (this.#elector?.isLeader ?? true);
  }

  get leader(): string | undefined {
    return this.#elector?.leader;
  }

  runs(): boolean {
    return this.isLeader;
  }

  async proveFence(signal: AbortSignal): Promise<void> {
    await this.#elector?.proveFence(signal);
  }

  run(setup: GroupSetup): Promise<void> {
    return this.#elector ? this.#campaign(this.#elector, setup) : this.#lead(setup);
  }

  /** The elector hears of a shutdown only when no work is in progress, so the Lease is renewed through the drain. */
  async #campaign(elector: LeaderElector, setup: GroupSetup): Promise<void> {
    const campaign = new AbortController();
    const resignIfIdle = (): void => {
      if (setup.stopping.aborted && !this.#leading) campaign.abort();
    };
    onAbort(setup.stopping, resignIfIdle);
    await elector.run((leadership) => this.#lead(setup, leadership).finally(resignIfIdle), campaign);
  }

  async #lead(setup: GroupSetup, leadership?: Leadership): Promise<void> {
    if (setup.stopping.aborted) return;
    const { clusters, declared } = this.#setup;
    const group = new RunnableGroup(setup, leadership);
    const { writeRight } = group;
    let catchingUp: Promise<void> | undefined =
      leadership &&
      catchUp(clusters, [setup.stopping, leadership.signal]).then(() => {
        catchingUp = undefined;
      });
    const pause = (): Promise<unknown> | undefined => catchingUp ?? this.#elector?.lateRenewal;
    this.loops = newLoops(this.#setup, { writeRight, rightTo: () => writeRight, pause });
    this.#leading = true;
    await group.run([...loopTasks(this.loops), ...tasksAfter(catchingUp, declared.tasks.leader)]);
    this.#leading = false;
    this.loops = new Map();
  }
}
