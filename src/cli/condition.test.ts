import { expect, test } from 'vitest';
import { meets, parseCondition } from './condition.ts';

test('a condition of an earlier generation is not met', () => {
  const ready = parseCondition('condition=ready');
  const object = (status, condition = {}) => ({
    metadata: { generation: 2 },
    status: { ...status, conditions: [null, { type: 'Ready', status: 'True', ...condition }] },
  });
  expect(meets(object({}), ready)).toBe(true);
  expect(meets(object({ observedGeneration: 1 }), ready)).toBe(false);
  expect(meets(object({ observedGeneration: 2 }, { observedGeneration: 1 }), ready)).toBe(false);
  expect(meets(object({}, { status: 'False' }), ready)).toBe(false);
  expect(meets({ metadata: {}, status: { conditions: 'Ready' } }, ready)).toBe(false);
});
