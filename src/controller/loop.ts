import { setImmediate } from 'node:timers/promises';
import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import type { Kube } from '../client/client.ts';
import { abortable, Scope } from '../core/abort.ts';
import { TimeoutError, toError } from '../core/errors.ts';
import { withFields } from '../core/logger.ts';
import type { Leadership } from '../election/term.ts';
import type { AddOptions, QueueObserver } from '../queue/options.ts';
import { WorkQueue } from '../queue/work-queue.ts';
import { Agenda, HOT_STREAK, type Outcome } from './agenda.ts';
import type { Cache } from './caches.ts';
import type { Run } from './context.ts';
import { dispatch } from './dispatch.ts';
import { HotLoopError, ObsoleteError, TerminalError } from './errors.ts';
import type { Kinds } from './kinds.ts';
import type { Ledger } from './ledger.ts';
import type { ErrorSource } from './options.ts';
import type { Plan, Trigger } from './plan.ts';
import { Recorder } from './recorder.ts';
import type { ReconcileReason } from './types.ts';
import { Writer } from './writer.ts';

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
  readonly kinds: Kinds;
  /** Its signal aborts when work in progress must end at once. */
  readonly fence: Leadership;
  /** Whether this controller's runs wait for a cache. */
  readonly matters: (cache: Cache) => boolean;
  readonly report: (error: Error, source: ErrorSource) => void;
  readonly observer: LoopObserver | undefined;
}

/** One controller at work, for one term of leadership. */
export class Loop {
  readonly queue: WorkQueue;
  readonly #plan: Plan;
  readonly #setup: LoopSetup;
  readonly #agenda: Agenda;
  readonly #recorder: Recorder;
  readonly #departed = new Map<string, KubeObject[]>();

  constructor(plan: Plan, setup: LoopSetup) {
    const { kube, fence, observer, report } = setup;
    this.#plan = plan;
    this.#setup = setup;
    this.queue = new WorkQueue({ ...plan.pacing, clock: kube.clock, observer });
    this.#agenda = new Agenda(this.queue, (key) => this.#reportHot(key));
    this.#recorder = new Recorder(kube, plan.name, fence, (error) => report(error, { controller: plan.name }));
  }

  trigger(key: string, { priority, delayMs }: AddOptions): void {
    this.#agenda.note(key, { priority, delayMs, reason: { type: 'triggered' } });
  }

  /** Takes keys until `signal` aborts, and resolves once the runs in progress have ended. */
  async run(signal: AbortSignal): Promise<void> {
    const unsubscribers = this.#plan.triggers.map((trigger, index) => this.#subscribe(trigger, index === 0));
    const worker = async (): Promise<void> => {
      // Runs that never wait would keep the event loop from turning, and the Lease from being renewed.
      for (await setImmediate(); ; await setImmediate()) {
        const key = await this.queue.take({ signal });
        if (key === undefined) return;
        await this.#work(key);
      }
    };
    await Promise.all(Array.from({ length: this.#plan.concurrency }, worker));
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
      for (const key of new Set(keys)) this.#agenda.note(key, cause);
    };
    return cache.subscribe({
      onAdd: (object, { initial }) => note(initial ? 'initial' : 'created', object),
      onUpdate: (before, after, { resync }) => {
        if (resync || when(before, after)) note(resync ? 'resync' : 'updated', after, before);
      },
      onDelete: (object) => {
        const key = keyOf(object);
        if (isPrimary && this.#plan.onGone) {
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
    const { timeoutMs, catchUpTimeoutMs } = this.#plan;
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
    this.#agenda.end(key, outcome);
  }

  #failed({ logger, report }: Run, error: Error): Outcome {
    const obsolete = error instanceof ObsoleteError;
    if (obsolete || this.#setup.fence.signal.aborted) logger.debug({ err: error }, 'the reconcile was cut short');
    else report(error);
    return { type: obsolete ? 'success' : error instanceof TerminalError ? 'terminal' : 'error' };
  }

  #runOf(key: string, signal: AbortSignal): Run {
    const { kube, kinds, ledger, fence, report } = this.#setup;
    const plan = this.#plan;
    const source = { controller: plan.name, key };
    const guard = (): void => {
      fence.guard();
      signal.throwIfAborted();
    };
    const writing = (): ReturnType<Agenda['writing']> => this.#agenda.writing(key);
    return {
      ...{ kube, kinds, plan, key, signal, guard },
      reasons: this.#agenda.begin(key),
      failures: this.queue.failures(key),
      logger: withFields(kube.logger, source),
      writer: new Writer({ ledger, signal, guard, writing, fieldManager: plan.fieldManager }),
      event: (object, event) => this.#recorder.record({ resource: plan.primary.resource, object }, event),
      report: (error) => report(error, source),
    };
  }

  #reportHot(key: string): void {
    const message =
      `${key} has run ${HOT_STREAK} times in a row on its own writes, and is being slowed; ` +
      'look for a value that differs on every run, such as a timestamp';
    this.#setup.observer?.hot();
    this.#setup.report(new HotLoopError(message), { controller: this.#plan.name, key });
  }
}
