import { expect, test } from 'vitest';
import { currentReadCheck, withReadCheck } from './read-check.ts';

test('what a piece of work leaves behind no longer holds its check', async () => {
  const check = () => {};
  let goOn = () => {};
  const wait = new Promise((resolve) => (goOn = resolve));
  let leftBehind = Promise.resolve();
  await withReadCheck(
    () => {},
    async () => {
      await withReadCheck(check, async () => {
        expect(currentReadCheck()).toBe(check);
        leftBehind = wait.then(currentReadCheck);
      });
      goOn();
      expect(await leftBehind).toBeUndefined();
    },
  );
});
