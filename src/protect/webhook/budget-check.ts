import { abortable } from '../../core/abort.ts';
import { PodDisruptionBudget } from '../../index.ts';
import { budgetRefusal } from '../model/disruption-budget.ts';
import type { CountedPod } from '../model/health.ts';
import type { WebhookSettings } from './settings.ts';

/** The check only saves quota, so it may take no more than a small part of a review's time. */
const TIMEOUT_MS = 2000;

/** Finds the evictions that a PodDisruptionBudget will refuse, so that no quota is reserved for them. */
export class BudgetCheck {
  readonly #settings: WebhookSettings;
  /** The lists under way, by cell and namespace. The evictions of a drain arrive together, and share one. */
  readonly #lists = new Map<string, Promise<readonly PodDisruptionBudget[]>>();

  constructor(settings: WebhookSettings) {
    this.#settings = settings;
  }

  /** Why the server would refuse the eviction. Undefined if it would not, or if the budgets cannot be read. */
  async refusalOf(cell: string, pod: CountedPod, signal: AbortSignal): Promise<string | undefined> {
    const { namespace = '' } = pod.metadata;
    const key = `${cell}/${namespace}`;
    const listing = this.#lists.get(key) ?? this.#list(cell, namespace).finally(() => this.#lists.delete(key));
    this.#lists.set(key, listing);
    return budgetRefusal(pod, await abortable(listing, signal));
  }

  async #list(cell: string, namespace: string): Promise<readonly PodDisruptionBudget[]> {
    const { workerOf, rights, logger } = this.#settings;
    try {
      const options = { namespace, timeoutMs: TIMEOUT_MS, retry: false };
      return (await workerOf(cell)?.list(PodDisruptionBudget, options))?.items ?? [];
    } catch (err) {
      if (!rights.lacks(err, 'an eviction that a PodDisruptionBudget refuses reserves quota')) {
        logger.debug({ err, cell, namespace }, 'cannot list the disruption budgets');
      }
      return [];
    }
  }
}
