import { expect, onTestFinished, test, vi } from 'vitest';
import { sleep } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import { Failover } from './failover.ts';

test('200 slow handshakes get few spare ones, and a later one gets its spares again', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const failover = new Failover(15_000);
  failover.distrust();
  const opened = async (count: number) => {
    const open = vi.fn((signal) => sleep(systemClock, 5000, signal).then(() => ({ destroy() {} })));
    const connect = () => failover.connect({ open, probe: async () => false }, new AbortController().signal);
    await Promise.all([...Array.from({ length: count }, connect), vi.advanceTimersByTimeAsync(5000)]);
    return open.mock.calls.length;
  };
  expect(await opened(200)).toBeLessThan(450);
  expect(await opened(1)).toBe(8);
});
