import { nameOf } from '../api/key.ts';
import type { Author, Blocker } from '../cache/author.ts';
import type { WriteTracker } from '../cache/write-tracker.ts';
import type { Kube } from '../client/client.ts';
import { abortable, type Fence, Scope } from '../core/abort.ts';
import { toError } from '../core/errors.ts';
import { nextSlot } from '../core/event-loop.ts';
import { withFields } from '../core/logger.ts';
import { outsideRun } from '../core/tracing.ts';
import { EventRecorder } from '../events/recorder.ts';
import type { AddOptions, QueueObserver } from '../queue/options.ts';
import { WorkQueue } from '../queue/work-queue.ts';
import type { Cache } from './caches.ts';
import { Calls } from './context/calls.ts';
import type { RestMapper } from './context/rest-mapper.ts';
import type { Run } from './context/run.ts';
import { WantedChildren } from './context/wanted-children.ts';
import { Writer } from './context/writer.ts';
import type { Definition } from './definition.ts';
import { Departures } from './departures.ts';
import { dispatch } from './dispatch.ts';
import { HotLoopError, ObsoleteError, TerminalError } from './errors.ts';
import { HeldKeys } from './held-keys.ts';
import type { LoopParts } from './inspection/inspector.ts';
import { RunLog } from './inspection/run-log.ts';
import type { ErrorSource } from './options.ts';
import { Scheduler } from './scheduler.ts';
import type { TriggerSink } from './source.ts';
import { supervise } from './supervise.ts';
import { TrackedReads } from './tracking/tracked-reads.ts';
import { HOT_STREAK, type Outcome } from './transition.ts';

/** What metrics need to hear of one controller. */
export interface LoopObserver extends QueueObserver {
  reconciled(outcome: Outcome, durationMs: number): void;
  timedOut(): void;
  hot(): void;
}

export interface LoopSetup {
  readonly kube: Kube;
  readonly tracker: WriteTracker;
  readonly restMapper: RestMapper;
  /** Its signal aborts when work in progress must end at once. */
  readonly fence: Fence;
  /** No run starts while this gives a promise. It must not reject. */
  readonly pause: () => Promise<unknown> | undefined;
  /** The caches that must have caught up with a change of leader before this controller runs a key. */
  readonly caches: () => readonly Cache[];
  readonly report: (error: Error, source: ErrorSource) => void;
  readonly observer: LoopObserver | undefined;
}

/** One controller at work, for one term of leadership. */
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
  readonly #held: HeldKeys;
  readonly #log: RunLog;
  /** By key; see `Run.fingerprints`. */
  readonly #fingerprints = new Map<string, ReadonlySet<string>>();

  constructor(definition: Definition, setup: LoopSetup) {
    const { kube, fence, observer, report } = setup;
    const controller = definition.name;
    this.#definition = definition;
    this.#setup = setup;
    this.queue = new WorkQueue({ ...definition.pacing, clock: kube.clock, observer });
    this.#scheduler = new Scheduler(this.queue, (key) => this.#reportHot(key));
    this.#recorder = new EventRecorder(kube, {
      component: controller,
      signal: fence.signal,
      guard: fence.guard,
      onError: (error) => report(error, { controller }),
    });
    this.#tracked = new TrackedReads(definition);
    this.#departures = new Departures(definition);
    this.#held = new HeldKeys({
      clock: kube.clock,
      timeoutMs: definition.catchUpTimeoutMs,
      resume: (key) => this.#scheduler.resume(key),
      overdue: (key, error) => {
        observer?.reconciled({ type: 'error' }, 0);
        report(error, { controller, key });
      },
    });
    this.#log = new RunLog(definition, kube.clock);
    const isPaused = (): boolean => setup.pause() !== undefined;
    this.parts = {
      queue: this.queue,
      tracked: this.#tracked,
      isPaused,
      scheduler: this.#scheduler,
      held: this.#held,
      log: this.#log,
      clock: kube.clock,
    };
  }

  trigger(key: string, { priority, delayMs }: AddOptions): void {
    this.#scheduler.note(key, { priority, delayMs, reason: { type: 'triggered' } });
  }

  /** Takes keys until `signal` aborts, and resolves once the runs in progress have ended. */
  async run(signal: AbortSignal): Promise<void> {
    const { name: controller, sources, concurrency } = this.#definition;
    const { kube, report } = this.#setup;
    const sink: TriggerSink = {
      controller,
      kube,
      logger: withFields(kube.logger, { controller }),
      departures: this.#departures,
      note: (key, cause, object) => this.#scheduler.note(key, cause, object),
      report: (error) => report(error, { controller }),
    };
    const stops = [this.#tracked, ...sources].map((source) => source.start(sink));
    await Promise.all(Array.from({ length: concurrency }, () => this.#worker(signal)));
    for (const stop of stops) stop();
    this.#held.clear();
    this.queue.shutdown();
    await this.#recorder.flush();
  }

  async #worker(signal: AbortSignal): Promise<void> {
    const { pause } = this.#setup;
    for (let key = await this.queue.take({ signal }); key !== undefined; key = await this.queue.take({ signal })) {
      // Without this, busy runs would keep the event loop from turning, and the Lease from being renewed.
      await nextSlot();
      for (let paused = pause(); paused && !signal.aborted; paused = pause()) {
        await abortable(paused, signal).catch(() => {});
        await nextSlot();
      }
      if (signal.aborted) return;
      const blockers = this.#blockersOf(key);
      if (blockers.length === 0) await this.#work(key);
      else {
        this.#held.hold(key, blockers);
        this.queue.done(key);
      }
    }
  }

  /** What a key waits for before it starts. For any other unconfirmed part of a cache, it waits only if it reads it. */
  #blockersOf(key: string): Blocker[] {
    const own = this.#scheduler.blockersOf(key);
    if (this.#setup.tracker.newestUnconfirmed === undefined) return own;
    const { namespace } = nameOf(key);
    const parts = this.#setup.caches().flatMap((cache) => [...(cache.sourceOf(namespace)?.unconfirmed ?? [])]);
    return [...own, ...parts.filter(({ name }) => name === undefined)];
  }

  #work(key: string): Promise<void> {
    const { kube, fence, tracker, observer } = this.#setup;
    const scope = new Scope(fence.signal);
    const run = this.#runOf(key, scope.signal);
    return this.#log.during(run, async () => {
      const startedAt = kube.clock.monotonic();
      const supervision = { scope, fence, tracker, onTimeout: () => observer?.timedOut() };
      const { result, error, blockers } = await supervise(run, supervision, () => dispatch(run, this.#departures));
      if (blockers) this.#held.hold(key, blockers);
      else this.#held.release(key);
      const outcome: Outcome = blockers
        ? { type: 'held', reasons: run.reasons }
        : error
          ? this.#failed(run, error)
          : { type: 'success', ...result };
      this.#end(run, outcome, error, kube.clock.monotonic() - startedAt);
    });
  }

  #end(run: Run, outcome: Outcome, error: Error | undefined, durationMs: number): void {
    const { key, calls, fingerprints } = run;
    if (fingerprints.used.size > 0) this.#fingerprints.set(key, fingerprints.used);
    const isCached = this.#definition.primary.peek(nameOf(key)) !== undefined;
    if (!isCached) this.#fingerprints.delete(key);
    const hasObject = isCached && run.hasObject;
    run.reads.end(hasObject ? (outcome.type === 'success' ? 'succeeded' : 'failed') : 'gone');
    calls.end();
    this.#log.end(run, { outcome, error, durationMs, hasObject });
    if (outcome.type !== 'held') this.#setup.observer?.reconciled(outcome, durationMs);
    this.#scheduler.end(key, outcome);
  }

  #failed({ logger, report }: Pick<Run, 'logger' | 'report'>, thrown: unknown): Outcome {
    const error = toError(thrown);
    const obsolete = error instanceof ObsoleteError;
    if (obsolete || this.#setup.fence.signal.aborted) logger.debug({ err: error }, 'the reconcile was cut short');
    else report(error);
    return { type: obsolete ? 'success' : error instanceof TerminalError ? 'terminal' : 'error' };
  }

  #runOf(key: string, signal: AbortSignal): Run {
    const { kube, restMapper, tracker, fence } = this.#setup;
    const definition = this.#definition;
    const source = { controller: definition.name, key };
    const guard = (): void => {
      fence.guard();
      signal.throwIfAborted();
    };
    const logger = withFields(kube.logger, source);
    const report = (error: Error): void => this.#setup.report(error, source);
    const author = (): Author => this.#scheduler.authorOf(key);
    return {
      kube,
      restMapper,
      definition,
      key,
      signal,
      guard,
      logger,
      report,
      reasons: this.#scheduler.begin(key),
      failures: this.queue.failures(key),
      writer: new Writer({ tracker, signal, guard, author, fieldManager: definition.fieldManager }),
      // The signal's reason is reported once, as the run's own failure.
      calls: new Calls(signal, author, (error) => error === signal.reason || this.#failed({ logger, report }, error)),
      reads: this.#tracked.begin(key),
      wanted: new WantedChildren(),
      hasObject: true,
      fingerprints: { earlier: this.#fingerprints.get(key), used: new Set() },
      event: (event, reconciled) => {
        const { apiVersion, kind } = definition.primary.resource;
        const about = event.about ?? (reconciled && { apiVersion, kind, metadata: reconciled.metadata });
        // The recorder goes on to write the Events of other keys.
        outsideRun(() => this.#recorder.record(about, event));
      },
    };
  }

  #reportHot(key: string): void {
    const message =
      `${key} has run ${HOT_STREAK} times in a row on its own writes, and is being slowed; ` +
      'look for a value that differs on every run, such as a timestamp, or for a prune before an apply';
    this.#setup.observer?.hot();
    this.#setup.report(new HotLoopError(message), { controller: this.#definition.name, key });
  }
}
