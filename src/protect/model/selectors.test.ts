import { expect, it } from 'vitest';
import { selectorError } from './selectors.ts';

const VALID = { matchLabels: { app: 'web' } };
const INVALID = { matchExpressions: [{ key: 'app', operator: 'in', values: ['web'] }] };

it.for([
  [{ selector: VALID }, undefined],
  [{ selector: {}, aggregationSelector: VALID }, undefined],
  [{ selector: INVALID, aggregationSelector: VALID }, 'spec.selector is invalid, so no pod is guarded'],
  [
    { selector: VALID, aggregationSelector: INVALID },
    'spec.aggregationSelector is invalid, so no pod is counted, and every deletion is denied',
  ],
] as const)('says what is wrong with the selectors %j', ([selectors, message]) => {
  expect(selectorError({ minAvailable: 1, minReadySeconds: 0, ...selectors })?.message.split(':')[0]).toBe(message);
});
