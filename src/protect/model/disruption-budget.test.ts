import { expect, it } from 'vitest';
import type { PodDisruptionBudget } from '../../api/builtins.ts';
import { budgetRefusal } from './disruption-budget.ts';

const POD = {
  metadata: { name: 'web-0', uid: 'u', labels: { app: 'web' } },
  status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] },
};
const FULL = { observedGeneration: 2, currentHealthy: 3, desiredHealthy: 4, disruptionsAllowed: 0 };

const budget = (name: string, status?: object, selector: object = {}) =>
  ({ metadata: { name, generation: 2 }, spec: { selector }, status }) as PodDisruptionBudget;

// Which evictions are refused is checked against the real server, in test/protect/disruption-budgets.test.ts.
it.for<[string, PodDisruptionBudget[], string | undefined]>([
  ['a budget with none to spare', [budget('a', FULL)], 'the PodDisruptionBudget a needs 4 healthy pods and has 3'],
  ['a budget with no status', [budget('a')], 'the PodDisruptionBudget a has changed, and has not been counted yet'],
  ['two budgets', [budget('a', FULL), budget('b', FULL)], 'the pod has more than one PodDisruptionBudget (a, b)'],
  ['an invalid selector', [budget('a', FULL, { matchExpressions: [{ key: 'app', operator: 'in' }] })], undefined],
])('says why an eviction is refused, given %s', ([, budgets, reason]) => {
  expect(budgetRefusal(POD, budgets)).toBe(reason);
});
