// Sharded, fenced replicas keep children in three clusters while replicas, clusters and objects change at random.
// Afterwards every child must be right, with no further event to prompt a run.
import fc from 'fast-check';
import { ConfigMap, keyOf, Manager, Secret, ServiceAccount } from 'kinform';
import { startControlPlane } from 'kinform/testing';
import { afterAll, expect, inject, onTestFinished, test } from 'vitest';
import { undefinedIfMissing } from '../../src/client/errors.ts';
import { bindingOf, policyOf } from '../../src/election/fence/policy.ts';
import { freshNamespace } from '../support/plane.ts';
import { admin as far, plane as farPlane, recordingLogger } from './harness.ts';

// A fence's policy sees every write in its cluster, so the shared control plane plays the other clusters.
const homePlane = await startControlPlane({ binaries: inject('plane').binaries, controllerManager: true });
afterAll(() => homePlane.stop());
const home = await homePlane.connect();
const hasPolicies = Number((await home.request({ path: '/version' })).minor) >= 30;

const CLUSTERS = ['east', 'west'];
const isWrite = ({ method, path }) => method !== 'GET' && !path.includes('/leases');
/** Each starts a fault, and may return what ends it. */
const FAULTS = {
  cut: (proxy) => proxy.reset(),
  hang: (proxy) => {
    proxy.partition();
    return () => proxy.heal();
  },
  refuse: (proxy) => {
    const { remove } = proxy.inject({ respond: { status: 503 } });
    proxy.reset();
    return remove;
  },
  'lagging watches': (proxy) => {
    proxy.inject({ match: ({ watch }) => watch, lagMs: 300, times: 4 });
    proxy.reset();
  },
  'late writes': (proxy) => proxy.inject({ match: isWrite, delayMs: 1500, times: 3 }).remove,
  'lost answers': (proxy) => proxy.inject({ match: isWrite, dropResponse: true, times: 3 }).remove,
};
const owner = { place: fc.nat(1), name: fc.constantFrom('a', 'b', 'c', 'd', 'e', 'f') };
const input = fc.constantFrom('p', 'q');
const spec = fc.record({ parts: fc.subarray(['x', 'y']), clusters: fc.subarray(CLUSTERS), input });
const cluster = fc.constantFrom(...CLUSTERS);
const anywhere = fc.constantFrom('home', ...CLUSTERS);
const kind = (type, weight, fields = {}) => ({ weight, arbitrary: fc.record({ type: fc.constant(type), ...fields }) });
const step = fc.oneof(
  kind('put', 6, { ...owner, spec }),
  kind('remove', 3, owner),
  kind('input', 4, { at: anywhere, input, value: fc.option(fc.nat(99).map(String), { nil: undefined }) }),
  kind('damage', 2, { at: anywhere, pick: fc.nat(99), erase: fc.boolean() }),
  kind('replica', 3, { pick: fc.nat(2) }),
  kind('cluster', 2, { at: cluster, swap: fc.boolean() }),
  kind('fault', 4, { at: anywhere, pick: fc.nat(5), fault: fc.constantFrom(...Object.keys(FAULTS)) }),
  kind('heal', 1),
);
const round = fc.array(fc.tuple(step, fc.constantFrom(0, 0, 20, 150)), { minLength: 25, maxLength: 25 });
const histories = fc.sample(fc.array(round, { minLength: 3, maxLength: 3 }), {
  seed: 20_261_231,
  numRuns: Number(process.env.KINFORM_PROPERTY_RUNS ?? 1),
});

/** What the faults and the removal of a cluster cause, directly or through a prune that refuses to go on. */
const isExpected = (error) =>
  ['ConnectionError', 'StoppedError'].includes(error.name) ||
  /Service Unavailable/.test(error.message) ||
  (error.message.startsWith('cannot prune') && isExpected(error.cause));

const specOf = ({ metadata }) => JSON.parse(metadata.annotations.spec);
const partsAt = (at, { parts, clusters }) => (at === 'home' || clusters.includes(at) ? parts : []);
const childOf = ({ metadata }, part, namespace, by, value) => ({
  metadata: {
    namespace,
    name: `${metadata.namespace}-${metadata.name}-${part}`,
    labels: { by },
    annotations: { value },
  },
});

const numbered = histories.map((rounds, index) => ({ rounds, number: index + 1 }));

test.runIf(hasPolicies).each(numbered)('history $number', async ({ rounds, number }) => {
  const namespaces = [await freshNamespace(home), await freshNamespace(home)];
  const places = { home: namespaces[0], east: await freshNamespace(far), west: await freshNamespace(far) };
  const adminOf = (at) => (at === 'home' ? home : far);
  const lease = { namespace: places.home, name: 'lock' };
  for (const object of [policyOf(lease), bindingOf(lease)]) await home.create(await home.resolve(object.kind), object);
  const [errors, failures, overlaps, replicas, everyReplica] = [[], [], [], [], []];
  const running = new Map();
  const present = new Set(CLUSTERS);

  const startReplica = async () => {
    const identity = `replica-${everyReplica.length}`;
    const proxies = { home: await homePlane.proxy(), east: await farPlane.proxy(), west: await farPlane.proxy() };
    const manager = new Manager(await proxies.home.connect({ logger: recordingLogger() }), {
      namespaces,
      preflight: false,
      // A replica that stops during an outage cannot say so, and its shards must expire while `settle` waits.
      sharding: { ...lease, identity, shards: 8, fence: true, leaseDurationMs: 20_000, retryPeriodMs: 100 },
      onError: (error) => errors.push(error),
    });
    const alone = (controller, work) => async (object, ctx) => {
      const key = `${controller} ${ctx.key}`;
      if (running.has(key)) overlaps.push(`${key} in ${running.get(key)} and ${identity}`);
      running.set(key, identity);
      try {
        await work(object, ctx);
      } finally {
        running.delete(key);
      }
    };
    const options = { concurrency: 1 + (number % 2), backoff: { baseMs: 5, maxMs: 500 } };
    // This one declares informers, and passes over a cluster that is down.
    const copier = manager
      .controller(Secret, { ...options, name: 'copier' })
      .owns(ConfigMap, { labelSelector: 'by=copier' })
      .tracks(ConfigMap, { labelSelector: 'input' })
      .reconcile(
        alone('copier', async (object, ctx) => {
          const wanted = specOf(object);
          const valueIn = (view, at) =>
            view.get(ConfigMap, { namespace: places[at], name: wanted.input })?.data.value ?? 'none';
          const reachable = ctx.clusters().filter((cluster) => ctx.in(cluster).ready);
          for (const [at, view] of [['home', ctx], ...reachable.map((cluster) => [cluster.name, ctx.in(cluster)])]) {
            const namespace = at === 'home' ? object.metadata.namespace : places[at];
            const value = `${object.metadata.uid} ${valueIn(ctx, 'home')} ${valueIn(view, at)}`;
            for (const part of partsAt(at, wanted))
              await view.apply(ConfigMap, childOf(object, part, namespace, 'copier', value));
            await view.prune(ConfigMap);
          }
        }),
      );
    // This one declares a resource, writes to all clusters at once, and has a finalizer.
    const keep = async (object, ctx, wanted) => {
      const results = await Promise.allSettled(
        ctx.clusters().map(async (cluster) => {
          for (const part of partsAt(cluster.name, wanted)) {
            const child = childOf(object, part, places[cluster.name], 'keeper', object.metadata.uid);
            await ctx.in(cluster).apply(ServiceAccount, child);
          }
          await ctx.in(cluster).prune(ServiceAccount);
        }),
      );
      for (const { status, reason } of results) if (status === 'rejected') throw reason;
    };
    manager
      .controller(Secret, { ...options, name: 'keeper' })
      .owns(ServiceAccount)
      .finalizer(
        'example.com/keeper',
        alone('keeper', (object, ctx) => keep(object, ctx, { parts: [], clusters: [] })),
      )
      .reconcile(alone('keeper', (object, ctx) => keep(object, ctx, specOf(object))));

    const clients = {};
    const setCluster = async (name) => {
      const kube = present.has(name) ? await proxies[name].connect() : undefined;
      void clients[name]?.close();
      clients[name] = kube;
      if (!kube) return;
      const { cache } = manager.addCluster(name, kube, { namespaces: [places[name]] });
      copier.owns(cache.informer(ConfigMap, { labelSelector: 'by=copier' }));
      copier.tracks(cache.informer(ConfigMap, { labelSelector: 'input' }));
    };
    for (const name of CLUSTERS) await setCluster(name);
    const stopping = new AbortController();
    const ended = manager.run({ signal: stopping.signal, handleSignals: false }).catch((error) => failures.push(error));
    const replica = { proxies, setCluster, ended, stop: () => stopping.abort() };
    everyReplica.push(replica);
    return replica;
  };
  const cures = [];
  const heal = () => {
    for (const cure of cures.splice(0)) cure?.();
  };
  onTestFinished(async () => {
    heal();
    for (const { stop } of everyReplica) stop();
    await Promise.all(everyReplica.map(({ ended }) => ended));
    await Promise.all(everyReplica.flatMap(({ proxies }) => Object.values(proxies).map((proxy) => proxy.stop())));
  });

  const listAt = async (at, resource, labelSelector) => {
    const lists = (at === 'home' ? namespaces : [places[at]]).map((namespace) =>
      adminOf(at).list(resource, { namespace, labelSelector }),
    );
    return (await Promise.all(lists)).flatMap(({ items }) => items);
  };
  const ACTIONS = {
    put: ({ place, name, spec }) =>
      home.apply(Secret, {
        metadata: { namespace: namespaces[place], name, annotations: { spec: JSON.stringify(spec) } },
      }),
    remove: ({ place, name }) => home.delete(Secret, { namespace: namespaces[place], name }).catch(undefinedIfMissing),
    input: ({ at, input: name, value }) => {
      const metadata = { namespace: places[at], name, labels: { input: '' } };
      return value
        ? adminOf(at).apply(ConfigMap, { metadata, data: { value } })
        : adminOf(at).delete(ConfigMap, metadata).catch(undefinedIfMissing);
    },
    damage: async ({ at, pick, erase }) => {
      const resource = at !== 'home' && pick % 2 ? ServiceAccount : ConfigMap;
      const children = await listAt(at, resource, 'by,!foreign');
      const child = children[pick % children.length];
      if (!child) return;
      const change = { metadata: { annotations: { value: 'damaged' } } };
      const admin = adminOf(at);
      await (erase ? admin.delete(resource, child) : admin.patch(resource, child, change)).catch(undefinedIfMissing);
    },
    replica: async ({ pick }) => {
      if (pick >= replicas.length || replicas.length === 1) replicas.push(await startReplica());
      else replicas.splice(pick, 1)[0].stop();
    },
    cluster: async ({ at, swap }) => {
      if (swap || !present.delete(at)) present.add(at);
      for (const { setCluster } of replicas) await setCluster(at);
    },
    fault: ({ at, pick, fault }) => {
      for (const { proxies } of replicas[pick] ? [replicas[pick]] : replicas) cures.push(FAULTS[fault](proxies[at]));
    },
    heal,
  };

  /** Each child, as the owners and inputs on the servers call for it, and as it is. */
  const survey = async () => {
    const [expected, actual, inputs] = [[], [], {}];
    const owners = await listAt('home', Secret);
    const describe = (at, { metadata }) =>
      `${at} ${metadata.labels.by} ${keyOf({ metadata })} ${metadata.annotations.value}`;
    for (const at of Object.keys(places)) {
      const objects = [...(await listAt(at, ConfigMap)), ...(await listAt(at, ServiceAccount))];
      inputs[at] = (name) => objects.find(({ metadata }) => metadata.name === name)?.data.value ?? 'none';
      for (const object of objects) if (object.metadata.labels?.by) actual.push(describe(at, object));
      for (const object of owners) {
        const { uid, namespace, deletionTimestamp } = object.metadata;
        if (deletionTimestamp) actual.push(`${keyOf(object)} is not yet finalized`);
        const wanted = specOf(object);
        const value = `${uid} ${inputs.home(wanted.input)} ${inputs[at](wanted.input)}`;
        for (const part of partsAt(at, wanted)) {
          expected.push(describe(at, childOf(object, part, at === 'home' ? namespace : places[at], 'copier', value)));
          if (at !== 'home') expected.push(describe(at, childOf(object, part, places[at], 'keeper', uid)));
        }
      }
    }
    expected.push(...foreign.map((object) => describe('east', object)));
    return {
      count: expected.length,
      missing: expected.filter((child) => !actual.includes(child)),
      unwanted: actual.filter((child) => !expected.includes(child)),
    };
  };

  let compared = 0;
  const settle = async () => {
    await expect.poll(survey, { interval: 200 }).toMatchObject({ missing: [], unwanted: [] });
    compared += (await survey()).count;
  };

  // One is nobody's child. The other is the child of an object with the same key in some other cluster.
  const marks = {
    'kinform.dev/owner': `Secret/${places.home}/a`,
    'kinform.dev/child': `ConfigMap/${places.east}/theirs`,
    'kinform.dev/owner-cluster': 'another',
  };
  const labels = { by: 'copier', foreign: '' };
  const foreign = await Promise.all(
    [
      { name: 'plain', labels, annotations: { value: '' } },
      { name: 'theirs', labels: { ...labels, 'kinform.dev/owner-uid': 'other' }, annotations: { value: '', ...marks } },
    ].map((metadata) => far.create(ConfigMap, { metadata: { namespace: places.east, ...metadata } })),
  );
  for (const place of [0, 1])
    for (const name of 'abcdef')
      await ACTIONS.put({ place, name, spec: { parts: ['x'], clusters: CLUSTERS, input: 'p' } });
  replicas.push(await startReplica(), await startReplica());
  await settle();
  for (const steps of rounds) {
    for (const [next, pauseMs] of steps) {
      await ACTIONS[next.type](next);
      // The pauses only vary how the steps interleave with the runs.
      await new Promise((resolve) => setTimeout(resolve, pauseMs));
    }
    heal();
    for (const at of CLUSTERS) if (!present.has(at)) await ACTIONS.cluster({ at });
    await settle();
  }
  expect(compared).toBeGreaterThan(100);
  expect({ overlaps, failures }).toEqual({ overlaps: [], failures: [] });
  expect(errors.filter((error) => !isExpected(error))).toEqual([]);
});
