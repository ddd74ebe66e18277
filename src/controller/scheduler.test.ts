import { expect, test } from 'vitest';
import { WorkQueue } from '../queue/work-queue.ts';
import { FakeClock } from '../testing/fake-clock.ts';
import { Scheduler } from './scheduler.ts';
import { HOT_STREAK } from './transition.ts';

const SUCCESS = { type: 'success' };

function setUp() {
  const clock = new FakeClock();
  const queue = new WorkQueue({ clock });
  const hot = [];
  const scheduler = new Scheduler(queue, (key) => hot.push(key));
  const event = (version, specChanged = false) =>
    scheduler.note(
      'k',
      { reason: { type: 'updated' }, uid: 'u', specChanged, isPrimary: true },
      { metadata: { uid: 'u', resourceVersion: String(version) } },
    );
  /** Starts a write. Its `answer` returns the function by which the cache shows it. */
  const write = (version, statusOnly = true) => {
    const author = scheduler.authorOf('k');
    author.sending();
    return () => {
      let show = () => {};
      const shown = new Promise((resolve) => (show = resolve));
      author.answered({ uid: 'u', resourceVersion: String(version), statusOnly }, shown);
      return () => show() ?? clock.advance(0);
    };
  };
  const begin = async () => scheduler.begin(await queue.take());
  event(0);
  return { clock, queue, hot, scheduler, event, write, begin };
}

test.each([
  ['answer', 'end', 'echo'],
  ['answer', 'echo', 'end'],
  ['echo', 'answer', 'end'],
])('an echo leaves a backoff alone in the order %s, %s, %s', async (...order) => {
  const { clock, queue, scheduler, event, write, begin } = setUp();
  await begin();
  const steps = { answer: write(1), echo: () => event(1), end: () => scheduler.end('k', { type: 'error' }) };
  const results = order.map((step) => steps[step]());
  await results[order.indexOf('answer')]();
  expect([queue.ready, scheduler.size]).toEqual([0, 0]);
  await clock.advance(5);
  expect(await begin()).toEqual([{ type: 'retry' }]);
});

test.each([
  ['another version', 2, false],
  ['a new spec under the version that a no-op status write returned', 1, true],
])('%s cuts a backoff short', async (_, version, specChanged) => {
  const { queue, scheduler, event, write, begin } = setUp();
  await begin();
  write(1)();
  scheduler.end('k', { type: 'error' });
  event(version, specChanged);
  expect(queue.ready).toBe(1);
});

test('an echo does not wake a key after a terminal error', async () => {
  const { queue, scheduler, event, write, begin } = setUp();
  await begin();
  write(1)();
  scheduler.end('k', { type: 'terminal' });
  event(1);
  expect(queue.size).toBe(0);
});

test.each([
  ['end', 'echo'],
  ['echo', 'end'],
])(
  "another's new spec, answered to a write that changed nothing, outlives a terminal error: %s, %s",
  async (...order) => {
    const { queue, scheduler, event, write, begin } = setUp();
    await begin();
    write(1, false)();
    const steps = { echo: () => event(1, true), end: () => scheduler.end('k', { type: 'terminal' }) };
    for (const step of order) steps[step]();
    expect(queue.ready).toBe(1);
  },
);

/** Runs a key that writes every time, until it has to wait. Returns how often it ran. */
async function spin({ queue, scheduler, event, write, begin }, { changesSpec, answered }) {
  let runs = 0;
  for (; queue.ready > 0 && runs < 3 * HOT_STREAK; runs++) {
    await begin();
    const show = write(`own-${runs}`, !changesSpec)();
    scheduler.end('k', SUCCESS);
    event(`own-${runs}`, changesSpec);
    await show();
    if (answered) event(`other-${runs}`);
  }
  return runs;
}

test("a loop through a child is slowed, though the child's controller answers each write", async () => {
  const setup = setUp();
  expect([await spin(setup, { changesSpec: true, answered: true }), setup.hot]).toEqual([HOT_STREAK + 1, ['k']]);
});

test('a key that others keep changing is not a hot loop', async () => {
  const setup = setUp();
  expect([await spin(setup, { changesSpec: false, answered: true }), setup.hot]).toEqual([3 * HOT_STREAK, []]);
});

test('a hot key that stops writing is forgotten', async () => {
  const setup = setUp();
  await spin(setup, { changesSpec: false, answered: false });
  await setup.clock.advance(100);
  await setup.begin();
  setup.scheduler.end('k', SUCCESS);
  expect([setup.hot, setup.scheduler.size, setup.queue.size]).toEqual([['k'], 0, 0]);
});

test('the reasons of a run are distinct and bounded', async () => {
  const { scheduler, begin } = setUp();
  for (let index = 0; index < 1000; index++) scheduler.note('k', { reason: { type: 'created', key: `${index >> 1}` } });
  expect(new Set((await begin()).map(({ key }) => key)).size).toBe(16);
});

test('an echo that comes and is shown while another write is under way is still an echo', async () => {
  const { clock, queue, scheduler, event, write, begin } = setUp();
  await begin();
  const [first, second] = [write(1), write(2)];
  const show = first();
  event(1);
  await show();
  second();
  scheduler.end('k', { type: 'error' });
  await clock.advance(0);
  expect(queue.ready).toBe(0);
});

test('the echo of a first sync waits behind fresh changes, and that of a fresh change does not', async () => {
  const { queue, scheduler, event, write, begin } = setUp();
  for (const [version, priority] of [
    [1, 'normal'],
    [2, 'low'],
  ]) {
    if (priority === 'low') scheduler.note('k', { reason: { type: 'resync' }, priority });
    await begin();
    write(version)();
    scheduler.end('k', SUCCESS);
    event(version);
    expect(queue.readyAt(priority)).toBe(1);
    await begin();
    scheduler.end('k', SUCCESS);
  }
});

test('a change that comes between the take and the start of a run causes no second run', async () => {
  const { queue, scheduler, event } = setUp();
  const key = await queue.take();
  event(1);
  scheduler.begin(key);
  scheduler.end(key, SUCCESS);
  expect(queue.size).toBe(0);
});
