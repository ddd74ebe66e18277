import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { silenceDeadline } from './deadline.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test('time that the reader holds a piece is not silence, and the wait for the next one is', async () => {
  const expire = vi.fn();
  const deadline = silenceDeadline(1000, expire);
  async function* body() {
    yield Buffer.from('a');
    await new Promise(() => {});
  }
  const pieces = deadline.follow({ status: 200, headers: {}, body: body() }).body[Symbol.asyncIterator]();
  await pieces.next();
  await vi.advanceTimersByTimeAsync(5050);
  void pieces.next();
  await vi.advanceTimersByTimeAsync(999);
  expect(expire).not.toHaveBeenCalled();
  expect([deadline.allows(50), deadline.allows(500)]).toEqual([true, false]);
  await vi.advanceTimersByTimeAsync(101);
  expect(expire).toHaveBeenCalledOnce();
  deadline.lift();
});
