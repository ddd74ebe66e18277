import { toError } from '../../core/errors.ts';
import { terminalSafe } from '../../core/text.ts';
import { ConflictError, type KeyContext, NotFoundError } from '../../index.ts';
import { type AggregationPlan, planAggregation, planInvalid } from '../model/aggregation.ts';
import { basisOf } from '../model/count-stamp.ts';
import { PodProtector, type PodProtectorStatus } from '../model/protector.ts';
import { selectorError } from '../model/selectors.ts';
import { Settlement } from '../model/settlement.ts';
import { cellOf } from '../model/status.ts';
import { readObject } from '../read-object.ts';
import type { Heartbeat } from './heartbeat.ts';
import type { NextEventPool } from './next-event-pool.ts';
import type { PodFeed } from './pod-feed.ts';
import type { AggregatorSettings } from './settings.ts';

/** Webhooks write the same status, so conflicts are ordinary. Past this many in a row, the controller's backoff applies. */
const MAX_ATTEMPTS = 4;
/** Events expire, by default after an hour, so the one on an invalid protector is recorded again this often. */
const REMIND_MS = 1_800_000;

/** What a reconciler uses of its term. */
export interface TermParts {
  readonly signal: AbortSignal;
  readonly pods: PodFeed;
  readonly pool: NextEventPool;
  readonly heartbeat: Heartbeat;
  /** Has the protector counted again at its aggregation rate. */
  wake(protector: PodProtector): void;
  runAfter(key: string, delayMs: number): void;
}

interface Outcome {
  wrote: boolean;
  error?: Error;
}

/** Recounts a protector and stores its status. What it remembers of reservations lasts for one term. */
export class Reconciler {
  readonly #settings: AggregatorSettings;
  readonly #term: TermParts;
  /** Only for protectors that have reservations in this cell. */
  readonly #settlements = new Map<string, Settlement>();
  /** The pod feed's epoch when the watch brought each version. */
  readonly #seenIn = new WeakMap<PodProtector, number>();

  constructor(settings: AggregatorSettings, term: TermParts) {
    this.#settings = settings;
    this.#term = term;
  }

  /** Call this for each version that the watch brings. */
  seen(protector: PodProtector): void {
    this.#seenIn.set(protector, this.#term.pods.epoch);
  }

  forget(key: string): void {
    this.#settlements.delete(key);
    this.#term.pool.delete(key);
  }

  async reconcile(protector: PodProtector, ctx: KeyContext): Promise<void> {
    const { clock } = this.#settings;
    const began = clock.monotonic();
    const outcome: Outcome = { wrote: false };
    const recounted = this.#term.heartbeat.beginRecount(ctx.key);
    try {
      await this.#converge(protector, ctx, outcome);
    } catch (error) {
      if (this.#term.signal.aborted) return;
      outcome.error = toError(error);
    }
    recounted(outcome.error ? 'failed' : 'stored');
    this.#notify(ctx.key, clock.monotonic() - began, outcome);
    if (outcome.error) throw outcome.error;
  }

  /**
   * The controller holds a key back until it knows what came of a failed write, so no more recounts of it can fail. This
   * counts the wait as a failure. It returns false if the key's last recount did not fail, and so it waits for something else.
   */
  heldUp(key: string, error: Error): boolean {
    if (!this.#term.heartbeat.giveUpOn(key)) return false;
    this.#notify(key, 0, { wrote: false, error });
    return true;
  }

  #notify(key: string, durationMs: number, outcome: Outcome): void {
    const [namespace, name] = key.split('/') as [string, string];
    this.#settings.notify('onReconcile', { namespace, name, durationMs, ...outcome });
  }

  async #converge(cached: PodProtector, ctx: KeyContext, outcome: Outcome): Promise<void> {
    const { key } = ctx;
    // A shutdown does not wait for a write, since the next leader counts everything again.
    const { signal } = this.#term;
    let protector: PodProtector | undefined = cached;
    for (let attempt = 1; protector; attempt++) {
      const invalid = selectorError(protector.spec);
      const status = invalid
        ? this.#markInvalid(ctx, protector, invalid)
        : await this.#recount(key, protector, outcome);
      if (!status) return;
      try {
        await ctx.update(PodProtector, { ...protector, status }, { subresource: 'status', signal });
        outcome.wrote = true;
        return;
      } catch (error) {
        const outrun = error instanceof ConflictError || error instanceof NotFoundError;
        if (!outrun || attempt === MAX_ATTEMPTS) throw error;
      }
      protector = await readObject(this.#settings.core, PodProtector, key, { signal });
    }
    this.forget(key);
  }

  /** Returns the status to write, if it differs from the stored one. */
  async #recount(key: string, protector: PodProtector, outcome: Outcome): Promise<PodProtectorStatus | undefined> {
    const { namespace = '' } = protector.metadata;
    if (this.#isUncounted(protector)) await this.#term.pods.reach(namespace, this.#seenIn.get(protector) ?? Infinity);
    const { doubts, status } = this.#plan(key, protector);
    if (doubts.length === 0) return status;
    // Before the write: counts that have lost a pod whose reservation still stands would deny too much.
    try {
      const read = await this.#term.pods.read(namespace);
      this.#settlements.get(key)?.resolve(doubts, read);
    } catch (error) {
      outcome.error = toError(error); // The counts are still worth writing.
    }
    const plan = this.#plan(key, protector);
    // Waits that ended during the read.
    if (plan.doubts.length > 0 && !outcome.error) this.#term.wake(protector);
    return plan.status;
  }

  /** Records why a protector cannot be counted, and returns the status to write, if it differs from the stored one. */
  #markInvalid(ctx: KeyContext, protector: PodProtector, { message }: Error): PodProtectorStatus | undefined {
    this.forget(ctx.key);
    ctx.event({ about: protector, type: 'Warning', reason: 'InvalidSelector', message: terminalSafe(message) });
    this.#term.runAfter(ctx.key, REMIND_MS);
    return planInvalid(protector, this.#settings.cell);
  }

  /** Pods that went before a protector guarded them hold no reservation, so a lagging cache must not be counted. */
  #isUncounted(protector: PodProtector): boolean {
    const { algorithm, cell } = this.#settings;
    return !algorithm && basisOf(cellOf(protector, cell)?.aggregation, protector.spec) !== 'current';
  }

  /** Plans, and at the same instant arranges to be woken, so that no event falls between the two. */
  #plan(key: string, protector: PodProtector): AggregationPlan {
    const { cell, clock, algorithm, waitMs } = this.#settings;
    const settlement = this.#settlements.get(key) ?? new Settlement(waitMs);
    const plan = planAggregation(protector, {
      cell,
      view: this.#term.pods.view,
      rule: algorithm ? { syncTime: this.#term.pods.syncTime } : { settlement },
      now: clock.now(),
      monotonic: clock.monotonic(),
    });
    // What a plan releases is kept until the next plan, in case the write fails.
    if (settlement.size > 0) this.#settlements.set(key, settlement);
    else this.#settlements.delete(key);
    if (plan.outstanding) this.#term.pool.add(key);
    else this.#term.pool.delete(key);
    if (plan.againInMs < Infinity) this.#term.runAfter(key, plan.againInMs);
    return plan;
  }
}
