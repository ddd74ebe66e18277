import { expect, test } from 'vitest';
import { meets, parseCondition, parseGoal, parseObject, parseOwnership } from './arguments.ts';

test('reads goals as kubectl writes them', () => {
  expect(parseGoal('Delete')).toBe('delete');
  expect(parseGoal('condition=Ready')).toEqual({ type: 'Ready', status: 'True' });
  expect(parseGoal('condition=Ready=false')).toEqual({ type: 'Ready', status: 'false' });
  for (const text of ['Ready', 'condition=', 'condition=a=b=c', '']) expect(() => parseGoal(text)).toThrow('Write');
});

test('refuses an owner that is empty or no label value', () => {
  expect(parseOwnership('example.com/by=job-1')).toEqual({ label: 'example.com/by', owner: 'job-1' });
  for (const text of ['by', 'by=', '=me']) expect(() => parseOwnership(text)).toThrow('KEY=OWNER');
  expect(() => parseOwnership('by=a b')).toThrow('is not a value');
});

test('takes an object as one word or two', () => {
  expect(parseObject('pod/a', undefined)).toEqual(parseObject('pod', 'a'));
  for (const text of ['pod', 'pod/', 'pod/a/b']) expect(() => parseObject(text, undefined)).toThrow('name one object');
});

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
