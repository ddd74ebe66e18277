import { keyOf, type ObjectName } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import type { TrackedWrite, WriteTracker } from '../../cache/write-tracker.ts';
import { ApiError } from '../../client/errors.ts';
import type { WriteOptions } from '../../client/options.ts';
import { abortable, type Fence, Scope } from '../../core/abort.ts';
import { toError } from '../../core/errors.ts';
import { yieldIfBusy } from '../../core/event-loop.ts';
import type { Blocker } from '../held-keys.ts';
import type { Written } from '../scheduler.ts';
import { type Answer, outcomeOfAnswer, outcomeOfFailure, type Verb, type WriteOutcome } from './outcome.ts';

const MAX_LOGGED_WRITES = 100;

export interface WriterSetup extends Fence {
  readonly tracker: WriteTracker;
  readonly fieldManager: string;
  /** See `Scheduler.writing`. */
  readonly writing: () => (written: Written | undefined) => void;
}

/** What a write is aimed at. */
export interface Aim {
  readonly resource: Resource;
  readonly target: ObjectName;
}

/** The one way out for a run's writes: it fences each, and tells the caches and the scheduler what came of it. */
export class Writer {
  /** One line for each write so far, for the run's debug log. */
  readonly writes: string[] = [];
  /** The writes that are under way, or whose outcome a cache has yet to learn. */
  readonly unfinished = new Set<Blocker>();
  /** Hears what came of each write that may have changed something. */
  onOutcome: ((aim: Aim, outcome: WriteOutcome) => void) | undefined;
  readonly #setup: WriterSetup;

  constructor(setup: WriterSetup) {
    this.#setup = setup;
  }

  async write<R extends Answer, O extends WriteOptions>(
    verb: Verb,
    aim: Aim,
    options: O,
    send: (options: O) => Promise<R>,
  ): Promise<R> {
    const { tracker, fieldManager, writing } = this.#setup;
    this.#setup.guard();
    let sent = false;
    const guard = (): void => {
      this.#setup.guard();
      options.guard?.();
      sent = true;
    };
    const managed = verb === 'delete' ? options : { ...options, fieldManager: options.fieldManager ?? fieldManager };
    // Whatever a cache holds before the request is surely gone if the answer finds the name vacant.
    const earlierUids = verb === 'delete' ? tracker.uidsOf(aim.resource, aim.target) : [];
    const ended = writing();
    const finish = this.#begin(aim);
    const conclude = (outcome: WriteOutcome, result: string): TrackedWrite | undefined => {
      const tracked = options.dryRun ? undefined : this.#track(aim, outcome, earlierUids);
      this.log(verb, aim, options.dryRun ? `dry run, ${result}` : result, options.subresource);
      finish(tracked);
      ended(tracked && writtenOf(outcome, options, tracked));
      return tracked;
    };
    const answer = await this.scoped(options.signal, (signal) => send({ ...managed, signal, guard })).catch((error) => {
      conclude(sent ? outcomeOfFailure(error) : { type: 'unchanged' }, toError(error).name);
      throw error;
    });
    const outcome = outcomeOfAnswer(verb, aim.resource, answer);
    const tracked = conclude(outcome, answer instanceof ApiError ? answer.name : 'done');
    if (tracked?.asked) await this.#whileRunning(tracked.asked);
    // Many answers can arrive in one turn of the event loop, and each lets a reconciler go on.
    await yieldIfBusy();
    return answer;
  }

  /** Shows the caches an object that was just read from the server. */
  async observed(resource: Resource, object: KubeObject): Promise<void> {
    const { asked } = this.#setup.tracker.stored(resource, object);
    if (asked) await this.#whileRunning(asked);
  }

  isCached(resource: Resource, namespace: string | undefined): boolean {
    return this.#setup.tracker.covers(resource, namespace);
  }

  /** Runs `work` with a signal that aborts with the run's and with the caller's. */
  async scoped<T>(callers: AbortSignal | undefined, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (!callers) return await work(this.#setup.signal);
    const scope = new Scope(this.#setup.signal, callers);
    try {
      return await work(scope.signal);
    } finally {
      scope.dispose();
    }
  }

  log(verb: Verb, { resource, target }: Aim, result: string, subresource?: string): void {
    if (this.writes.length === MAX_LOGGED_WRITES) return;
    this.writes.push(`${verb} ${resource.kind} ${keyOf(target)}${subresource ? ` ${subresource}` : ''}: ${result}`);
  }

  /** The write has succeeded, so the end of the run only ends the wait. */
  #whileRunning(asked: Promise<unknown>): Promise<unknown> {
    return abortable(asked, this.#setup.signal).catch(() => {});
  }

  #track(aim: Aim, outcome: WriteOutcome, earlierUids: readonly string[]): TrackedWrite | undefined {
    const { tracker } = this.#setup;
    const { resource, target } = aim;
    if (outcome.type === 'unchanged') return undefined;
    this.onOutcome?.(aim, outcome);
    if (outcome.type === 'stored') return tracker.stored(resource, outcome.object);
    if (outcome.type === 'unknown') return target.name ? tracker.unknown(resource, target) : undefined;
    return tracker.deleted(resource, target, outcome.uid ? [...earlierUids, outcome.uid] : earlierUids);
  }

  /** Lists a write as unfinished, until the result is called and the caches have confirmed it. */
  #begin({ resource, target }: Aim): (tracked: TrackedWrite | undefined) => void {
    let parts: readonly Blocker[] = [];
    let resolve = (): void => {};
    const blocker: Blocker = {
      confirmed: new Promise((resolved) => {
        resolve = resolved;
      }),
      describe: () => parts[0]?.describe() ?? `the write to ${resource.kind} ${keyOf(target)} has not been answered`,
    };
    const remove = (): void => {
      this.unfinished.delete(blocker);
      resolve();
    };
    this.unfinished.add(blocker);
    return (tracked) => {
      parts = tracked?.unconfirmed ?? [];
      if (parts.length === 0) remove();
      else void Promise.all(parts.map(({ confirmed }) => confirmed)).then(remove);
    };
  }
}

/** How the scheduler can recognise the write's watch event, if the answer tells. */
function writtenOf(
  outcome: WriteOutcome,
  { subresource }: WriteOptions,
  { watched }: TrackedWrite,
): Written | undefined {
  const { uid, resourceVersion }: { uid?: string | undefined; resourceVersion?: string } =
    outcome.type === 'stored'
      ? outcome.object.metadata
      : outcome.type === 'gone'
        ? outcome
        : (outcome.type === 'unknown' && outcome.metadata) || {};
  return uid ? { uid, resourceVersion, statusOnly: subresource === 'status', shown: watched } : undefined;
}
