import { terminalSafe, truncate } from '../../core/text.ts';
import { EventRecorder, keyOf } from '../../index.ts';
import type { Decision } from './answer.ts';
import type { DenialEvent } from './options.ts';
import type { ProtectorCache } from './protector-cache.ts';
import type { Review } from './review.ts';
import type { WebhookSettings } from './settings.ts';

/** Kubernetes sets no limit on a user's name. */
const MAX_USER_LENGTH = 256;

/** Tells of each denial: one log line, one call of the observer, and an Event on the protector. */
export class DenialReporter {
  readonly #settings: WebhookSettings;
  readonly #protectors: ProtectorCache;
  readonly #events: EventRecorder;

  constructor(settings: WebhookSettings, protectors: ProtectorCache, signal: AbortSignal) {
    const onError = settings.rights.onEventError;
    this.#settings = settings;
    this.#protectors = protectors;
    this.#events = new EventRecorder(settings.core, { component: 'kinform.dev/webhook', signal, onError });
  }

  /** Does nothing unless the decision has a refusal. */
  report(cell: string, review: Review, { refusal, forced }: Decision): void {
    if (!refusal || review.cause === 'Unknown') return;
    const { logger, notify } = this.#settings;
    const { reason, protector, verdict, cause: err } = refusal;
    const denial: DenialEvent = {
      cell,
      pod: keyOf(review.cause === 'DeletePod' ? review.pod.metadata : review.eviction),
      protector,
      user: truncate(review.user, MAX_USER_LENGTH),
      verb: review.cause === 'DeletePod' ? 'delete' : 'evict',
      reason,
      enforced: !forced,
      dryRun: review.dryRun,
      ...(verdict && {
        criterion: verdict.criterion,
        count: verdict.count,
        reserved: verdict.reserved,
        minAvailable: verdict.minAvailable,
        reservedFor: verdict.reservedFor,
        silentCells: verdict.silentCells,
      }),
    };
    const summary = forced ? 'would have denied a deletion' : 'denied a deletion';
    if (reason === 'error') logger.warn({ ...denial, err }, summary);
    else logger.info(denial, summary);
    notify('onDenial', denial);
    // The webhook is registered as having no side effects on a dry run.
    if (!review.dryRun) this.#record(denial, refusal.message);
  }

  flush(): Promise<void> {
    return this.#events.flush();
  }

  #record({ protector, pod, user, verb, reason, enforced }: DenialEvent, why: string): void {
    const about = protector && this.#protectors.get(protector);
    if (!about) return;
    const attempt = `${quoted(user)} to ${verb} the pod ${pod}`;
    const message = terminalSafe(`${enforced ? 'Did not allow' : 'Would not have allowed'} ${attempt}: ${why}`);
    // Each type has its own rate limit, so a drain that waits on a budget cannot crowd out the protector's own denials.
    if (reason === 'disruption-budget') {
      this.#events.record(about, { reason: 'EvictionAwaitsBudget', message });
    } else {
      const name = enforced ? 'DeletionDenied' : 'DeletionWouldBeDenied';
      this.#events.record(about, { type: 'Warning', reason: name, message });
    }
  }
}

/** Escapes make a name up to six times as long, and it must leave room in an Event for the pod and the reason. */
function quoted(user: string): string {
  const whole = terminalSafe(JSON.stringify(user));
  return whole.length <= 2 * MAX_USER_LENGTH ? whole : JSON.stringify(truncate(user, MAX_USER_LENGTH / 4));
}
