import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { toError } from './errors.ts';

test('an error from another realm, as under Jest, is kept with its code', () => {
  const foreign = runInNewContext("Object.assign(new Error('refused'), { code: 'ECONNREFUSED' })");
  expect(toError(foreign)).toBe(foreign);
});
