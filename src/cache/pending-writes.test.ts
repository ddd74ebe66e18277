import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Indexes } from './indexes.ts';
import { Store } from './store.ts';

const NAMES = ['a', 'b'];

/** A server with a history, a store whose watch is behind it, and answers that are still on their way. */
async function world() {
  const store = new Store();
  const indexes = new Indexes(
    () => store.list(),
    (error) => expect.unreachable(error.message),
  );
  indexes.add('all', () => 'all');
  const heard = new Map();
  const enqueue = (events, visible) => {
    indexes.enqueue(visible);
    for (const { type, object } of events) {
      expect(heard.has(object.metadata.name)).toBe(type !== 'ADDED');
      if (type === 'DELETED') heard.delete(object.metadata.name);
      else heard.set(object.metadata.name, object);
    }
  };
  store.observers = [{ enqueue, flush: () => indexes.flush() }];
  await store.stage().commit('1');
  const server = new Map();
  const history = [];
  const state = { version: 1, events: [], answers: [], floor: new Map() };
  const change = (name, deletes, ours) => {
    const old = server.get(name);
    if (deletes && !old) return;
    const known = [store.get({ name }), store.table.get({ name })].flatMap((object) => object?.metadata.uid ?? []);
    const version = ++state.version;
    const object = { metadata: { name, uid: old?.metadata.uid ?? `uid-${version}`, resourceVersion: `${version}` } };
    if (deletes) server.delete(name);
    else server.set(name, object);
    history.push({ name, version, object: server.get(name) });
    state.events.push({ type: deletes ? 'DELETED' : old ? 'MODIFIED' : 'ADDED', object });
    if (!ours) return;
    state.answers.push(() => {
      if (deletes) store.deleted({ name }, [...known, object.metadata.uid]);
      else store.written({ name }, `${version}`, structuredClone(object));
      state.floor.set(name, Math.max(version, state.floor.get(name) ?? 0));
    });
  };
  const relist = async () => {
    store.beginRead();
    const stage = store.stage();
    for (const object of server.values()) stage.apply({ type: 'ADDED', object });
    state.events = [];
    await stage.commit(`${state.version}`);
  };
  return { store, indexes, heard, server, history, state, change, relist };
}

const step = fc.oneof(
  { weight: 4, arbitrary: fc.record({ name: fc.constantFrom(...NAMES), deletes: fc.boolean() }) },
  { weight: 4, arbitrary: fc.record({ answer: fc.nat() }) },
  { weight: 3, arbitrary: fc.constant({ event: true }) },
  { weight: 1, arbitrary: fc.constant({ relist: true }) },
);

test('however answers and events interleave, reads and indexes show every answered write, and subscribers the watch', async () => {
  const property = fc.asyncProperty(fc.array(step, { maxLength: 40, size: 'max' }), async (steps) => {
    const { store, indexes, heard, server, history, state, change, relist } = await world();
    for (const { name, deletes, answer, event, relist: relists } of steps) {
      // A write that is answered late was made by another run, so this one has seen nothing of it.
      if (name) change(name, deletes, true);
      if (answer !== undefined) state.answers.splice(answer % state.answers.length, 1)[0]?.();
      if (event && state.events.length > 0) store.apply(state.events.shift());
      if (relists) await relist();
      const listed = new Set(store.list());
      expect([new Set(indexes.get('all', 'all')), store.size]).toEqual([listed, listed.size]);
      expect(new Set(heard.values())).toEqual(new Set(store.table.list()));
      // While answers are outstanding, the order of a deletion and an older object of its name cannot be known.
      if (state.answers.length > 0) continue;
      for (const [name, floor] of state.floor) {
        const allowed = history.filter((entry) => entry.name === name && entry.version >= floor);
        expect(allowed.map(({ object }) => object)).toContainEqual(store.get({ name }));
      }
    }
    for (const answer of state.answers) answer();
    for (const event of state.events) store.apply(event);
    store.expire(store.pending.sequence);
    expect([new Set(store.list()), store.pending.isEmpty]).toEqual([new Set(server.values()), true]);
  });
  await fc.assert(property, { seed: 1, numRuns: 1000 });
});

const version = (resourceVersion) => ({ metadata: { name: 'a', uid: 'u', resourceVersion } });

test('an older answer that comes late does not replace a newer one', async () => {
  const { store } = await world();
  for (const at of ['3', '2']) store.written({ name: 'a' }, at, version(at));
  expect(store.get({ name: 'a' })).toEqual(version('3'));
});

test('a full read replaces the writes before it, as after an etcd restore, and not those during it', async () => {
  const { store } = await world();
  store.written({ name: 'a' }, '900', version('900'));
  store.beginRead();
  store.written({ name: 'b' }, '6', { metadata: { name: 'b', uid: 'v', resourceVersion: '6' } });
  await store.stage().commit('5');
  expect(store.list().map(({ metadata }) => metadata.name)).toEqual(['b']);
});

test('subscribers hear that a written object has gone, though the watch never brought it', async () => {
  const { store, relist } = await world();
  const events = [];
  store.observers = [...store.observers, { enqueue: (batch) => events.push(...batch), flush() {} }];
  store.written({ name: 'a' }, '2', version('2'));
  await relist();
  expect(events.map(({ type }) => type)).toEqual(['ADDED', 'DELETED']);
});

test('a deleted object stays hidden while the watch shows it leave the selector and come back', async () => {
  const { store } = await world();
  store.apply({ type: 'ADDED', object: version('2') });
  store.written({ name: 'a' }, '3', undefined);
  store.written({ name: 'a' }, '4', version('4'));
  store.deleted({ name: 'a' }, ['u']);
  for (const [type, at] of [
    ['DELETED', '3'],
    ['ADDED', '4'],
    ['DELETED', '5'],
  ]) {
    store.apply({ type, object: version(at) });
    expect(store.list()).toEqual([]);
  }
  expect(store.pending.isEmpty).toBe(true);
});

test('a full read that lacks an object ends the wait for a deletion made during it', async () => {
  const { store } = await world();
  store.apply({ type: 'ADDED', object: version('2') });
  store.beginRead();
  store.deleted({ name: 'a' }, ['u']);
  await store.stage().commit('3');
  expect(store.pending.isEmpty).toBe(true);
});
