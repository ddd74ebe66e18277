// The work that only the leader does: the controllers' loops and the leader's tasks, once in each term.
import type { WriteTracker } from '../cache/write-tracker.ts';
import type { Kube } from '../client/client.ts';
import type { Cache } from '../controller/caches.ts';
import { RestMapper } from '../controller/context/rest-mapper.ts';
import type { Definition } from '../controller/definition.ts';
import { inspect, type LoopParts } from '../controller/inspection/inspector.ts';
import type { Inspection } from '../controller/inspection/types.ts';
import { Loop, type LoopObserver } from '../controller/loop.ts';
import { onAbort, Scope, sleep } from '../core/abort.ts';
import { systemClock } from '../core/clock.ts';
import type { LeaderElector } from '../election/elector.ts';
import type { Leadership } from '../election/term.ts';
import type { Declarations } from './declarations.ts';
import type { Report } from './report.ts';
import { type GroupSetup, RunnableGroup, type Task } from './runnable-group.ts';

export interface LeaderWorkSetup {
  readonly kube: Kube;
  readonly declared: Declarations;
  readonly writes: WriteTracker;
  /** Without one, this process acts as the only one. */
  readonly elector: LeaderElector | undefined;
  readonly report: Report;
  readonly observerOf: (definition: Definition) => LoopObserver | undefined;
}

/** A new leader's work waits this long for every cache to catch up. After that, only the keys of a slow cache wait. */
const CATCH_UP_GRACE_MS = 2000;

export class LeaderWork {
  /** Empty while this process does not lead. */
  readonly loops = new Map<Definition, Loop>();
  readonly #setup: LeaderWorkSetup;
  readonly #restMapper: RestMapper;
  #leading = false;

  constructor(setup: LeaderWorkSetup) {
    this.#setup = setup;
    this.#restMapper = new RestMapper(setup.kube, () => setup.declared.caches.map(({ resource }) => resource));
  }

  get isLeader(): boolean {
    return this.#leading && (this.#setup.elector?.isLeader ?? true);
  }

  /** Undefined while this process does not lead. */
  partsOf(definition: Definition): LoopParts | undefined {
    return this.isLeader ? this.loops.get(definition)?.parts : undefined;
  }

  inspect(definition: Definition, key: string): Inspection {
    return inspect(definition, this.partsOf(definition), key);
  }

  /** Resolves once `setup.stopping` has aborted and the work has wound down. */
  run(setup: GroupSetup): Promise<void> {
    const { elector } = this.#setup;
    return elector ? this.#campaign(elector, setup) : this.#lead(setup);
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
    const { kube, declared, writes, elector, report, observerOf } = this.#setup;
    const group = new RunnableGroup(setup, leadership);
    let catchingUp: Promise<void> | undefined =
      leadership &&
      this.#catchUp(setup.stopping, leadership.signal).then(() => {
        catchingUp = undefined;
      });
    const shared = {
      kube,
      tracker: writes,
      restMapper: this.#restMapper,
      report,
      fence: group.fence,
      pause: () => catchingUp ?? elector?.lateRenewal,
    };
    const controllers = declared.definitions.map((definition): Task => {
      // A cache that only other controllers read does not hold this one up.
      const matters = (cache: Cache): boolean =>
        definition.caches.has(cache) || !declared.definitions.some(({ caches }) => caches.has(cache));
      const caches = (): Cache[] => declared.caches.filter(matters);
      const loop = new Loop(definition, { ...shared, caches, observer: observerOf(definition) });
      this.loops.set(definition, loop);
      return ({ signal }) => loop.run(signal);
    });
    const tasks = declared.tasks.leader.map(
      (task): Task =>
        async (term) => {
          if (catchingUp) await catchingUp;
          return task(term);
        },
    );
    this.#leading = true;
    await group.run([...controllers, ...tasks]);
    this.#leading = false;
    this.loops.clear();
  }

  /** A standby's caches may lack the last writes of the leader before it. */
  async #catchUp(...signals: AbortSignal[]): Promise<void> {
    const scope = new Scope(...signals);
    void this.#setup.writes.catchUp().then(() => scope.abort());
    await sleep(systemClock, CATCH_UP_GRACE_MS, scope.signal).catch(() => {});
    scope.dispose();
  }
}
