import { setImmediate } from 'node:timers/promises';
import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import type { Kube } from '../client/client.ts';
import type { Fence } from '../core/abort.ts';
import { abortable, Scope } from '../core/abort.ts';
import { TimeoutError, toError } from '../core/errors.ts';
import { withFields } from '../core/logger.ts';
import { Recorder } from '../events/recorder.ts';
import type { AddOptions, QueueObserver } from '../queue/options.ts';
import { WorkQueue } from '../queue/work-queue.ts';
import type { Cache } from './caches.ts';
import type { Run } from './context/context.ts';
import type { RestMapper } from './context/rest-mapper.ts';
import { Writer } from './context/writer.ts';
import type { Definition, Trigger } from './definition.ts';
import { dispatch } from './dispatch.ts';
import { HotLoopError, ObsoleteError, TerminalError } from './errors.ts';
import type { Ledger } from './ledger.ts';
import type { ErrorSource } from './options.ts';
import { HOT_STREAK, type Outcome, Scheduler } from './scheduler.ts';
import type { ReconcileReason } from './types.ts';

/** The longest that a key is held for a run that has timed out and has not returned. */
const ABANDON_AFTER_MS = 5000;

/** What metrics need to hear of one controller. */
export interface LoopObserver extends QueueObserver {
  reconciled(outcome: Outcome, durationMs: number): void;
  timedOut(): void;
  hot(): void;
}

export interface LoopSetup {
  readonly kube: Kube;
  readonly ledger: Ledger;
  readonly restMapper: RestMapper;
  /** Its signal aborts when work in progress must end at once. */
  readonly fence: Fence;
  /** Whether this controller's runs wait for a cache. */
  readonly matters: (cache: Cache) => boolean;
  readonly report: (error: Error, source: ErrorSource) => void;
  readonly observer: LoopObserver | undefined;
}

/** One controller at work, for one term of leadership. */
export class Loop {
  readonly queue: WorkQueue;
  readonly #definition: Definition;
  readonly #setup: LoopSetup;
  readonly #scheduler: Scheduler;
  readonly #recorder: Recorder;
  readonly #departed = new Map<string, KubeObject[]>();

  constructor(definition: Definition, setup: LoopSetup) {
    const { kube, fence, observer, report } = setup;
    this.#definition = definition;
    this.#setup = setup;
    this.queue = new WorkQueue({ ...definition.pacing, clock: kube.clock, observer });
    this.#scheduler = new Scheduler(this.queue, (key) => this.#reportHot(key));
    this.#recorder = new Recorder(kube, definition.name, fence, (error) =>
      report(error, { controller: definition.name }),
    );
  }

  trigger(key: string, { priority, delayMs }: AddOptions): void {
    this.#scheduler.note(key, { priority, delayMs, reason: { type: 'triggered' } });
  }

  /** Takes keys until `signal` aborts, and resolves once the runs in progress have ended. */
  async run(signal: AbortSignal): Promise<void> {
    const unsubscribers = this.#definition.triggers.map((trigger, index) => this.#subscribe(trigger, index === 0));
    const worker = async (): Promise<void> => {
      // Runs that never wait would keep the event loop from turning, and the Lease from being renewed.
      for (await setImmediate(); ; await setImmediate()) {
        const key = await this.queue.take({ signal });
        if (key === undefined) return;
        await this.#work(key);
      }
    };
    await Promise.all(Array.from({ length: this.#definition.concurrency }, worker));
    for (const unsubscribe of unsubscribers) unsubscribe();
    this.queue.shutdown();
    await this.#recorder.flush();
  }

  #subscribe({ cache, when, keysOf }: Trigger, isPrimary: boolean): () => void {
    const note = (type: ReconcileReason['type'], object: KubeObject, before = object): void => {
      const keys = before === object ? keysOf(object) : [...keysOf(before), ...keysOf(object)];
      if (keys.length === 0) return;
      const replay = type === 'initial' || type === 'resync';
      const reason = { type, kind: cache.resource.kind, key: keyOf(object) };
      const specChanged = before.metadata.generation !== object.metadata.generation;
      const cause = replay ? { reason, priority: 'low' as const } : { reason, object, specChanged, isPrimary };
      for (const key of new Set(keys)) this.#scheduler.note(key, cause);
    };
    return cache.subscribe({
      onAdd: (object, { initial }) => note(initial ? 'initial' : 'created', object),
      onUpdate: (before, after, { resync }) => {
        if (resync || when(before, after)) note(resync ? 'resync' : 'updated', after, before);
      },
      onDelete: (object) => {
        const key = keyOf(object);
        if (isPrimary && this.#definition.onGone) {
          this.#departed
            .set(key, this.#departed.get(key) ?? [])
            .get(key)
            ?.push(object);
        }
        note('deleted', object);
      },
    });
  }

  async #work(key: string): Promise<void> {
    const { kube, fence, ledger, matters, observer } = this.#setup;
    const { timeoutMs, catchUpTimeoutMs } = this.#definition;
    const startedAt = kube.clock.monotonic();
    const scope = new Scope(fence.signal);
    const patience = new Scope(fence.signal);
    scope.deadline(kube.clock, timeoutMs, () => {
      const error = new TimeoutError(`the reconcile took more than ${timeoutMs} ms`);
      observer?.timedOut();
      patience.deadline(kube.clock, Math.min(timeoutMs, ABANDON_AFTER_MS), () => error);
      return error;
    });
    const run = this.#runOf(key, scope.signal);
    const caughtUp = (): Promise<void> => ledger.caughtUp(matters, catchUpTimeoutMs, scope.signal);
    let outcome: Outcome;
    try {
      const result = await abortable(dispatch(run, { departed: this.#departed, caughtUp }), patience.signal);
      scope.signal.throwIfAborted();
      outcome = { type: 'success', ...result };
    } catch (thrown) {
      outcome = this.#failed(run, toError(scope.signal.aborted ? scope.signal.reason : thrown));
    }
    scope.dispose();
    patience.dispose();
    observer?.reconciled(outcome, kube.clock.monotonic() - startedAt);
    this.#scheduler.end(key, outcome);
  }

  #failed({ logger, report }: Run, error: Error): Outcome {
    const obsolete = error instanceof ObsoleteError;
    if (obsolete || this.#setup.fence.signal.aborted) logger.debug({ err: error }, 'the reconcile was cut short');
    else report(error);
    return { type: obsolete ? 'success' : error instanceof TerminalError ? 'terminal' : 'error' };
  }

  #runOf(key: string, signal: AbortSignal): Run {
    const { kube, restMapper, ledger, fence, report } = this.#setup;
    const definition = this.#definition;
    const source = { controller: definition.name, key };
    const guard = (): void => {
      fence.guard();
      signal.throwIfAborted();
    };
    const writing = (): ReturnType<Scheduler['writing']> => this.#scheduler.writing(key);
    return {
      ...{ kube, restMapper, definition, key, signal, guard },
      reasons: this.#scheduler.begin(key),
      failures: this.queue.failures(key),
      logger: withFields(kube.logger, source),
      writer: new Writer({ ledger, signal, guard, writing, fieldManager: definition.fieldManager }),
      event: (object, event) => this.#recorder.record({ resource: definition.primary.resource, object }, event),
      report: (error) => report(error, source),
    };
  }

  #reportHot(key: string): void {
    const message =
      `${key} has run ${HOT_STREAK} times in a row on its own writes, and is being slowed; ` +
      'look for a value that differs on every run, such as a timestamp';
    this.#setup.observer?.hot();
    this.#setup.report(new HotLoopError(message), { controller: this.#definition.name, key });
  }
}
