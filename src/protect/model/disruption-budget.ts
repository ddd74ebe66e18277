import { matchesSelector, type PodDisruptionBudget } from '../../index.ts';
import { type CountedPod, meets } from './health.ts';
import { validSelector } from './selectors.ts';

/**
 * Why the API server will refuse to evict an active pod, given the budgets of its namespace; undefined if it will not.
 * The server applies these rules after the webhook has answered, and never tells the webhook the result.
 */
export function budgetRefusal(pod: CountedPod, budgets: readonly PodDisruptionBudget[]): string | undefined {
  if (pod.status?.phase === 'Pending') return undefined;
  const [budget, another] = budgets.filter(({ spec }) => {
    const selector = spec?.selector && validSelector(spec.selector);
    return selector && matchesSelector(selector, pod.metadata.labels);
  });
  if (!budget) return undefined;
  const { name, generation = 0 } = budget.metadata;
  if (another) return `the pod has more than one PodDisruptionBudget (${name}, ${another.metadata.name})`;
  const {
    observedGeneration = 0,
    disruptionsAllowed = 0,
    currentHealthy = 0,
    desiredHealthy = 0,
  } = budget.status ?? {};
  if (!meets(pod, 'Ready')) {
    if (budget.spec?.unhealthyPodEvictionPolicy === 'AlwaysAllow') return undefined;
    if (desiredHealthy > 0 && currentHealthy >= desiredHealthy) return undefined;
  }
  if (observedGeneration < generation) {
    return `the PodDisruptionBudget ${name} has changed, and has not been counted yet`;
  }
  if (disruptionsAllowed > 0) return undefined;
  return `the PodDisruptionBudget ${name} needs ${desiredHealthy} healthy pods and has ${currentHealthy}`;
}
