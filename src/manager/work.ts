// The work that must not run in two processes at once: the controllers' keys and the leader's tasks.
import type { Cache } from '../controller/caches.ts';
import type { Definition } from '../controller/definition.ts';
import { Loop, type LoopObserver, type LoopSetup } from '../controller/loop.ts';
import { Scope, sleep } from '../core/abort.ts';
import { systemClock } from '../core/clock.ts';
import type { ElectionSettings } from '../election/options.ts';
import type { ShardView } from '../election/shards/types.ts';
import type { Clusters } from './clusters.ts';
import type { Declarations } from './declarations.ts';
import type { Report } from './report.ts';
import type { GroupSetup, Task } from './runnable-group.ts';

/** How a process comes by its part of that work: alone or by election, or by shards. */
export interface Work {
  /** Undefined for a process that acts as the only one. */
  readonly lease: (ElectionSettings & { readonly shards?: number }) | undefined;
  /** Whether the leader's tasks run in this process. */
  readonly isLeader: boolean;
  /** The identity of the process that was last seen to lead. */
  readonly leader: string | undefined;
  /** Empty while no controller is at work in this process. */
  readonly loops: ReadonlyMap<Definition, Loop>;
  /** Undefined without sharding. */
  readonly shards: ShardStanding | undefined;
  /** Whether this process may run a key now or, without one, any key. */
  runs(key?: string): boolean;
  /** With `fence`, rejects unless the API server enforces it. */
  proveFence(signal: AbortSignal): Promise<void>;
  /** Resolves once `setup.stopping` has aborted and the work has wound down. */
  run(setup: GroupSetup): Promise<void>;
}

/** Who holds what, for metrics, the debug page and `inspect`. */
export interface ShardStanding {
  view(): ShardView;
  /** The shards whose keys this process runs now. */
  held(): number[];
  /** The shards that it is about to hand over. */
  draining(): number[];
  /** How many shards it has gained since its start. */
  gains(): number;
  shardOf(key: string): number;
}

export interface WorkSetup {
  readonly clusters: Clusters;
  readonly declared: Declarations;
  readonly report: Report;
  readonly observerOf: (definition: Definition) => LoopObserver | undefined;
}

/** A new leader's work waits this long for every cache to catch up. After that, only the keys of a slow cache wait. */
const CATCH_UP_GRACE_MS = 2000;

export function newLoops(
  { clusters, declared: { definitions }, report, observerOf }: WorkSetup,
  shared: Pick<LoopSetup, 'writeRight' | 'rightTo' | 'pause'>,
): Map<Definition, Loop> {
  const isDeclared = (cache: Cache): boolean =>
    definitions.some((own) => [own, ...own.others.values()].some(({ caches }) => caches.has(cache)));
  const loopOf = (definition: Definition): Loop => {
    // A cache that only other controllers read does not hold this one up.
    const caches = (): Cache[] =>
      definition.cluster.caches.filter((cache) => definition.caches.has(cache) || !isDeclared(cache));
    return new Loop(definition, { ...shared, clusters, report, caches, observer: observerOf(definition) });
  };
  return new Map(definitions.map((definition) => [definition, loopOf(definition)]));
}

export function loopTasks(loops: Work['loops']): Task[] {
  return [...loops.values()].map((loop) => (term) => loop.run(term.signal));
}

/** The same tasks, each begun once `start` has resolved. */
export function tasksAfter(start: Promise<void> | undefined, tasks: readonly Task[]): readonly Task[] {
  return start ? tasks.map((task) => (term) => start.then(() => task(term))) : tasks;
}

/**
 * This process's caches may lack the last writes of the one that it takes work over from. Resolves once those of the
 * manager's own cluster have them, or the grace has passed, or one of `signals` aborts. No other cluster is waited for.
 */
export async function catchUp(
  { home, added }: Clusters,
  signals: readonly AbortSignal[],
  concerns?: (key: string) => boolean,
): Promise<void> {
  const scope = new Scope(...signals);
  for (const { cache } of added) void cache.writes.catchUp(concerns);
  void home.cache.writes.catchUp(concerns).then(() => scope.abort());
  await sleep(systemClock, CATCH_UP_GRACE_MS, scope.signal).catch(() => {});
  scope.dispose();
}
