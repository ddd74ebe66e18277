// After random changes under watch faults, each key's last run must equal a run on the server's final state.
import fc from 'fast-check';
import { ConfigMap, keyOf, matchesSelector, TerminalError } from 'kinform';
import { expect, test } from 'vitest';
import { undefinedIfMissing } from '../../src/client/errors.ts';
import { freshNamespace } from '../support/plane.ts';
import { admin, customKind, setUp } from './harness.ts';

const Widget = await customKind();
const COLOURS = ['red', 'green', 'blue'];
const SELECTORS = [
  '',
  'colour=red',
  'colour=red,big',
  'colour in (red,blue)',
  'colour!=red',
  '!big',
  'colour=green,!big',
];
const place = fc.constantFrom(0, 1);
const name = fc.constantFrom('a', 'b', 'c', 'd');
const colour = fc.constantFrom(...COLOURS);
const question = fc.oneof(
  fc.record({ follow: name, place }),
  fc.record({ selector: fc.constantFrom(...SELECTORS), place: fc.option(place, { nil: undefined }) }),
  fc.record({ index: colour }),
);
const spec = fc.record({
  questions: fc.array(question, { minLength: 1, maxLength: 3 }),
  pauseMs: fc.constantFrom(0, 0, 15),
});
const widget = fc.constantFrom('u', 'v', 'w', 'x', 'y', 'z');
const content = { place, colour, big: fc.boolean(), next: name, poisoned: fc.constantFrom(false, false, false, true) };
const FAULTS = {
  reset: undefined,
  expire: { match: ({ watch }) => watch, respond: { status: 410 }, times: 2 },
  cut: { match: ({ watch }) => watch, cutAfterBytes: 400, times: 2 },
  lag: { match: ({ watch }) => watch, lagMs: 40, times: 2 },
  refuse: { match: ({ method }) => method === 'GET', respond: { status: 503 }, times: 1 },
  'lost answer': { match: ({ method }) => method === 'PATCH', dropResponse: true, times: 1 },
};
const step = fc.oneof(
  { weight: 7, arbitrary: fc.record({ put: name, ...content, byRun: fc.constantFrom(false, false, true) }) },
  { weight: 3, arbitrary: fc.record({ remove: name, place }) },
  { weight: 2, arbitrary: fc.record({ ask: widget, place, spec }) },
  { weight: 1, arbitrary: fc.record({ leave: widget, place }) },
  { weight: 2, arbitrary: fc.record({ fault: fc.constantFrom(...Object.keys(FAULTS)) }) },
  { weight: 3, arbitrary: fc.constant({ settle: true }) },
);
const history = fc.record({
  first: fc.array(fc.record({ ask: widget, place, spec }), { minLength: 8, maxLength: 8 }),
  rest: fc.array(step, { minLength: 60, maxLength: 60 }),
});
const histories = fc.sample(history, { seed: 20_261_229, numRuns: Number(process.env.KINFORM_PROPERTY_RUNS ?? 4) });

/** The reconciler's logic, on a cache or on the server's state. What it reads next depends on what it has read. */
async function evaluate({ questions, pauseMs }, namespaces, view) {
  const answers = [];
  for (const { follow, selector, index, place } of questions) {
    const namespace = namespaces[place];
    const first = follow && view.get({ namespace, name: follow });
    if (first?.data.poisoned === 'true') return { answers, poisonedBy: first.metadata.resourceVersion };
    await view.pause(pauseMs);
    const found = follow
      ? [first, first && view.get({ namespace, name: first.data.next })]
      : index
        ? view.byIndex(index)
        : view.list({ namespace, selector });
    answers.push(found.map((map) => (map ? `${keyOf(map)}@${map.metadata.resourceVersion}` : 'absent')).sort());
  }
  return { answers };
}

function viewOf(maps) {
  return {
    pause: () => {},
    get: (ref) => maps.find((map) => keyOf(map) === keyOf(ref)),
    byIndex: (colour) => maps.filter(({ data }) => data.colour === colour),
    list: ({ namespace, selector }) =>
      maps.filter(
        ({ metadata }) =>
          (namespace ?? metadata.namespace) === metadata.namespace && matchesSelector(selector, metadata.labels),
      ),
  };
}

test.each(histories.map(({ first, rest }, at) => ({ steps: [...first, ...rest], at: at + 1 })))(
  'history $at',
  async ({ steps, at }) => {
    const namespaces = [await freshNamespace(admin), await freshNamespace(admin)];
    const { manager, proxy, start, errors } = await setUp({ namespace: namespaces[0], namespaces });
    const maps = manager.cache.informer(ConfigMap, {
      labelSelector: 'colour',
      indexes: { colour: ({ data }) => data.colour },
    });
    const last = new Map();
    // A write of a run is seen by reads before the watch brings it.
    const toWrite = [];
    const controller = manager
      .controller(Widget, { concurrency: 1 + (at % 3) })
      .tracks(maps)
      .onGone((gone) => void last.delete(keyOf(gone)))
      .reconcile(async ({ metadata, spec }, ctx) => {
        if (metadata.name === 'writer') {
          for (; toWrite[0]; toWrite.shift()) await ctx.apply(ConfigMap, toWrite[0], { owner: false });
          return;
        }
        const result = await evaluate(spec, namespaces, {
          pause: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
          get: (ref) => (at % 2 ? ctx.get(maps, ref) : maps.get(ref)),
          list: (filter) => (at % 2 ? ctx.list(maps, filter) : maps.list(filter)),
          byIndex: (colour) => maps.byIndex('colour', colour),
        });
        last.set(ctx.key, result);
        // Nothing retries it, so only its triggers can bring this key up to date.
        if (result.poisonedBy) throw new TerminalError('poisoned');
      });
    const writer = await admin.create(Widget, { metadata: { namespace: namespaces[0], name: 'writer' } });
    await start();

    const all = async (kind, labelSelector) =>
      (await Promise.all(namespaces.map((namespace) => admin.list(kind, { namespace, labelSelector })))).flatMap(
        ({ items }) => items,
      );
    let compared = 0;
    const settle = async () => {
      await expect.poll(() => toWrite).toEqual([]);
      const view = viewOf(await all(ConfigMap, 'colour'));
      const expected = new Map();
      for (const widget of await all(Widget))
        if (widget.spec) expected.set(keyOf(widget), await evaluate(widget.spec, namespaces, view));
      await expect.poll(() => last).toEqual(expected);
      compared += expected.size;
    };
    let faults = 0;
    for (const next of steps) {
      const namespace = namespaces[next.place];
      if (next.put) {
        const metadata = { namespace, name: next.put, labels: { colour: next.colour, ...(next.big && { big: '' }) } };
        const map = { metadata, data: { colour: next.colour, next: next.next, poisoned: `${next.poisoned}` } };
        if (next.byRun && toWrite.push(map)) controller.trigger(writer);
        else await admin.apply(ConfigMap, map, { force: true });
      } else if (next.ask) {
        await admin.apply(Widget, { metadata: { namespace, name: next.ask }, spec: next.spec });
      } else if (next.remove || next.leave) {
        await admin
          .delete(next.remove ? ConfigMap : Widget, { namespace, name: next.remove ?? next.leave })
          .catch(undefinedIfMissing);
      } else if (next.fault && ++faults < 3) {
        if (FAULTS[next.fault]) proxy.inject(FAULTS[next.fault]);
        proxy.reset();
      } else {
        // Also after two faults in a row, which keeps the backoff, and so the test, short.
        await settle();
        faults = 0;
      }
    }
    await settle();
    expect(compared).toBeGreaterThan(30);
    expect(maps.freshness.reconnects + maps.freshness.relists).toBeGreaterThan(0);
    expect(errors.filter(({ name }) => !['TerminalError', 'ConnectionError'].includes(name))).toEqual([]);
  },
);
