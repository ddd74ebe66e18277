import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { KubeObject } from '../api/object.ts';
import { Backlog } from './backlog.ts';

const step = fc.record({ name: fc.constantFrom('a', 'b', 'c'), act: fc.constantFrom('write', 'delete', 'take') });

test('however a subscriber lags, its events are coherent, bounded by the keys, and lead to the final state', () => {
  fc.assert(
    fc.property(fc.array(step, { maxLength: 80, size: 'max' }), (steps) => {
      const backlog = new Backlog<KubeObject>();
      const store = new Map<string, KubeObject>();
      const seen = new Map<string, KubeObject>();
      const take = () => {
        const event = backlog.take();
        if (!event) return false;
        const { name, uid } = event.object.metadata;
        if (event.type === 'ADDED') expect(seen.has(name)).toBe(false);
        else expect(seen.get(name)?.metadata.uid).toBe(uid);
        if (event.type === 'MODIFIED') expect(event.before).toBe(seen.get(name));
        if (event.type === 'DELETED') seen.delete(name);
        else seen.set(name, event.object);
        return true;
      };
      for (const [at, { name, act }] of steps.entries()) {
        const before = store.get(name);
        if (act === 'take') take();
        if (act === 'delete' && before) {
          store.delete(name);
          backlog.add({ type: 'DELETED', object: before });
        }
        if (act === 'write') {
          const object = { metadata: { name, uid: before?.metadata.uid ?? `u${at}`, resourceVersion: `${at}` } };
          store.set(name, object);
          backlog.add(
            before ? { type: 'MODIFIED', object, before, resync: false } : { type: 'ADDED', object, initial: false },
          );
        }
        expect(backlog.size).toBeLessThanOrEqual(3);
      }
      while (take());
      expect(seen).toEqual(store);
    }),
    { seed: 1, numRuns: 300 },
  );
});
