import { expect, test } from 'vitest';
import { parseGoal } from './goal.ts';

test('reads goals as kubectl writes them', () => {
  expect(parseGoal('Delete')).toBe('delete');
  expect(parseGoal('condition=Ready')).toEqual({ type: 'Ready', status: 'True' });
  expect(parseGoal('condition=Ready=false')).toEqual({ type: 'Ready', status: 'false' });
  for (const text of ['Ready', 'condition=', 'condition=a=b=c', '']) expect(() => parseGoal(text)).toThrow('Write');
});

test('refuses a second goal, which would silently replace the first', () => {
  expect(() => parseGoal('delete', 'create')).toThrow('Give --for once');
});
