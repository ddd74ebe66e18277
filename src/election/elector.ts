import { keyOf } from '../api/key.ts';
import type { Kube } from '../client/client.ts';
import { AlreadyExistsError, ConflictError } from '../client/errors.ts';
import { Scope, sleep } from '../core/abort.ts';
import { jitter } from '../core/backoff.ts';
import { UsageError } from '../core/errors.ts';
import { Listeners } from '../core/listeners.ts';
import { type Logger, withFields } from '../core/logger.ts';
import { TermFence } from './fence/fence.ts';
import { LeaseLock } from './lease-lock.ts';
import { type ElectionSettings, electionSettings, type LeaderElectionOptions } from './options.ts';
import { isFatal, LATE_PERIODS } from './renewal.ts';
import { type Leadership, Term } from './term.ts';

/** Elects one leader among processes through a Lease, in the way of client-go, with which it can share one. */
export class LeaderElector {
  /** @internal */
  readonly settings: ElectionSettings;
  readonly #kube: Kube;
  readonly #lock: LeaseLock;
  readonly #fence: TermFence | undefined;
  readonly #logger: Logger;
  readonly #listeners: Listeners<string | undefined>;
  #announced: string | undefined;
  #term: Term | undefined;
  /** The renewal under way, and the monotonic time from which it is late. */
  #renewal: { readonly ended: Promise<unknown>; readonly lateAt: number } | undefined;
  #running = false;
  #proven = false;

  constructor(kube: Kube, options: LeaderElectionOptions) {
    this.settings = electionSettings(options, kube.namespace);
    this.#kube = kube;
    this.#lock = new LeaseLock(kube, this.settings);
    this.#fence = this.settings.fence ? new TermFence(kube, this.settings) : undefined;
    this.#logger = withFields(kube.logger, { lease: keyOf(this.settings), identity: this.identity });
    this.#listeners = new Listeners((err) => this.#logger.error({ err }, 'a leader listener failed'));
  }

  get identity(): string {
    return this.settings.identity;
  }

  /** Whether this process leads at this instant. */
  get isLeader(): boolean {
    return this.#term?.held ?? false;
  }

  /** The holder last seen in the Lease. */
  get leader(): string | undefined {
    return this.#lock.holder;
  }

  /**
   * @internal A renewal that is under way and late, as when work has kept the event loop busy. Work that waits for it
   * leaves the loop free for its answer. It never rejects.
   */
  get lateRenewal(): Promise<unknown> | undefined {
    return this.#renewal && this.#kube.clock.monotonic() > this.#renewal.lateAt ? this.#renewal.ended : undefined;
  }

  /** Calls `listener` when the Lease is seen to change hands. Returns a function that stops that. */
  onLeader(listener: (identity: string | undefined) => unknown): () => void {
    return this.#listeners.add(listener);
  }

  /** @internal Proves that the fence, if there is one, is in force. `run` does so unless this has. */
  async proveFence(signal: AbortSignal | undefined): Promise<void> {
    await this.#fence?.prove(signal);
    this.#proven = true;
  }

  /**
   * Campaigns, and calls `lead` each time this process becomes the leader. The signal given to `lead` aborts when the
   * leadership is lost or `signal` aborts; `lead` should then return. After a loss, the campaign resumes.
   * Otherwise the Lease is renewed until `lead` has settled, then released, and `run` settles as `lead` did.
   * With `fence`, it rejects with a FenceError if the fence is not in force, at the start or at a new term.
   */
  async run(
    lead: (leadership: Leadership) => unknown,
    { signal }: { readonly signal?: AbortSignal | undefined } = {},
  ): Promise<void> {
    if (this.#running) throw new UsageError('this elector is already running; make one for each candidate');
    this.#running = true;
    try {
      if (this.#fence && !this.#proven) {
        await this.proveFence(signal).catch((err) => {
          if (!signal?.aborted) throw err;
        });
      }
      for (let term = await this.#campaign(signal); term; term = await this.#campaign(signal)) {
        if (await this.#serve(term, lead, signal)) return;
      }
    } finally {
      await this.#lock.release().catch((err) => this.#logger.warn({ err }, 'cannot release the Lease; it will expire'));
      this.#announce();
      this.#running = false;
      this.#proven = false;
    }
  }

  async #campaign(signal: AbortSignal | undefined): Promise<Term | undefined> {
    const { clock } = this.#kube;
    const { renewDeadlineMs, retryPeriodMs } = this.settings;
    while (!signal?.aborted) {
      try {
        const sentAt = await this.#lock.acquire(signal);
        const term = sentAt === undefined ? undefined : new Term(clock, keyOf(this.settings), sentAt + renewDeadlineMs);
        this.#term = term;
        this.#announce();
        if (term?.held) return term;
      } catch (err) {
        if (signal?.aborted) break;
        if (isFatal(err, this.#lock.everSeen)) throw err;
        const outrun = err instanceof ConflictError || err instanceof AlreadyExistsError;
        if (!outrun) this.#logger.warn({ err }, 'cannot acquire the Lease');
      }
      const untilFree = this.#lock.freeAt - clock.monotonic();
      await this.#pause(Math.min(jitter(retryPeriodMs), untilFree > 0 ? untilFree : Infinity), signal);
    }
    return undefined;
  }

  /** Returns whether the term lasted for as long as `lead` ran. */
  async #serve(
    term: Term,
    lead: (leadership: Leadership) => unknown,
    signal: AbortSignal | undefined,
  ): Promise<boolean> {
    this.#logger.info({}, 'became the leader');
    const scope = new Scope(term.signal, signal);
    const renewing = this.#renew(term);
    try {
      const guard = this.#fence ? await this.#fenced(this.#fence, term, scope.signal) : term.guard;
      await lead({ signal: scope.signal, guard });
      return term.held;
    } catch (err) {
      if (term.held && !scope.signal.aborted) throw err;
      if (err !== scope.signal.reason) this.#logger.warn({ err }, "the leader's work failed as it was stopped");
      return term.held;
    } finally {
      const lost = !term.held;
      term.end('it was released');
      scope.dispose();
      await renewing;
      if (lost) {
        this.#logger.error({ err: term.signal.reason }, 'lost the leadership');
        this.#lock.abandon();
      }
    }
  }

  /** The work starts only once the server refuses the term before, so that what it then reads holds all of that term's writes. */
  async #fenced(fence: TermFence, term: Term, signal: AbortSignal): Promise<() => void> {
    const id = { holder: this.identity, acquireTime: this.#lock.acquireTime as string };
    await fence.accepted(id, signal);
    return fence.bind(term.guard, id);
  }

  async #renew(term: Term): Promise<void> {
    const { clock } = this.#kube;
    const { renewDeadlineMs, retryPeriodMs } = this.settings;
    let renewedAt = clock.monotonic();
    const renewOnce = async (sentAt: number): Promise<void> => {
      try {
        if (await this.#lock.renew(term.signal)) {
          term.extend(sentAt + renewDeadlineMs);
          renewedAt = sentAt;
        } else term.end(this.#takenBy());
        this.#announce();
      } catch (err) {
        if (term.held) this.#logger.warn({ err }, 'cannot renew the Lease');
      } finally {
        this.#renewal = undefined;
      }
    };
    for (let sentAt = renewedAt; ; ) {
      await this.#pause(sentAt + retryPeriodMs - clock.monotonic(), term.signal);
      if (!term.held) return;
      sentAt = clock.monotonic();
      this.#renewal = { lateAt: renewedAt + LATE_PERIODS * retryPeriodMs, ended: renewOnce(sentAt) };
      await this.#renewal.ended;
    }
  }

  #takenBy(): string {
    if (this.leader === this.identity) return 'another process took it under the same identity; give each its own';
    return this.leader ? `${JSON.stringify(this.leader)} holds it` : 'its holder was cleared';
  }

  /** Ends early, without an error, when `signal` aborts. */
  #pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
    return sleep(this.#kube.clock, ms, signal).catch(() => {});
  }

  #announce(): void {
    if (this.leader === this.#announced) return;
    this.#announced = this.leader;
    if (this.leader !== this.identity) {
      this.#logger.info({ leader: this.leader }, this.leader ? 'another process leads' : 'the Lease is free');
    }
    this.#listeners.emit(this.leader);
  }
}
