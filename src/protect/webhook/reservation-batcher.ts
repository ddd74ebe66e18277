import { abortable, sleep } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import { ConflictError } from '../../index.ts';
import { type Deletion, planAdmissions, type Rollback, UNPROTECTED, type Verdict } from '../model/admission.ts';
import type { CoreView } from './core-view.ts';
import type { WebhookSettings } from './settings.ts';

export interface Ruling {
  readonly verdict: Verdict;
  /** How many attempts failed before the one that gave this verdict. */
  readonly retries: number;
}

/** A deletion or a rollback that waits for its protector's next write. */
interface Ticket {
  readonly entry: { readonly deletion: Deletion } | { readonly rollback: Rollback };
  /** Aborts when the caller stops waiting: at a review's deadline, or for a rollback, when the webhook stops. */
  readonly signal: AbortSignal;
  readonly resolve: (ruling: Ruling) => void;
  readonly reject: (error: unknown) => void;
  retries: number;
}

/**
 * In a burst, the next write waits until no review has arrived for `QUIET_MS`, but at most `ROUNDS` times that long.
 */
const GATHER = { QUIET_MS: 25, ROUNDS: 6 };
/** Conflicts are tried again until a review's deadline. Other failures end a batch after this many in a row. */
const MAX_ERRORS = 3;
const REQUEST_TIMEOUT_MS = 10_000;

/**
 * Stores reservations in the status of protectors. Each protector has at most one write in flight, and the reviews
 * that arrive meanwhile are batched into its next write.
 */
export class ReservationBatcher {
  readonly #settings: WebhookSettings;
  readonly #view: CoreView;
  readonly #stopped: AbortSignal;
  /** The waiting tickets by protector key. A key is present for as long as its write loop runs. */
  readonly #lanes = new Map<string, Ticket[]>();

  constructor(settings: WebhookSettings, view: CoreView, stopped: AbortSignal) {
    this.#settings = settings;
    this.#view = view;
    this.#stopped = stopped;
  }

  /** Resolves with a protector's verdict on a deletion, after any reservation for it has been stored. */
  judge(key: string, deletion: Deletion, signal: AbortSignal): Promise<Ruling> {
    return abortable(this.#submit(key, { deletion }, signal), signal);
  }

  /** Removes a reservation. It never rejects, because the aggregator later releases one that could not be removed. */
  async rollBack(key: string, rollback: Rollback): Promise<void> {
    await this.#submit(key, { rollback }, this.#stopped).catch((err) => {
      this.#settings.logger.warn({ err, protector: key }, 'cannot take back a reservation');
    });
  }

  #submit(key: string, entry: Ticket['entry'], signal: AbortSignal): Promise<Ruling> {
    return new Promise((resolve, reject) => {
      const waiting = this.#lanes.get(key) ?? [];
      waiting.push({ entry, signal, resolve, reject, retries: 0 });
      if (this.#lanes.has(key)) return;
      this.#lanes.set(key, waiting);
      void this.#serve(key, waiting);
    });
  }

  async #serve(key: string, waiting: Ticket[]): Promise<void> {
    const { retryBackoffMs, retryJitterMs } = this.#settings;
    let failed: Ticket[] = [];
    let errors = 0;
    while (failed.length + waiting.length > 0) {
      const batch = [...failed, ...waiting.splice(0)].filter(({ signal, reject }) => {
        if (signal.aborted) reject(signal.reason);
        return !signal.aborted;
      });
      const reread = failed.length > 0;
      failed = [];
      if (batch.length === 0) continue;
      try {
        const wrote = await this.#attempt(key, batch, reread);
        errors = 0;
        if (wrote) await this.#gather(waiting, batch.length > 1);
      } catch (error) {
        errors = error instanceof ConflictError ? 0 : errors + 1;
        for (const ticket of batch) {
          ticket.retries++;
          if (errors < MAX_ERRORS) failed.push(ticket);
          else ticket.reject(error);
        }
        await this.#pause(retryBackoffMs + Math.random() * retryJitterMs);
      }
    }
    this.#lanes.delete(key);
  }

  /** Delays the next write so that more reviews can join it. A client that deletes pods one by one is never delayed. */
  async #gather(waiting: readonly Ticket[], burst: boolean): Promise<void> {
    for (let round = 0, seen = burst ? -1 : 0; round < GATHER.ROUNDS && waiting.length > seen; round++) {
      seen = waiting.length;
      await this.#pause(GATHER.QUIET_MS);
    }
  }

  /** Resolves every ticket of the batch and returns whether it wrote. If it throws, no ticket has been resolved. */
  async #attempt(key: string, batch: readonly Ticket[], reread: boolean): Promise<boolean> {
    const { clock, defaults, notify } = this.#settings;
    const { protectors } = this.#view;
    const began = clock.monotonic();
    const report = (result: 'written' | 'unchanged' | 'conflict' | 'error'): void =>
      notify('onBatch', { size: batch.length, result, durationMs: clock.monotonic() - began });
    const options = { signal: this.#stopped, timeoutMs: REQUEST_TIMEOUT_MS, retry: false };
    const deletions = batch.flatMap(({ entry }) => ('deletion' in entry ? [entry.deletion] : []));
    const rollbacks = batch.flatMap(({ entry }) => ('rollback' in entry ? [entry.rollback] : []));
    try {
      const protector = reread ? await protectors.read(key, options) : protectors.get(key);
      const plan =
        protector &&
        planAdmissions(protector, { deletions, rollbacks }, defaults, clock.now(), (cell) =>
          this.#view.isSilent(protector, cell),
        );
      if (protector && plan?.status) await protectors.writeStatus(protector, plan.status, options);
      report(plan?.status ? 'written' : 'unchanged');
      this.#settle(key, batch, plan?.verdicts ?? []);
      return plan?.status !== undefined;
    } catch (error) {
      report(error instanceof ConflictError ? 'conflict' : 'error');
      throw error;
    }
  }

  #settle(key: string, batch: readonly Ticket[], verdicts: readonly Verdict[]): void {
    let next = 0;
    for (const { entry, signal, resolve, retries } of batch) {
      const verdict = ('deletion' in entry && verdicts[next++]) || UNPROTECTED;
      resolve({ verdict, retries });
      // The review timed out during the write and was denied, so the reservation just stored must be removed.
      if (signal.aborted && verdict.rollback && 'deletion' in entry && !entry.deletion.forced) {
        void this.rollBack(key, verdict.rollback);
      }
    }
  }

  /** Uses the system clock and not the injected one, as every wait for the network does. */
  #pause(ms: number): Promise<void> {
    return sleep(systemClock, ms, this.#stopped).catch(() => {});
  }
}
