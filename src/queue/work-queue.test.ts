import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { UsageError } from '../core/errors.ts';
import { FakeClock } from '../testing/fake-clock.ts';
import { WorkQueue } from './work-queue.ts';

function setUp(options = {}) {
  const clock = new FakeClock();
  return { clock, queue: new WorkQueue({ clock, ...options }) };
}

async function next(queue) {
  const key = await queue.take();
  queue.done(key);
  return key;
}

test('any history keeps the guarantees, with at most one timer', async () => {
  const key = fc.constantFrom('a', 'b', 'c', '__proto__', '');
  const priority = fc.constantFrom('high', 'normal', 'low');
  const step = fc.oneof(
    fc.record({ op: fc.constant('add'), key, priority, delayMs: fc.option(fc.nat(50), { nil: undefined }) }),
    fc.record({ op: fc.constantFrom('take', 'done', 'retry', 'forget'), key }),
    fc.record({ op: fc.constant('advance'), ms: fc.nat(30) }),
  );
  const property = fc.asyncProperty(fc.array(step, { maxLength: 80, size: 'max' }), async (steps) => {
    const { clock, queue } = setUp({ backoff: { baseMs: 4, maxMs: 40 }, rateLimit: { qps: Infinity, burst: 1 } });
    const due = new Map();
    const active = new Set();
    const failures = new Map();
    const want = (key, ms) => due.set(key, Math.min(due.get(key) ?? Infinity, clock.monotonic() + ms));
    const ready = () => [...due].filter(([key, at]) => at <= clock.monotonic() && !active.has(key)).map(([key]) => key);
    for (const { op, key, priority, delayMs, ms } of steps) {
      if (op === 'add') {
        queue.add(key, { priority, delayMs });
        want(key, delayMs ?? 0);
      } else if (op === 'retry') {
        const count = failures.get(key) ?? 0;
        queue.retry(key);
        want(key, Math.min(40, 4 * 2 ** count));
        failures.set(key, count + 1);
      } else if (op === 'forget') {
        queue.forget(key);
        failures.delete(key);
      } else if (op === 'take' && ready().length > 0) {
        const taken = await queue.take();
        expect(ready()).toContain(taken);
        due.delete(taken);
        active.add(taken);
      } else if (op === 'done' && active.delete(key)) queue.done(key);
      else if (op === 'advance') await clock.advance(ms);
      expect([queue.size, queue.ready, queue.active]).toEqual([due.size, ready().length, active.size]);
      expect(clock.pending).toBe([...due.values()].some((at) => at > clock.monotonic()) ? 1 : 0);
    }
    for (const key of active) queue.done(key);
    await clock.advance(50);
    const rest = [];
    while (queue.ready > 0) rest.push(await next(queue));
    expect(rest.sort()).toEqual([...due.keys()].sort());
  });
  await fc.assert(property, { seed: 3, numRuns: 150 });
});

test('urgent keys go first, and no priority starves', async () => {
  const { queue } = setUp();
  for (const priority of ['low', 'normal', 'high']) {
    for (let i = 0; i < 100; i++) queue.add(`${priority}-${i}`, { priority });
  }
  const order = [];
  for (let i = 0; i < 100; i++) order.push((await next(queue)).split('-')[0]);
  expect(order.slice(0, 4)).toEqual(['high', 'high', 'high', 'high']);
  for (let i = 0; i + 6 <= order.length; i++) expect(new Set(order.slice(i, i + 6)).size).toBe(3);
});

test('a second add raises the priority and never lowers it or loses the place', async () => {
  const { queue } = setUp();
  for (const key of ['a', 'b']) queue.add(key);
  queue.add('c', { priority: 'low' });
  queue.add('c', { priority: 'high' });
  queue.add('a', { priority: 'low' });
  expect([await next(queue), await next(queue), await next(queue), queue.size]).toEqual(['c', 'a', 'b', 0]);
});

test('a debounced key waits for quiet, but not for ever', async () => {
  const { clock, queue } = setUp({ debounceMs: 10, maxDebounceMs: 30 });
  queue.add('quiet');
  for (const ready of [0, 1, 1, 2]) {
    queue.add('busy');
    await clock.advance(8);
    expect(queue.ready).toBe(ready);
  }
});

test('retries share one rate limit', () => {
  const { queue } = setUp({ rateLimit: { qps: 10, burst: 2 } });
  expect(['a', 'b', 'c', 'd'].map((key) => queue.retry(key))).toEqual([5, 5, 100, 200]);
});

test('many delayed keys, each moved often, come out once and in order', async () => {
  const { clock, queue } = setUp();
  for (let round = 5; round > 0; round--)
    for (let i = 0; i < 20_000; i++) queue.add(i, { delayMs: round * 10 + (i % 4) });
  expect(clock.pending).toBe(1);
  await clock.advance(100);
  const order = [];
  while (queue.ready > 0) order.push((await next(queue)) % 4);
  expect(order).toHaveLength(20_000);
  expect(order).toEqual(order.toSorted());
});

test('process retries a throw, and shutdown waits for the work in progress', async () => {
  const { clock, queue } = setUp();
  const errors = [];
  let finish = () => {};
  const running = queue.process(
    (key) => {
      if (queue.failures(key) < 2) throw new Error('not yet');
      return new Promise((resolve) => (finish = resolve));
    },
    { concurrency: 2, onError: (error, key) => errors.push([key, error.message, clock.monotonic()]) },
  );
  queue.add('a');
  queue.add('later', { delayMs: 1000 });
  await clock.advance(15);
  expect(errors).toEqual([
    ['a', 'not yet', 0],
    ['a', 'not yet', 5],
  ]);
  queue.shutdown();
  queue.add('ignored');
  let drained = false;
  queue.drain().then(() => (drained = true));
  await clock.advance(1);
  expect([drained, queue.size, clock.pending]).toEqual([false, 0, 0]);
  finish();
  await running;
  expect(drained).toBe(true);
});

test('busy workers let the event loop turn after each key, in however many queues', async () => {
  let now = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now);
  onTestFinished(() => clock.mockRestore());
  const perTurn = [0];
  let immediate: NodeJS.Immediate;
  const countTurn = () => {
    perTurn.push(0);
    immediate = setImmediate(countTurn);
  };
  countTurn();
  const queues = [setUp().queue, setUp().queue];
  for (const queue of queues) {
    for (let key = 0; key < 50; key++) queue.add(key);
    const block = () => {
      now += 250;
      perTurn[perTurn.length - 1]++;
    };
    queue.process(block, { concurrency: 16 });
  }
  await Promise.all(queues.map((queue) => queue.drain()));
  clearImmediate(immediate);
  expect(perTurn.reduce((sum, count) => sum + count)).toBe(100);
  // The budget's turn and this test's begin at different points of the loop, so two keys can fall in one.
  expect(Math.max(...perTurn)).toBeLessThanOrEqual(2);
});

test('an aborted take loses no key', async () => {
  const { queue } = setUp();
  const controller = new AbortController();
  const taking = queue.take(controller);
  controller.abort();
  queue.add('a');
  expect([await taking, await queue.take()]).toEqual([undefined, 'a']);
});

test.each([
  () => new WorkQueue({ debounce: 5 }),
  () => new WorkQueue({ backoff: { baseMs: -1, maxMs: 5 } }),
  () => new WorkQueue().add('a', { delayMs: Number.NaN }),
  () => new WorkQueue().add('a', { priority: 1 }),
  () => new WorkQueue().add(undefined),
  () => new WorkQueue().done('a'),
])('bad input is refused: %s', (act) => expect(act).toThrow(UsageError));
