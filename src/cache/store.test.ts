import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Store } from './store.ts';

function commit(store, version, names) {
  const stage = store.stage();
  for (const name of names) {
    stage.apply({ type: 'ADDED', object: { metadata: { name: `${name}`, uid: `${name}`, resourceVersion: '1' } } });
  }
  return stage.commit(version);
}

test('a long comparison of two views lets the event loop turn, and shows the old view until it ends', async () => {
  const store = new Store();
  const names = Array.from({ length: 200 }, (_, at) => at);
  await commit(store, '1', names);
  const events = [];
  store.observers = [{ enqueue: (batch) => events.push(...batch), flush() {} }];
  let now = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => (now += 15));
  onTestFinished(() => clock.mockRestore());

  const committed = commit(store, '2', [...names.slice(2), 'new']);
  await setImmediate();
  expect([store.resourceVersion, store.table.size, events]).toEqual(['1', 200, []]);
  await committed;
  expect([store.resourceVersion, store.table.size]).toEqual(['2', 199]);
  expect(events.map(({ type, object }) => `${type} ${object.metadata.name}`)).toEqual([
    'DELETED 0',
    'DELETED 1',
    'ADDED new',
  ]);
});
