import { expect, test, vi } from 'vitest';
import { TimeoutError } from '../../core/errors.ts';
import { Monitor } from './monitor.ts';

function setUp(probe = async (_: AbortSignal) => false) {
  const connection = { probe: vi.fn(probe), bytesRead: vi.fn(() => 0), retire: vi.fn(), onTrouble: vi.fn() };
  const monitor = new Monitor(connection, 15_000);
  const watchEnded = vi.fn();
  const track = (signal = new AbortController().signal, watch = false) =>
    monitor.track({ method: 'GET', path: '/', headers: {}, signal, watch }, watch ? watchEnded : () => {});
  track(undefined, true).answered(200);
  const pass = async (ticks: number) => {
    for (let tick = 0; tick < ticks; tick++) await Promise.resolve(monitor.tick()).then();
  };
  const timeOut = async (ticks: number, together = 1) => {
    const requests = Array.from({ length: together }, () => track(AbortSignal.abort(new TimeoutError('late'))));
    await pass(ticks);
    for (const request of requests) request.ended();
  };
  return { connection, monitor, watchEnded, track, pass, timeOut };
}

test('three long timeouts in a row retire a connection, though its probes pass', async () => {
  const { connection, watchEnded, track, timeOut, pass } = setUp();
  await timeOut(10);
  await timeOut(10);
  track().answered(404);
  await timeOut(10, 5);
  for (const _ of [1, 2, 3]) await timeOut(4);
  await timeOut(10);
  expect([connection.retire.mock.calls, watchEnded.mock.calls]).toEqual([[], []]);
  const request = track();
  await pass(10);
  request.answered(504);
  expect(connection.retire).toHaveBeenCalledOnce();
  expect(watchEnded).toHaveBeenCalledOnce();
});

test('a quiet watch costs one probe for each health timeout', async () => {
  const { connection, pass } = setUp();
  await pass(95);
  expect(connection.probe).toHaveBeenCalledTimes(3);
});

test('a probe that gets no answer ends the watches, but not while it may be queued behind other data', async () => {
  const { connection, monitor, watchEnded, pass } = setUp(
    (signal) => new Promise((_, reject) => signal.addEventListener('abort', reject)),
  );
  let bytes = 0;
  connection.bytesRead.mockImplementation(() => (bytes += 100_000));
  await pass(100);
  expect(monitor.troubled).toBe(false);
  connection.bytesRead.mockImplementation(() => bytes);
  await pass(29);
  expect([monitor.troubled, watchEnded.mock.calls]).toEqual([true, []]);
  await pass(1);
  expect(watchEnded).toHaveBeenCalledOnce();
});
