import { ConfigMap, Manager, Secret, TimeoutError } from 'kinform';
import { Counter, Registry } from 'prom-client';
import { expect, onTestFinished, test } from 'vitest';
import { elected, gate, setUp } from './harness.ts';

const linesOf = async (registry) => (await registry.metrics()).split('\n');
const holds = (registry, ...lines) => expect.poll(() => linesOf(registry)).toEqual(expect.arrayContaining(lines));
const seriesWith = async (registry, text) => (await linesOf(registry)).filter((line) => line.includes(text));
const successes = (name, count) => `controller_runtime_reconcile_total{controller="${name}",result="success"} ${count}`;
const hostOf = ({ kube }) => `host="${new URL(kube.server).host}"`;

/** A manager with one controller, and `objects` objects for it to reconcile. */
async function managerOf(registry, kind, objects, { reconcile = () => {}, setUpWith = setUp, ...options } = {}) {
  const setup = await setUpWith({ metrics: { registry }, ...options });
  setup.manager.controller(kind, { concurrency: objects }).reconcile(reconcile);
  for (let index = 0; index < objects; index++) await setup.make(kind, `object-${index}`);
  return setup;
}

test('two managers share a registry, and each takes only its own series with it', async () => {
  const registry = new Registry();
  const own = new Counter({ name: 'own_total', help: "The user's.", registers: [registry] });
  const first = await managerOf(registry, Secret, 1, { setUpWith: elected });
  const second = await managerOf(registry, ConfigMap, 1);
  const [stopFirst, stopSecond] = await Promise.all([first.start(), second.start()]);
  await holds(
    registry,
    successes('secret', 1),
    successes('configmap', 1),
    'leader_election_master_status{name="lock"} 1',
  );
  const ofFirst = ['"secret"', '"secrets"', '"lock"', hostOf(first)];
  for (const text of ofFirst) expect(await seriesWith(registry, text), text).not.toEqual([]);

  await stopFirst();
  for (const text of ofFirst) expect(await seriesWith(registry, text)).toEqual([]);
  expect(await seriesWith(registry, hostOf(second))).not.toEqual([]);
  await second.make(ConfigMap, 'later');
  await holds(registry, successes('configmap', 2), 'kinform_cache_objects{resource="configmaps"} 2');

  await stopSecond();
  expect(registry.getMetricsAsArray()).toEqual([own]);
  await (await managerOf(registry, Secret, 1)).start();
  await holds(registry, successes('secret', 1));
});

test('controllers of one name add up, a resource reports its largest cache, and a stop lowers no total', async () => {
  const registry = new Registry();
  const workers = (count) => `controller_runtime_max_concurrent_reconciles{controller="secret"} ${count}`;
  const cached = (count) => `kinform_cache_objects{resource="secrets"} ${count}`;
  const stopLarger = await (await managerOf(registry, Secret, 3)).start();
  await (await managerOf(registry, Secret, 2)).start();
  await holds(registry, successes('secret', 5), workers(5), cached(3));
  await stopLarger();
  await holds(registry, successes('secret', 5), workers(2), cached(2));
});

test('a request of a client that two managers share is counted once, and outlives the first of them', async () => {
  const registry = new Registry();
  const first = await setUp({ metrics: { registry } });
  const stopFirst = await first.start();
  const second = new Manager(first.kube, { preflight: false, metrics: { registry } });
  const stop = new AbortController();
  const running = second.run({ signal: stop.signal, handleSignals: false });
  onTestFinished(() => {
    stop.abort();
    return running;
  });
  await expect.poll(() => second.ready).toBe(true);
  await first.kube.create(Secret, { metadata: { namespace: first.namespace, name: 's' } });
  const created = `rest_client_requests_total{code="201",method="POST",${hostOf(first)}} 1`;
  expect(await linesOf(registry)).toContain(created);
  await stopFirst();
  expect(await linesOf(registry)).toContain(created);
});

test('a reconcile that outlasts the shutdown brings no series back', async () => {
  const registry = new Registry();
  await (await setUp({ metrics: { registry } })).start();
  const [began, release] = [gate(), gate()];
  const reconcile = () => {
    began.open();
    return release;
  };
  const stop = await (await managerOf(registry, Secret, 1, { reconcile, shutdownTimeoutMs: 1 })).start();
  await began;
  await expect(stop()).rejects.toThrow(TimeoutError);
  release.open();
  await new Promise(setImmediate);
  expect(await seriesWith(registry, '"secret"')).toEqual([]);
});

test("a name that the registry's owner has taken fails the start, and leaves the registry as it was", async () => {
  const registry = new Registry();
  const own = new Counter({ name: 'rest_client_requests_total', help: "The user's.", registers: [registry] });
  const { run } = await setUp({ metrics: { registry } });
  await expect(run()).rejects.toThrow('rest_client_requests_total');
  expect(registry.getMetricsAsArray()).toEqual([own]);
});

test("histograms have controller-runtime's buckets", async () => {
  const registry = new Registry();
  await (await managerOf(registry, Secret, 1)).start();
  await holds(registry, 'workqueue_work_duration_seconds_count{name="secret",controller="secret"} 1');
  const histograms = (await registry.getMetricsAsJSON()).filter(({ type }) => String(type) === 'histogram');
  const boundsOf = ({ values }) => [...new Set(values.map(({ labels }) => labels.le))].filter(Number.isFinite);
  // Go multiplies step by step too, so it has the same rounding errors.
  const queue = [1e-8, 1e-7, 1e-6, 9.999999999999999e-6, 9.999999999999999e-5, 0.001, 0.01, 0.1, 1, 10, 100, 1000];
  const request = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60];
  expect(Object.fromEntries(histograms.map((metric) => [metric.name, boundsOf(metric)]))).toEqual({
    controller_runtime_reconcile_time_seconds: [
      ...[0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9],
      ...[1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 15, 20, 25, 30, 40, 50, 60],
    ],
    workqueue_queue_duration_seconds: queue,
    workqueue_work_duration_seconds: queue,
    rest_client_request_duration_seconds: request,
    rest_client_rate_limiter_duration_seconds: request,
  });
});
