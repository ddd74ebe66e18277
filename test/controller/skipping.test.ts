// An apply that would change nothing is not sent, and that never leaves drift.
import fc from 'fast-check';
import { ConfigMap, Deployment, NetworkPolicy, Role, Secret, Service, StatefulSet } from 'kinform';
import { expect, test } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { admin, customKind, isWatchOf, onDemand, plane, setUp } from './harness.ts';

const [Widget, Gadget] = await Promise.all([customKind(), customKind()]);
const labels = { app: 'x' };
const workload = (container, more) => ({
  replicas: 0,
  selector: { matchLabels: labels },
  template: { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'a', ...container }] } },
  ...more,
});

const CHILDREN = [
  [ConfigMap, { metadata: { labels: {}, finalizers: [] }, data: { a: '', constructor: '<&>' } }],
  [Secret, { stringData: { a: 'é' }, data: { b: btoa('b') } }],
  [
    Service,
    {
      spec: {
        selector: labels,
        ports: [
          { name: 'a', port: 80 },
          { name: 'b', port: 80, protocol: 'UDP' },
        ],
      },
    },
  ],
  [Role, { rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }] }],
  [NetworkPolicy, { spec: { podSelector: {}, ingress: [{ ports: [{ port: 80 }] }] } }],
  [Gadget, { spec: { list: [{ a: 1 }], map: { a: { b: [] }, empty: {} }, at: new Date(0), none: undefined } }],
  [
    Deployment,
    {
      spec: workload({
        args: [],
        envFrom: [],
        stdin: false,
        ports: [{ containerPort: 80 }],
        env: [
          { name: 'A<B', value: '' },
          { name: 'POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
        ],
        volumeMounts: [],
        resources: { limits: { cpu: '2000m', memory: '1024Mi' }, requests: { cpu: 0.5, memory: '0.5Gi' } },
      }),
    },
  ],
  [
    StatefulSet,
    {
      spec: workload(
        {},
        {
          volumeClaimTemplates: [
            {
              metadata: { name: 'd' },
              spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
            },
          ],
        },
      ),
    },
  ],
];

/** A process of the operator, which applies `children` when asked. */
async function operator(namespace, kinds, declare = (controller, kind) => controller.owns(kind)) {
  const setup = await setUp({ namespace });
  const controller = setup.manager.controller(Widget);
  for (const kind of kinds) declare(controller, kind, setup.manager);
  const run = onDemand(controller);
  const apply = (children, options) =>
    run(`${namespace}/w`, (ctx) =>
      Promise.all(
        children.map(([kind, body]) =>
          ctx.apply(kind, { ...body, metadata: { name: 'c', ...body.metadata } }, options),
        ),
      ),
    );
  return { ...setup, apply };
}

async function withWidget() {
  const namespace = await freshNamespace(admin);
  await admin.create(Widget, { metadata: { namespace, name: 'w' } });
  return namespace;
}

test.each([
  ['owned', undefined, {}],
  ['owned, in JSON', (c, kind, m) => c.owns(m.cache.informer(kind, { encoding: 'json' })), {}],
  ['owned with a predicate', (c, kind) => c.owns(kind, { when: () => false }), {}],
  ['cut down', (c, kind, m) => c.owns(m.cache.informer(kind, { metadataOnly: true })), {}],
  ['not cached', () => {}, {}],
  ['not owned', (c, kind) => c.reads(kind), { owner: false }],
  ['under another field manager', undefined, { fieldManager: 'other' }],
])('usual children are written once, and not again after a restart: %s', async (name, declare, options) => {
  const namespace = await withWidget();
  const kinds = CHILDREN.map(([kind]) => kind);
  const counts = [];
  for (const _ of ['first', 'restarted']) {
    const { start, apply, writes, proxy } = await operator(namespace, kinds, declare);
    const stop = await start();
    const results = await apply(CHILDREN, options);
    expect(results.map(({ kind }) => kind)).toEqual(kinds.map(({ kind }) => kind));
    await apply(CHILDREN, options);
    counts.push(writes().map(({ path }) => path.split('/').at(-2)));
    const lookups = proxy.requests.filter(({ query }) => query.fieldSelector === 'metadata.name=c');
    if (!declare && !options.fieldManager) expect(lookups, name).toEqual([]);
    await stop();
  }
  expect([counts[0].length, counts[1]]).toEqual([CHILDREN.length, []]);
});

test('a value that the server rewrites in a way not known here is sent once for each process', async () => {
  const namespace = await withWidget();
  const children = [[Deployment, { spec: workload({}, { strategy: {} }) }]];
  for (const _ of ['first', 'restarted']) {
    const { start, apply, writes, change, manager } = await operator(namespace, [Deployment]);
    const stop = await start();
    await apply(children);
    const { metadata } = await change(Deployment, 'c', { metadata: { labels: { other: `${Math.random()}` } } });
    await manager.cache.informers[1].waitFor(metadata, (it) => it?.metadata.labels?.other === metadata.labels.other);
    await apply(children);
    await apply(children);
    expect(writes().filter(({ status }) => status < 300)).toHaveLength(1);
    await stop();
  }
});

test.each([
  ['its changes may not run the owner', { when: () => false }, false],
  ['it is stale', {}, true],
])('a cache that has yet to show drift does not hide it if %s', async (_, options, breaks) => {
  const setup = await operator(await withWidget(), [ConfigMap], (c, kind) => c.owns(kind, options));
  const children = [[ConfigMap, { data: { a: 'ours' } }]];
  const silence = setup.silenceWatches('configmaps');
  await setup.start();
  await setup.apply(children);
  if (breaks) {
    silence.remove();
    setup.proxy.inject({ match: ({ path }) => path.endsWith('/configmaps'), respond: { status: 503 } });
    setup.proxy.reset();
    await expect
      .poll(() => setup.manager.cache.informers.map(({ freshness }) => freshness.state))
      .toEqual(['synced', 'stale']);
  }
  await setup.change(ConfigMap, 'c', { data: { a: 'drifted' } });
  await setup.apply(children);
  expect((await setup.read(ConfigMap, 'c')).data).toEqual({ a: 'ours' });
});

test('a key that stringData leaves out goes, through the context and through the client', async () => {
  const namespace = await withWidget();
  const { start, apply } = await operator(namespace, [Secret]);
  await start();
  const plain = (body) => admin.apply(Secret, { metadata: { namespace, name: 'plain' }, ...body });
  for (const write of [async (body) => (await apply([[Secret, body]]))[0], plain]) {
    await write({ stringData: { a: '1', b: '2' } });
    expect((await write({ stringData: { a: '1' } })).data).toEqual({ a: btoa('1') });
  }
});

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
  { weight: 1, arbitrary: fc.constant({ restart: true }) },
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

test('under edits by others, dropped fields, lists and restarts, skipping ends as always sending does', async () => {
  const kinds = [Deployment, Gadget];
  const direct = await plane.connect({ rateLimit: { qps: Infinity, burst: 1 } });
  let [applies, sent] = [0, 0];
  const property = fc.asyncProperty(
    some(FIELDS),
    fc.array(action, { minLength: 15, maxLength: 15 }),
    async (first, actions) => {
      const namespace = await withWidget();
      let wanted = first;
      let process = null;
      const restart = async () => {
        await process?.stop();
        sent += process?.writes().filter(({ status }) => status < 300).length ?? 0;
        const setup = await setUp({ namespace });
        setup.proxy.inject({
          match: (request) =>
            kinds.some(({ plural }) => isWatchOf(plural)(request) && !request.path.includes(Widget.group)),
          lagMs: 15,
        });
        const controller = setup.manager.controller(Widget).owns(Deployment).owns(Gadget);
        controller.reconcile(async (_, ctx) => {
          applies += kinds.length;
          const bodies = objectsOf(wanted).map((body) => ({
            ...body,
            metadata: { ...body.metadata, name: 'skipping' },
          }));
          await Promise.all(kinds.map((kind, at) => ctx.apply(kind, bodies[at])));
        });
        process = { ...setup, controller, stop: await setup.start() };
      };
      const both = (write) => Promise.all(kinds.map(write));
      const stateOf = (name) =>
        both(async (kind) => {
          const { metadata, spec } = await direct.get(kind, { namespace, name });
          return { labels: metadata.labels, finalizers: metadata.finalizers, spec };
        });
      const settle = async () => {
        const bodies = objectsOf(wanted).map((body) => ({
          ...body,
          metadata: { ...body.metadata, namespace, name: 'sending' },
        }));
        await both((kind, at) => direct.apply(kind, bodies[at], { force: true }));
        process.controller.trigger(`${namespace}/w`);
        await expect.poll(() => stateOf('skipping'), { timeout: 20_000 }).toEqual(await stateOf('sending'));
        // Ownership decides what later applies remove, so the run must have ended before the next step.
        const ended = process.logged('debug').length;
        process.controller.trigger(`${namespace}/w`);
        await expect
          .poll(() =>
            process
              .logged('debug')
              .slice(ended)
              .filter(({ outcome }) => outcome === 'success'),
          )
          .not.toEqual([]);
      };
      await restart();
      await settle();
      for (const { want, edit, how, restart: restarts } of actions) {
        if (restarts) await restart();
        wanted = { ...wanted, ...want };
        for (const name of edit ? ['skipping', 'sending'] : []) {
          await both((kind, at) => {
            const body = objectsOf(edit)[at];
            if (how === 'strategic')
              return direct.patch(kind, { namespace, name }, body, {
                fieldManager: 'editor',
                type: at ? 'merge' : how,
              });
            return direct.apply(
              kind,
              { ...body, metadata: { ...body.metadata, namespace, name } },
              { fieldManager: 'applier', force: true },
            );
          });
        }
        await settle();
      }
      await restart();
      await process.stop();
    },
  );
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 1),
    numRuns: Number(process.env.RUNS ?? 6),
    endOnFailure: true,
  });
  expect(sent).toBeLessThan(applies / 3);
});
