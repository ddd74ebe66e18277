import { expect, it } from 'vitest';
import type { Pod } from '../../index.ts';
import { statusTime } from './sync-time.ts';

const at = (second: number) => new Date(second * 1000).toISOString();

it.each([
  ['its creation', {}, {}, 10],
  ['a transition', {}, { lastTransitionTime: at(20) }, 20],
  ['a probe', {}, { lastTransitionTime: at(20), lastProbeTime: at(25) }, 25],
  ['its deletion, less the grace period', { deletionTimestamp: at(70), deletionGracePeriodSeconds: 30 }, {}, 40],
  ["the trigger's annotation", { annotations: { 'podseidon.kubewharf.io/update-trigger-time': at(50) } }, {}, 50],
])("the status algorithm takes a pod's time from %s", (_, metadata, condition, second) => {
  const pod = { metadata: { creationTimestamp: at(10), ...metadata }, status: { conditions: [condition] } };
  expect(statusTime(pod as Pod)).toBe(second * 1000);
});
