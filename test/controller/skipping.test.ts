// An apply that would change nothing is not sent, and that never leaves drift.
import { ConfigMap, Deployment, NetworkPolicy, Role, Secret, Service, ServiceAccount, StatefulSet } from 'kinform';
import { expect, test } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { admin, customKind, onDemand, setUp, workload } from './harness.ts';

const [Widget, Gadget] = await Promise.all([customKind(), customKind()]);
const labels = { app: 'x' };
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
  [ServiceAccount, { secrets: [{ name: 'a<b' }, { name: 'c' }] }],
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
          { name: 'EMPTY', value: '' },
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
