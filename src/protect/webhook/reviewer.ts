import { abortable } from '../../core/abort.ts';
import { toError } from '../../core/errors.ts';
import { KinformError, Pod } from '../../index.ts';
import { type Deletion, isDenied, isHarmless, type Rollback, type Verdict } from '../model/admission.ts';
import { CRITERIA, type HealthCriterion } from '../model/health.ts';
import { FORCE_DELETE_ANNOTATION, HEALTH_CRITERION_ANNOTATION } from '../model/names.ts';
import { StalledDeletions } from '../model/stalled-deletions.ts';
import { readObject } from '../read-object.ts';
import { type Decision, refusalOf } from './answer.ts';
import { BudgetCheck } from './budget-check.ts';
import type { CoreView } from './core-view.ts';
import type { ReservationBatcher } from './reservation-batcher.ts';
import type { Eviction, Review, ReviewedPod } from './review.ts';
import type { WebhookSettings } from './settings.ts';

type Outcome = Pick<Decision, 'status' | 'refusal'>;

interface Case {
  readonly deletion: Deletion;
  readonly user: string;
  readonly signal: AbortSignal;
}

/** Decides reviews. It refuses a deletion that it cannot check before the deadline. */
export class Reviewer {
  readonly #settings: WebhookSettings;
  readonly #view: CoreView;
  readonly #budgets: BudgetCheck;
  readonly #stalled = new StalledDeletions();
  readonly #batcher: ReservationBatcher;

  constructor(settings: WebhookSettings, view: CoreView, batcher: ReservationBatcher) {
    this.#settings = settings;
    this.#view = view;
    this.#budgets = new BudgetCheck(settings);
    this.#batcher = batcher;
  }

  /** Never rejects. `signal` aborts when the answer is due. */
  async decide(cell: string, review: Review, signal: AbortSignal): Promise<Decision> {
    const { user, dryRun } = review;
    const warnings: string[] = [];
    let forced = this.#settings.dryRun;
    let keys: readonly string[] = [];
    if (review.cause === 'Unknown') return { status: 'NotRelevant', forced, warnings };
    try {
      const eviction = review.cause === 'EvictPod' ? review.eviction : undefined;
      const pod = review.cause === 'DeletePod' ? review.pod : await this.#lookUp(cell, review.eviction, signal);
      if (!pod) return { status: 'NotFound', forced, warnings };
      const { annotations = {} } = pod.metadata;
      forced ||= Object.hasOwn(annotations, FORCE_DELETE_ANNOTATION);
      const named = eviction?.annotations[HEALTH_CRITERION_ANNOTATION] ?? annotations[HEALTH_CRITERION_ANNOTATION];
      const criterion = criterionOf(named, warnings);
      const deletion = { cell, pod, criterion, eviction: eviction !== undefined, forced, dryRun };
      if (isHarmless(deletion)) {
        return { status: pod.metadata.deletionTimestamp ? 'AlreadyTerminating' : 'AlreadyUnhealthy', forced, warnings };
      }
      if (this.#settings.namespaces?.includes(pod.metadata.namespace ?? '') ?? true) {
        keys = this.#view.protectorsOf(pod);
      }
      if (keys.length === 0) return { status: 'Unmatched', forced, warnings };
      this.#view.checkCurrent();
      const blocked = eviction && (await this.#budgets.refusalOf(cell, pod, signal));
      if (!blocked) return { ...(await this.#weigh(keys, { deletion, user, signal })), forced, warnings };
      const message = `Cannot evict pod as it would violate the pod's disruption budget: ${blocked}`;
      const refusal = { reason: 'disruption-budget', code: 429, message, protector: keys[0] } as const;
      // The server would refuse a forced eviction too, and one that slipped through would hold no reservation.
      return { status: 'RetryAdvised', refusal, forced: this.#settings.dryRun, warnings };
    } catch (cause) {
      const slow = signal.aborted && cause === signal.reason ? 'a cluster is too slow, so ' : '';
      const message = `pod protection cannot check this deletion: ${slow}${toError(cause).message}; retry shortly`;
      return {
        status: 'Error',
        refusal: { reason: 'error', code: 503, message, protector: keys[0], cause },
        forced,
        warnings,
      };
    }
  }

  /**
   * Reads the pod of an eviction. It returns `undefined` if the pod is gone or has another UID than the eviction names.
   */
  async #lookUp(cell: string, eviction: Eviction, signal: AbortSignal): Promise<ReviewedPod | undefined> {
    const worker = this.#settings.workerOf(cell);
    if (!worker) throw new KinformError(`an eviction carries no pod, and cell "${cell}" has no worker client`);
    const pod = await readObject(worker, Pod, eviction, { signal });
    return eviction.uid && eviction.uid !== pod?.metadata.uid ? undefined : pod;
  }

  async #weigh(keys: readonly string[], asked: Case): Promise<Outcome> {
    const { clock } = this.#settings;
    const yields = this.#stalled.yields(asked.deletion, { now: clock.now(), monotonic: clock.monotonic() });
    const review = { ...asked, deletion: { ...asked.deletion, yields } };
    const outcome = (await this.#foresee(keys, review)) ?? (await this.#reserve(keys, review));
    if (!outcome.refusal && !asked.deletion.dryRun) this.#stalled.admitted(asked.deletion, clock.monotonic());
    return outcome;
  }

  /** Asks every protector in a dry run first, so that nothing is reserved for a deletion that one of them denies. */
  async #foresee(keys: readonly string[], review: Case): Promise<Outcome | undefined> {
    const { deletion, signal } = review;
    if (keys.length < 2 || deletion.forced || deletion.dryRun) return undefined;
    const began = this.#settings.clock.monotonic();
    for (const key of keys) {
      const { verdict, retries } = await this.#batcher.judge(key, { ...deletion, dryRun: true }, signal);
      if (!isDenied(verdict)) continue;
      this.#report(key, review, { verdict, retries, began });
      return denial(key, verdict, deletion.criterion);
    }
    return undefined;
  }

  async #reserve(keys: readonly string[], review: Case): Promise<Outcome> {
    const { deletion, signal } = review;
    const reserved: [key: string, rollback: Rollback][] = [];
    let outcome: Outcome = { status: 'Unmatched' };
    let goesAhead = deletion.forced;
    try {
      for (const key of keys) {
        const began = this.#settings.clock.monotonic();
        const { verdict, retries } = await this.#batcher.judge(key, deletion, signal);
        this.#report(key, review, { verdict, retries, began });
        if (verdict.rollback) reserved.push([key, verdict.rollback]);
        outcome = combine(outcome, key, verdict, deletion.criterion);
        if (outcome.refusal && !deletion.forced) return outcome;
      }
      goesAhead = true;
      return outcome;
    } finally {
      const undoing = goesAhead ? [] : reserved.map(([key, rollback]) => this.#batcher.rollBack(key, rollback));
      await abortable(Promise.all(undoing), signal).catch(() => {});
    }
  }

  #report(key: string, { deletion, user }: Case, ruling: { verdict: Verdict; retries: number; began: number }): void {
    const { clock, notify } = this.#settings;
    const { verdict, retries, began } = ruling;
    const [namespace, protector] = key.split('/') as [string, string];
    const { cell, eviction } = deletion;
    const result = { outcome: verdict.outcome, rejected: isDenied(verdict), retries };
    notify('onVerdict', {
      cell,
      namespace,
      protector,
      user,
      eviction,
      ...result,
      durationMs: clock.monotonic() - began,
    });
  }
}

function denial(key: string, verdict: Verdict, criterion: HealthCriterion): Outcome {
  const status = verdict.outcome === 'at-minimum' ? 'Rejected' : 'RetryAdvised';
  return { status, refusal: refusalOf(key, verdict, criterion) };
}

/** Adds a verdict to the outcome. The first denial wins; with none, `AdmittedAll` wins over `AlreadyUnhealthy`. */
function combine(soFar: Outcome, key: string, verdict: Verdict, criterion: HealthCriterion): Outcome {
  if (soFar.refusal || verdict.outcome === 'unprotected') return soFar;
  if (isDenied(verdict)) return denial(key, verdict, criterion);
  return verdict.outcome === 'admitted' || soFar.status === 'AdmittedAll'
    ? { status: 'AdmittedAll' }
    : { status: 'AlreadyUnhealthy' };
}

function criterionOf(text: string | undefined, warnings: string[]): HealthCriterion {
  const known = CRITERIA.find((name) => name.toLowerCase() === text?.trim().toLowerCase());
  if (text && !known) {
    warnings.push(`${HEALTH_CRITERION_ANNOTATION} is none of ${CRITERIA.join(', ')}; using Available`);
  }
  return known ?? 'Available';
}
