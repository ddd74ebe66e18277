import { expect, test } from 'vitest';
import { apiError } from '../../client/errors.ts';
import { GENERATION_KEYS, History, inspectedError, shortened } from './history.ts';

const run = (outcome, startedAt = 0) => ({ startedAt, durationMs: 1, reasons: [], outcome, writes: [] });

function churn(history, count, outcome = 'success', hasObject = true) {
  const keys = Array.from({ length: count }, (_, n) => `churn-${n}`);
  for (const key of keys) history.add(key, run(outcome), hasObject);
  return keys;
}

test('a key keeps its last five runs, newest first, from one generation to the next', () => {
  const history = new History();
  for (let n = 0; n < 8; n++) {
    history.add('k', run('success', n), true);
    churn(history, GENERATION_KEYS - 1);
    history.add(`extra-${n}`, run('success'), true);
  }
  expect(history.runsOf('k').map(({ startedAt }) => startedAt)).toEqual([7, 6, 5, 4, 3]);
});

test.each([
  ['success', true],
  ['terminal', false],
])('only the latest keys are kept, however many end in %s', (outcome, hasObject) => {
  const history = new History();
  const keys = churn(history, 10_250, outcome, hasObject);
  expect(keys.filter((key) => history.runsOf(key).length > 0)).toEqual(keys.slice(-750));
});

test.each(['error', 'terminal'])('a last run of %s is kept through churn and held runs, until a success', (outcome) => {
  const history = new History();
  const outcomes = () => history.runsOf('k').map((kept) => kept.outcome);
  history.add('k', run(outcome), true);
  expect(outcomes()).toEqual([outcome]);
  churn(history, 2000);
  history.add('k', run('held'), true);
  expect(outcomes()).toEqual(['held', outcome]);
  history.add('k', run('success'), true);
  expect([outcomes(), history.failing.size]).toEqual([['success', 'held'], 0]);
});

test('long messages and lists of writes are cut', () => {
  expect(inspectedError(new RangeError('x'.repeat(1e6)))).toEqual({ name: 'RangeError', message: 'x'.repeat(500) });
  const [skipped, done] = ['apply Pod a/b: skipped', 'apply Pod a/c: done'];
  expect(shortened([...Array(30).fill(skipped), done, skipped]).slice(-3)).toEqual([skipped, done, 'and more']);
  expect(shortened(Array(100).fill('w'))).toEqual([...Array(20).fill('w'), 'and more']);
});

test('a refusal is found among the causes, and an odd error does no harm', () => {
  const cause = apiError({ verb: 'get', resource: 'pods', name: 'a' }, { code: 403 });
  expect(inspectedError(new Error('no', { cause }))).toMatchObject({ request: 'get pods "a"', code: 403 });
  const odd = Object.assign(new Error(), { name: 1n, message: undefined });
  odd.cause = odd;
  expect(inspectedError(odd)).toEqual({ name: 'Error', message: '' });
});
