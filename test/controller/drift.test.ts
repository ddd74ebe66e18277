// One child is kept by a controller, which skips applies, and its twin by a client that sends every one.
import fc from 'fast-check';
import { Deployment } from 'kinform';
import { expect, test } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { admin, customKind, plane, setUp, workload } from './harness.ts';

const [Widget, Gadget] = await Promise.all([customKind(), customKind()]);
const KINDS = [Deployment, Gadget];
const direct = await plane.connect({ rateLimit: { qps: Infinity, burst: 1 } });

const some = (record) => fc.record(record, { requiredKeys: [] });
const map = fc.dictionary(fc.constantFrom('a', 'b'), fc.constantFrom('', '1'), { noNullPrototype: true });
const keyed = (key, keys, rest) =>
  fc
    .uniqueArray(fc.tuple(fc.constantFrom(...keys), some(rest)), { selector: ([id]) => id, maxLength: 3 })
    .map((items) => items.map(([id, item]) => ({ [key]: id, ...item })));
const FIELDS = {
  labels: map,
  finalizers: fc.shuffledSubarray(['example.com/a', 'example.com/b']),
  env: keyed('name', ['A', 'B', 'C'], { value: fc.constantFrom('', '1') }),
  ports: keyed('containerPort', [80, 81], { protocol: fc.constantFrom('TCP', 'UDP') }),
  args: fc.array(fc.constantFrom('x', 'y'), { maxLength: 2 }),
  stdin: fc.boolean(),
  resources: some({ limits: some({ cpu: fc.constantFrom('2', '2000m', '2e0', '1') }) }),
  nodeSelector: map,
  automountServiceAccountToken: fc.constantFrom(true, false, null),
  strategy: fc.constantFrom({}, { type: 'RollingUpdate' }),
};
const oneField = fc.oneof(
  ...Object.entries(FIELDS).map(([name, value]) => fc.record({ [name]: fc.option(value, { nil: undefined }) })),
);
const action = fc.oneof(
  { weight: 5, arbitrary: fc.record({ want: oneField }) },
  { weight: 4, arbitrary: fc.record({ edit: oneField, how: fc.constantFrom('apply', 'strategic') }) },
  { weight: 1, arbitrary: fc.record({ restart: fc.constant(true), want: oneField }) },
  { weight: 1, arbitrary: fc.record({ restart: fc.constant(true), edit: oneField, how: fc.constant('apply') }) },
);

/** The same fields in a built-in kind and in a custom one. */
function objectsOf({ labels: own, finalizers, nodeSelector, automountServiceAccountToken, strategy, ...container }) {
  const { template, ...rest } = workload(container, { paused: true, strategy });
  const spec = {
    ...rest,
    template: { ...template, spec: { ...template.spec, nodeSelector, automountServiceAccountToken } },
  };
  const metadata = { labels: own, finalizers };
  return JSON.parse(
    JSON.stringify([
      { metadata, spec },
      { metadata, spec: { ...container, nodeSelector } },
    ]),
  );
}

/** Calls `write` with each kind and its object. */
function inBothKinds(fields, name, write) {
  const bodies = objectsOf(fields).map((body) => ({ ...body, metadata: { ...body.metadata, ...name } }));
  return Promise.all(KINDS.map((kind, at) => write(kind, bodies[at])));
}

function editByAnother(fields, name, how) {
  return inBothKinds(fields, name, (kind, body) =>
    how === 'apply'
      ? direct.apply(kind, body, { fieldManager: 'applier', force: true })
      : direct.patch(kind, name, body, { fieldManager: 'editor', type: kind === Gadget ? 'merge' : how }),
  );
}

function stateOf(name) {
  return inBothKinds({}, name, async (kind) => {
    const { metadata, spec } = await direct.get(kind, name);
    return { labels: metadata.labels, finalizers: metadata.finalizers, spec };
  });
}

async function startOperator(namespace, wanted, tally) {
  const { manager, proxy, start } = await setUp({ namespace });
  proxy.inject({ match: ({ watch }) => watch, lagMs: 15 });
  proxy.inject({ match: ({ method }) => void (method === 'PATCH' && tally.sent++) });
  let applied = null;
  const controller = manager.controller(Widget).owns(Deployment).owns(Gadget);
  controller.reconcile(async (_, ctx) => {
    const fields = wanted();
    tally.applies += KINDS.length;
    await inBothKinds(fields, { name: 'skipping' }, ctx.apply);
    applied = fields;
  });
  const reconcile = async () => {
    applied = null;
    controller.trigger(`${namespace}/w`);
    await expect.poll(() => applied).toBe(wanted());
  };
  return { stop: await start(), reconcile };
}

test('under edits by others, dropped fields, lists and restarts, skipping ends as always sending does', async () => {
  const tally = { applies: 0, sent: 0 };
  const history = fc.array(action, { minLength: 15, maxLength: 15 });
  const property = fc.asyncProperty(some(FIELDS), history, async (first, actions) => {
    const namespace = await freshNamespace(admin);
    const [skipping, sending] = ['skipping', 'sending'].map((name) => ({ namespace, name }));
    await admin.create(Widget, { metadata: { namespace, name: 'w' } });
    let wanted = first;
    let operator = await startOperator(namespace, () => wanted, tally);
    for (const { want, edit, how, restart } of [{}, ...actions]) {
      if (restart) await operator.stop();
      wanted = { ...wanted, ...want };
      for (const name of edit ? [skipping, sending] : []) await editByAnother(edit, name, how);
      if (restart) operator = await startOperator(namespace, () => wanted, tally);
      // A controller that always sends does so again on the event of its own write.
      for (const _ of [1, 2])
        await inBothKinds(wanted, sending, (kind, body) => direct.apply(kind, body, { force: true }));
      await operator.reconcile();
      await expect.poll(() => stateOf(skipping)).toEqual(await stateOf(sending));
    }
    await operator.stop();
  });
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 1),
    numRuns: Number(process.env.RUNS ?? 8),
    endOnFailure: true,
  });
  expect(tally.sent).toBeLessThan(tally.applies / 2);
});
