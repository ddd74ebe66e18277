import { nameOf } from '../api/key.ts';
import type { Blocker } from '../cache/author.ts';
import { Scope, type WriteRight } from '../core/abort.ts';
import { toError } from '../core/errors.ts';
import { nextSlot } from '../core/event-loop.ts';
import { Listeners } from '../core/listeners.ts';
import { withFields } from '../core/logger.ts';
import { EventRecorder } from '../events/recorder.ts';
import type { AddOptions, QueueObserver } from '../queue/options.ts';
import { WorkQueue } from '../queue/work-queue.ts';
import type { Cache } from './caches.ts';
import type { ClusterSet } from './clusters/cluster.ts';
import { ClusterLinks } from './clusters/links.ts';
import { untilSynced } from './clusters/unsynced.ts';
import { Visits } from './clusters/visits.ts';
import { newRun } from './context/new-run.ts';
import type { Run } from './context/run.ts';
import type { Definition } from './definition.ts';
import { Departures } from './departures.ts';
import { dispatch } from './dispatch.ts';
import { HotLoopError, ObsoleteError, TerminalError } from './errors.ts';
import { HeldKeys } from './held-keys.ts';
import type { LoopParts } from './inspection/inspector.ts';
import { RunLog } from './inspection/run-log.ts';
import type { KeyOwnership, RunRight } from './key-ownership.ts';
import type { ErrorSource } from './options.ts';
import { Scheduler } from './scheduler.ts';
import type { TriggerSink } from './source.ts';
import { supervise } from './supervise.ts';
import { TrackedReads } from './tracking/tracked-reads.ts';
import { HOT_STREAK, type Outcome } from './transition.ts';
import type { WorkerSlot } from './worker-slots.ts';
import { runWorkers } from './workers.ts';

/** How many keys are looked at in one turn of the event loop, when some have gone to another replica. */
const SHED_SLICE = 500;

/** What metrics need to hear of one controller. */
export interface LoopObserver extends QueueObserver {
  reconciled(outcome: Outcome, durationMs: number): void;
  timedOut(): void;
  hot(): void;
}

export interface LoopSetup {
  readonly clusters: ClusterSet;
  /** For the writing of Events, which belongs to no one key. */
  readonly writeRight: WriteRight;
  readonly rightTo: KeyOwnership;
  /** No run starts while this gives a promise. It must not reject. */
  readonly pause: () => Promise<unknown> | undefined;
  /** The caches that must have caught up with a change of leader before this controller runs a key. */
  readonly caches: () => readonly Cache[];
  readonly report: (error: Error, source: ErrorSource) => void;
  readonly observer: LoopObserver | undefined;
}

/** One controller at work: for one term of leadership, or with sharding, for as long as the manager runs. */
export class Loop {
  readonly queue: WorkQueue;
  /** For `inspect` and the debug page. */
  readonly parts: LoopParts;
  readonly #definition: Definition;
  readonly #setup: LoopSetup;
  readonly #scheduler: Scheduler;
  readonly #recorder: EventRecorder;
  readonly #departures: Departures;
  readonly #tracked: TrackedReads;
  readonly #links: ClusterLinks;
  readonly #held: HeldKeys;
  readonly #log: RunLog;
  readonly #gains: Listeners<TriggerSink>;
  /** By key; see `Run.fingerprints`. */
  readonly #fingerprints = new Map<string, ReadonlySet<string>>();

  constructor(definition: Definition, setup: LoopSetup) {
    const { writeRight, observer, report } = setup;
    const { name: controller, clock } = definition;
    this.#definition = definition;
    this.#setup = setup;
    this.queue = new WorkQueue({ ...definition.pacing, clock, observer });
    this.#scheduler = new Scheduler(this.queue, (key) => this.#reportHot(key));
    this.#recorder = new EventRecorder(definition.cluster.kube, {
      component: controller,
      signal: writeRight.signal,
      guard: writeRight.guard,
      onError: (error) => report(error, { controller }),
    });
    this.#tracked = new TrackedReads(definition);
    this.#links = new ClusterLinks(definition, setup.clusters, this.queue);
    this.#departures = new Departures(definition, this.#isOurs);
    this.#gains = new Listeners((error) => report(toError(error), { controller }));
    this.#held = new HeldKeys({
      clock,
      timeoutMs: definition.catchUpTimeoutMs,
      resume: (key) => this.#scheduler.resume(key),
      overdue: (key, error) => {
        observer?.reconciled({ type: 'error' }, 0);
        report(error, { controller, key });
      },
    });
    this.#log = new RunLog(definition, clock);
    this.parts = {
      queue: this.queue,
      tracksOf: (key) => [...this.#tracked.describe(key), ...this.#links.describe(key)],
      isPaused: () => setup.pause() !== undefined,
      scheduler: this.#scheduler,
      held: this.#held,
      log: this.#log,
      clock,
    };
  }

  trigger(key: string, { priority, delayMs }: AddOptions): void {
    if (this.#isOurs(key)) this.#scheduler.note(key, { priority, delayMs, reason: { type: 'triggered' } });
  }

  /** Runs each key that this process has gained from another, as at a start. */
  gain(isGained: (key: string) => boolean): void {
    this.#gains.emit(this.#sinkOf((key) => isGained(key) && this.#isOurs(key)));
  }

  /** Drops all that is kept for the keys that are no longer this process's. A running key follows when it ends. */
  async shed(): Promise<void> {
    const holders = [this.queue, this.#held, this.#tracked, this.#links, this.#departures, this.#fingerprints];
    const keys = [...holders, this.#log.history.failing].flatMap((holder) => [...holder.keys()]);
    for (const [index, key] of keys.entries()) {
      if (index % SHED_SLICE === SHED_SLICE - 1) await nextSlot();
      if (!(this.#isOurs(key) || this.queue.isTaken(key))) this.#forget(key);
    }
  }

  /** Takes keys until `signal` aborts, and resolves once the runs in progress have ended. */
  async run(signal: AbortSignal): Promise<void> {
    const { sources, concurrency } = this.#definition;
    const sink = this.#sinkOf(this.#isOurs);
    const stops = [this.#tracked, this.#links, ...sources].map((source) => source.start(sink));
    const { queue } = this;
    await runWorkers({ queue, concurrency, signal, pause: this.#setup.pause }, (key, slot) =>
      this.#start(key, slot, signal),
    );
    for (const stop of stops) stop();
    this.#held.clear();
    queue.shutdown();
    await this.#recorder.flush();
  }

  readonly #isOurs = (key: string): boolean => this.#setup.rightTo(key) !== undefined;

  #sinkOf(takes: (key: string) => boolean): TriggerSink {
    const { name: controller, cluster } = this.#definition;
    return {
      controller,
      kube: cluster.kube,
      logger: withFields(cluster.kube.logger, { controller }),
      departures: this.#departures,
      note: (key, cause, object) => void (takes(key) && this.#scheduler.note(key, cause, object)),
      report: (error) => this.#setup.report(error, { controller }),
      onGain: (listener) => this.#gains.add(listener),
    };
  }

  /** Runs a taken key, unless it must wait or has gone to another replica. */
  #start(key: string, slot: WorkerSlot, stopping: AbortSignal): Promise<void> | undefined {
    const right = this.#setup.rightTo(key);
    const blockers = right ? this.#blockersOf(key) : [];
    if (right && blockers.length === 0) {
      const work = this.#work(key, right, slot, right.leaving ?? stopping);
      right.holdUntil?.(work);
      return work;
    }
    if (right) this.#held.hold(key, blockers);
    else this.#forget(key);
    this.queue.done(key);
    return undefined;
  }

  /** What a key waits for before it starts. For any other unconfirmed part of a cache, it waits only if it reads it. */
  #blockersOf(key: string): Blocker[] {
    const { cluster, caches } = this.#definition;
    const blockers = this.#scheduler.blockersOf(key);
    if (!cluster.isHome) {
      const syncing = [...caches].filter(({ freshness }) => freshness.state === 'syncing');
      blockers.push(...syncing.map((cache) => untilSynced(cache, cluster.name)));
    }
    if (cluster.cache.writes.newestUnconfirmed === undefined) return blockers;
    const { namespace } = nameOf(key);
    const parts = this.#setup.caches().flatMap((cache) => [...(cache.sourceOf(namespace)?.unconfirmed ?? [])]);
    return [...blockers, ...parts.filter(({ name, concerns }) => name === undefined && (concerns?.(key) ?? true))];
  }

  #work(key: string, right: RunRight, worker: WorkerSlot, draining: AbortSignal): Promise<void> {
    const { clusters, observer, report } = this.#setup;
    const definition = this.#definition;
    const scope = new Scope(right.signal);
    const run = newRun({
      definition,
      key,
      scope,
      worker,
      draining,
      report,
      writeRight: right,
      recorder: this.#recorder,
      reasons: this.#scheduler.begin(key),
      failures: this.queue.failures(key),
      reads: this.#tracked.begin(key),
      visits: new Visits(this.#links, key),
      fingerprints: this.#fingerprints.get(key),
      author: () => this.#scheduler.authorOf(key),
      onUnawaited: (failed, error) => failure(failed, right, error),
    });
    return this.#log.during(run, async () => {
      const startedAt = definition.clock.monotonic();
      const supervision = { scope, right, clusters, onTimeout: () => observer?.timedOut() };
      const { result, error } = await supervise(run, supervision, () => dispatch(run, this.#departures));
      const { blockers, reasons, calls } = run;
      if (blockers) this.#held.hold(key, blockers);
      else this.#held.release(key);
      const outcome: Outcome = blockers
        ? { type: 'held', reasons }
        : error
          ? failure(run, right, error)
          : { type: 'success', ...result };
      // A call that the reconciler did not await is still work on the key.
      const unfinished = right.holdUntil && calls.open;
      if (unfinished) right.holdUntil?.(unfinished);
      this.#end(run, outcome, error, definition.clock.monotonic() - startedAt);
    });
  }

  #end(run: Run, outcome: Outcome, error: Error | undefined, durationMs: number): void {
    const { key, calls, fingerprints, visits } = run;
    if (fingerprints.used.size > 0) this.#fingerprints.set(key, fingerprints.used);
    const isCached = this.#definition.primary.peek(nameOf(key)) !== undefined;
    if (!isCached) this.#fingerprints.delete(key);
    const hasObject = isCached && run.hasObject;
    const ending = hasObject ? (outcome.type === 'success' ? 'succeeded' : 'failed') : 'gone';
    run.reads.end(ending);
    visits.end(ending);
    calls.end();
    this.#log.end(run, { outcome, error, durationMs, hasObject });
    if (outcome.type !== 'held') this.#setup.observer?.reconciled(outcome, durationMs);
    this.#scheduler.end(key, outcome, visits.retries);
    if (!this.#isOurs(key)) this.#forget(key);
  }

  #forget(key: string): void {
    for (const holder of [this.#scheduler, this.#tracked, this.#links, this.#departures]) holder.forget(key);
    this.#held.release(key);
    this.#log.history.release(key);
    this.#fingerprints.delete(key);
  }

  #reportHot(key: string): void {
    const message =
      `${key} has run ${HOT_STREAK} times in a row on its own writes, and is being slowed; ` +
      'look for a value that differs on every run, such as a timestamp, or for a prune before an apply';
    this.#setup.observer?.hot();
    this.#setup.report(new HotLoopError(message), { controller: this.#definition.name, key });
  }
}

/** Reports a run's error, unless the run was merely cut short. */
function failure({ logger, report }: Run, right: RunRight, thrown: unknown): Outcome {
  const error = toError(thrown);
  const obsolete = error instanceof ObsoleteError;
  if (obsolete || right.signal.aborted) logger.debug({ err: error }, 'the reconcile was cut short');
  else report(error);
  return { type: obsolete ? 'success' : error instanceof TerminalError ? 'terminal' : 'error' };
}
