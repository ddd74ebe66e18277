import { keyOf } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import type { Author } from '../../cache/author.ts';
import type { WriteOutcome, WriteTarget, WriteTracker } from '../../cache/write-tracker.ts';
import { ApiError, mayHaveHappened } from '../../client/errors.ts';
import type { WriteOptions } from '../../client/options.ts';
import { abortable, extendGuard, Scope, type WriteRight } from '../../core/abort.ts';
import { toError } from '../../core/errors.ts';
import { yieldIfBusy } from '../../core/event-loop.ts';
import { type Answer, outcomeOf, type Verb } from './outcome.ts';
import { addLine } from './write-log.ts';

const MAX_LOGGED_WRITES = 100;
/** How long a write that failed, and may have happened, waits for the caches to find out before it throws. */
const LOOKUP_WAIT_MS = 5000;

export interface WriterSetup extends WriteRight {
  readonly tracker: WriteTracker;
  readonly fieldManager: string;
  readonly author: () => Author;
  /** For a cluster other than the controller's own: its name, and the log of the run's writes. */
  readonly remote?: { readonly cluster: string; readonly writes: string[] };
}

/** The one way out for a run's writes: it guards each, and tells the tracker what came of it. */
export class Writer {
  /** One line for each write so far, for the run's debug log. */
  readonly writes: string[];
  /** Hears what came of each write that may have changed something. */
  onOutcome: ((write: WriteTarget, outcome: WriteOutcome) => void) | undefined;
  readonly #setup: WriterSetup;

  constructor(setup: WriterSetup) {
    this.#setup = setup;
    this.writes = setup.remote?.writes ?? [];
  }

  /** The same run's writer for another cluster. */
  inCluster(cluster: string, setup: Pick<WriterSetup, 'tracker' | 'signal' | 'guard'>): Writer {
    return new Writer({ ...this.#setup, ...setup, remote: { cluster, writes: this.writes } });
  }

  async write<R extends Answer, O extends WriteOptions>(
    verb: Verb,
    write: WriteTarget,
    options: O,
    send: (options: O) => Promise<R>,
  ): Promise<R> {
    const { tracker, fieldManager, author } = this.#setup;
    const { dryRun, subresource } = options;
    this.#setup.guard();
    let sent = false;
    const checks = options.guard ? extendGuard(this.#setup.guard, options.guard) : this.#setup.guard;
    const guard = extendGuard(checks, () => {
      sent = true;
    });
    const managed = verb === 'delete' ? options : { ...options, fieldManager: options.fieldManager ?? fieldManager };
    const open = tracker.begin(author(), write, {
      deletes: verb === 'delete',
      statusOnly: subresource === 'status',
      // The key's next run may well leave that cluster alone, and is put off if it reads what was written there.
      blocksAuthor: !this.#setup.remote,
    });
    const conclude = (given: WriteOutcome, result: string): Promise<unknown> | undefined => {
      const outcome: WriteOutcome = dryRun ? { type: 'unchanged' } : given;
      this.log(verb, write, dryRun ? `dry run, ${result}` : result, subresource);
      if (outcome.type !== 'unchanged') this.onOutcome?.(write, outcome);
      return tracker.end(open, outcome);
    };
    let answer: R;
    let outcome: WriteOutcome;
    try {
      answer = await this.scoped(options.signal, (signal) => send({ ...managed, signal, guard }));
      outcome = outcomeOf(verb, write.resource, answer);
    } catch (error) {
      const lookups = conclude({ type: sent && mayHaveHappened(error) ? 'unknown' : 'unchanged' }, toError(error).name);
      // A reconciler that catches the error and looks again should find what the server holds.
      if (lookups) await this.#whileRunning(abortable(lookups, AbortSignal.timeout(LOOKUP_WAIT_MS)));
      throw error;
    }
    const lookups = conclude(outcome, answer instanceof ApiError ? answer.name : 'done');
    if (lookups) await this.#whileRunning(lookups);
    // Many answers can arrive in one turn of the event loop, and each lets a reconciler go on.
    await yieldIfBusy();
    return answer;
  }

  /** Shows the caches an object that was just read from the server. */
  async observed(resource: Resource, object: KubeObject): Promise<void> {
    const lookups = this.#setup.tracker.observed(resource, object);
    if (lookups) await this.#whileRunning(lookups);
  }

  isCached(resource: Resource, namespace: string | undefined): boolean {
    return this.#setup.tracker.covers(resource, namespace);
  }

  /** Runs `work` with a signal that aborts with the run's and with the caller's. */
  scoped<T>(callers: AbortSignal | undefined, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (!callers) return work(this.#setup.signal);
    const scope = new Scope(this.#setup.signal, callers);
    return work(scope.signal).finally(() => scope.dispose());
  }

  log(verb: Verb, { resource, target }: WriteTarget, result: string, subresource?: string): void {
    const { remote } = this.#setup;
    const subject = [verb, resource.kind, keyOf(target), subresource, remote && `in ${remote.cluster}`];
    const line = `${subject.filter((part) => part !== undefined).join(' ')}: ${result}`;
    addLine(this.writes, line, MAX_LOGGED_WRITES);
  }

  /** The write has its result, so the end of the run only ends the wait. */
  #whileRunning(lookups: Promise<unknown>): Promise<unknown> {
    return abortable(lookups, this.#setup.signal).catch(() => {});
  }
}
