import fc from 'fast-check';
import { ConfigMap, NotFoundError } from 'kinform';
import { test } from 'vitest';
import { isList, isStream, isWatch, record, scene, versions } from './scene.ts';

const COLOURS = ['red', 'green', 'blue'];
const name = fc.constantFrom('a', 'b', 'c', 'd', 'e');
const FAULTS = ['reset', 'expire', 'cut watch', 'cut list', 'refuse', 'drop', 'relist'] as const;
const step = fc.oneof(
  {
    weight: 5,
    arbitrary: fc.record({ put: name, colours: fc.subarray(COLOURS), shown: fc.constantFrom(true, true, false) }),
  },
  { weight: 2, arbitrary: fc.record({ remove: name }) },
  { weight: 2, arbitrary: fc.record({ fault: fc.constantFrom(...FAULTS), bytes: fc.integer({ min: 1, max: 600 }) }) },
  { weight: 1, arbitrary: fc.constant({ settle: true }) },
);
const runs = fc.sample(fc.array(step, { minLength: 50, maxLength: 60 }), { seed: 20_260_101, numRuns: 6 });

test.concurrent.for(runs.map((steps, at) => ({ steps, run: at + 1 })))(
  'run $run: the cache, its indexes and the events all end equal to the server',
  async ({ steps, run }, t) => {
    const options = { labelSelector: 'shown', encoding: run % 2 ? 'json' : 'protobuf' } as const;
    const { factory, proxy, admin, namespace, put, remove, errors } = await scene(t, {
      http2: run % 3 > 0,
      factory: options,
    });
    const maps = factory.informer(ConfigMap, { indexes: { colour: ({ data }) => data?.value?.split(',') } });
    const { rebuilt, misfits } = record(maps);
    const slow = new Map<string, ConfigMap>();
    const lag = () => new Promise((resolve) => setTimeout(resolve, 20));
    maps.subscribe({
      onAdd: (map) => lag().then(() => slow.set(map.metadata.name, map)),
      onUpdate: (_, map) => lag().then(() => slow.set(map.metadata.name, map)),
      onDelete: (map) => lag().then(() => slow.delete(map.metadata.name)),
    });
    await factory.start();
    maps.list({ selector: 'red' });

    const settle = async () => {
      const { items } = await admin.list(ConfigMap, { namespace, labelSelector: 'shown' });
      const held = () => [maps.freshness.state, ...[maps.list(), rebuilt.values(), slow.values()].map(versions)];
      await t.expect.poll(held).toEqual(['synced', versions(items), versions(items), versions(items)]);
      for (const colour of COLOURS) {
        const expected = versions(items.filter(({ data }) => data?.value?.includes(colour)));
        t.expect([versions(maps.byIndex('colour', colour)), versions(maps.list({ selector: colour }))]).toEqual([
          expected,
          expected,
        ]);
      }
    };
    let faults = 0;
    for (const next of steps) {
      if ('put' in next) {
        const labels = Object.fromEntries([...next.colours, ...(next.shown ? ['shown'] : [])].map((key) => [key, '']));
        await put(next.put, next.colours.join(), labels);
      } else if ('remove' in next) {
        await remove(next.remove).catch((error) => t.expect(error).toBeInstanceOf(NotFoundError));
      } else if ('fault' in next && ++faults < 4) {
        const injected = {
          expire: { match: isWatch, respond: { status: 410 } },
          'cut watch': { match: isWatch, cutAfterBytes: next.bytes },
          'cut list': { match: (request: never) => isList(request) || isStream(request), cutAfterBytes: next.bytes },
          refuse: { respond: { status: 503 } },
          drop: { dropResponse: true },
        }[next.fault as string];
        if (injected) proxy.inject({ ...injected, times: 1 });
        if (next.fault === 'relist') maps.relist().catch(() => {});
        else proxy.reset();
      } else {
        // Also after three faults in a row, which keeps the backoff, and so the test, short.
        await settle();
        faults = 0;
      }
    }
    await settle();
    t.expect([misfits, errors]).toEqual([[], []]);
    t.expect(maps.freshness.reconnects + maps.freshness.relists).toBeGreaterThan(0);
  },
);
