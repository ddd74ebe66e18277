import { once } from 'node:events';
import { ConfigMap, LeadershipLostError, Manager, PreflightError, Secret, TimeoutError, UsageError } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { freshNamespace, uniqueName } from '../support/plane.ts';
import { spawnTs } from '../support/process.ts';
import { admin, elected, gate, plane, setUp } from './harness.ts';

const LOOPBACK = { host: '127.0.0.1', port: 0 };

async function page(port, path) {
  const response = await fetch(`http://127.0.0.1:${port}${path}`);
  return { status: response.status, text: await response.text() };
}

test('a shutdown drains under a renewed Lease, then releases it to a standby with a warm cache', async () => {
  const first = await elected({ leaderElection: { identity: 'first' } });
  const second = await elected({ namespace: first.namespace, leaderElection: { identity: 'second' } });
  const release = gate();
  const log = [];
  const inherited = [];
  first.manager.controller(Secret).reconcile(async (_, ctx) => {
    log.push('first began');
    await release;
    await ctx.create(ConfigMap, { metadata: { name: 'late' } });
    log.push('first wrote');
  });
  first.manager.add(({ signal }) => once(signal, 'abort').then(() => log.push('leader task ended')));
  first.manager.add(({ signal }) => once(signal, 'abort').then(() => log.push('common task ended')), {
    leaderOnly: false,
  });
  second.manager.controller(Secret).reconcile((_, ctx) => void inherited.push(ctx.key));
  await first.make(Secret, 'a');
  await first.make(Secret, 'b');
  const stop = await first.start();
  await expect.poll(() => log).toEqual(['first began']);
  await second.start();
  expect([second.manager.isLeader, second.manager.cache.informers[0].size]).toEqual([false, 2]);

  const stopping = stop();
  const { renewTime } = await first.lease();
  await expect.poll(async () => (await first.lease()).renewTime).not.toBe(renewTime);
  expect([first.manager.ready, (await first.lease()).holderIdentity, inherited]).toEqual([false, 'first', []]);
  release.open();
  await stopping;
  expect(log).toEqual(['first began', 'leader task ended', 'first wrote', 'common task ended']);
  await expect.poll(() => inherited).toHaveLength(2);
  expect(second.manager.cache.informers[0].freshness.relists).toBe(0);
});

test('work that outlasts the shutdown is fenced off, and the run says so', async () => {
  const { manager, make, start, lease } = await elected({ shutdownTimeoutMs: 30 });
  const contexts = [];
  manager.controller(Secret).reconcile((_, ctx) => contexts.push(ctx) && gate());
  await make(Secret, 's');
  const stop = await start();
  await expect.poll(() => contexts).toHaveLength(1);
  await expect(stop()).rejects.toThrow(TimeoutError);
  expect(contexts[0].signal.reason).toBeInstanceOf(TimeoutError);
  await expect(contexts[0].create(ConfigMap, { metadata: { name: 'late' } })).rejects.toThrow(LeadershipLostError);
  expect((await lease()).holderIdentity).toBe('');
});

test('a leader frozen past its lease starts no write, though none of its timers has fired', async () => {
  const clock = new FakeClock();
  const { manager, make, start, writes, errors } = await elected({ clock });
  const contexts = [];
  manager.controller(Secret).reconcile((_, ctx) => (contexts.push(ctx) === 1 ? once(ctx.signal, 'abort') : undefined));
  await make(Secret, 's');
  await start();
  await expect.poll(() => contexts).toHaveLength(1);
  clock.monotonic = () => 40_000;
  await expect(contexts[0].apply(ConfigMap, { metadata: { name: 'c' } })).rejects.toThrow(LeadershipLostError);
  expect([contexts[0].signal.aborted, writes('configmaps'), errors]).toEqual([true, [], []]);
  // Nobody else took the Lease, so a new term begins, and reconciles everything again.
  await expect.poll(() => contexts[1]?.reasons[0].type).toBe('initial');
  expect(contexts[0].guard).toThrow(LeadershipLostError);
});

test('the preflight prints what is missing, and applying that is enough', async () => {
  const namespace = await freshNamespace(admin);
  const rules = [{ apiGroups: [''], resources: ['secrets'], verbs: ['list', 'watch'] }];
  const user = await plane.addUser(uniqueName(), { rules, namespace });
  const attempt = async () => {
    const setup = await elected({ namespace, user, preflight: true });
    setup.manager
      .controller(Secret)
      .owns(ConfigMap)
      .needs(ConfigMap, ['delete'])
      .finalizer('example.com/x', () => {})
      .reconcile(async (_, ctx) => void (await ctx.apply(ConfigMap, { metadata: { name: 'child' } })));
    return setup;
  };
  const error = await (await attempt()).run().catch((error) => error);
  expect(error).toBeInstanceOf(PreflightError);
  expect(error.message).toContain(`user "${user.name}" may not list configmaps in namespace "${namespace}"`);
  const [role] = parseAllDocuments(error.manifest).map((document) => document.toJS());
  expect(role.rules).toEqual(
    expect.arrayContaining([
      { apiGroups: [''], resources: ['configmaps'], verbs: ['list', 'watch', 'create', 'patch', 'delete'] },
      { apiGroups: ['coordination.k8s.io'], resources: ['leases'], resourceNames: ['lock'], verbs: ['get', 'update'] },
    ]),
  );
  for (const document of parseAllDocuments(error.manifest)) {
    await admin.create(await admin.resolve(`${document.get('kind')}.rbac`), document.toJS());
  }
  const { kube, start, make, all, errors } = await attempt();
  await expect.poll(() => kube.can({ verb: 'delete', resource: ConfigMap, namespace })).toBe(true);
  await start();
  await make(Secret, 's');
  await expect.poll(all).toHaveLength(1);
  expect(errors).toEqual([]);
});

test('a manager of all namespaces asks for a ClusterRole', async () => {
  const { manager, run } = await setUp({
    user: await plane.addUser(uniqueName()),
    namespaces: undefined,
    preflight: true,
  });
  manager.controller(Secret).reconcile(() => {});
  await expect(run()).rejects.toThrow(
    /may not list secrets in all namespaces.*kind: ClusterRole\n.*kind: ClusterRoleBinding/s,
  );
});

test('readiness follows the caches by monotonic time, while liveness holds', async () => {
  const clock = new FakeClock();
  const { manager, proxy, run } = await setUp({ clock, probes: LOOPBACK, metrics: LOOPBACK });
  manager.controller(Secret).reconcile(() => {});
  const refuse = () => proxy.inject({ match: '/secrets', respond: { status: 503 } });
  const probe = (path) => page(manager.ports.probes, path);
  let fault = refuse();
  run();
  await expect.poll(() => fault.hits).toBeGreaterThan(0);
  expect(await probe('/readyz')).toEqual({ status: 503, text: expect.stringContaining('secrets is syncing') });
  expect([(await probe('/healthz')).status, (await probe('/other')).status]).toEqual([200, 404]);
  fault.remove();
  await expect.poll(() => probe('/readyz?verbose')).toMatchObject({ status: 200 });

  fault = refuse();
  proxy.reset();
  await expect.poll(() => manager.cache.informers[0].freshness.state).toBe('stale');
  await clock.advance(29_000);
  expect((await probe('/readyz')).status).toBe(200);
  await clock.advance(1000);
  clock.setWallTime(0);
  expect(await probe('/readyz')).toEqual({ status: 503, text: 'the cache of secrets is stale\n' });
  expect((await probe('/metrics')).text).toContain('kinform_cache_stale_seconds{resource="secrets"} 30\n');
  fault.remove();
  await expect.poll(() => manager.ready).toBe(true);
});

test("metrics carry controller-runtime's and client-go's names, in the caller's registry", async () => {
  const registry = new Registry();
  const { manager, make, start } = await elected({ metrics: { registry } });
  manager.controller(Secret, { concurrency: 2 }).reconcile((_, { failures }) => {
    if (failures === 0) throw new Error('once');
    return { requeueAfterMs: 600_000 };
  });
  await make(Secret, 's');
  const stop = await start();
  const queue = 'name="secret",controller="secret"';
  await expect
    .poll(async () => (await registry.metrics()).split('\n'))
    .toEqual(
      expect.arrayContaining([
        'controller_runtime_reconcile_total{controller="secret",result="error"} 1',
        'controller_runtime_reconcile_total{controller="secret",result="requeue_after"} 1',
        'controller_runtime_reconcile_errors_total{controller="secret"} 1',
        'controller_runtime_reconcile_time_seconds_count{controller="secret"} 2',
        'controller_runtime_max_concurrent_reconciles{controller="secret"} 2',
        `workqueue_adds_total{${queue}} 2`,
        `workqueue_retries_total{${queue}} 1`,
        `workqueue_depth{${queue},priority="0"} 0`,
        'leader_election_master_status{name="lock"} 1',
        'kinform_cache_objects{resource="secrets"} 1',
        expect.stringMatching(/^rest_client_requests_total\{code="201",method="POST",host=".*"\} 1$/),
      ]),
    );
  expect(manager.ports).toEqual({});
  await stop();
  expect(registry.getMetricsAsArray()).toEqual([]);
});

test('a task that throws, or a port in use, stops the manager with that error', async () => {
  const holder = await setUp({ probes: LOOPBACK });
  await holder.start();
  const second = await setUp({ probes: { ...LOOPBACK, port: holder.manager.ports.probes } });
  await expect(second.run()).rejects.toThrow('cannot serve probes or metrics on port');
  const { manager, run, lease } = await elected();
  manager.add(() => Promise.reject(new Error('broken')));
  await expect(run()).rejects.toThrow('broken');
  expect((await lease()).holderIdentity).toBe('');
  await expect(run()).rejects.toThrow(UsageError);
});

test.each([{ namespace: 'shop' }, { probes: { port: '8081' } }, { metrics: {} }, { shutdownTimeoutMs: -1 }])(
  'the options %o are refused',
  (options) => expect(() => new Manager(admin, options)).toThrow(UsageError),
);

test('a plain manager opens no port, loads no prom-client, survives a throw, and exits on SIGTERM', async () => {
  const namespace = await freshNamespace(admin);
  await admin.create(Secret, { metadata: { namespace, name: 's' } });
  const operator = spawnTs(new URL('plain.ts', import.meta.url), [namespace], plane);
  await operator.waitFor('recovered');
  const { code, stdout, stderr } = await operator.kill('SIGTERM');
  expect([code, stdout]).toEqual([0, 'recovered, servers: 0, prom-client: false\n']);
  expect(stderr).toContain(`secret ${namespace}/s: Error: once`);
});

test('the groups start in order and stop in reverse, and a readiness check holds the manager back', async () => {
  const { manager, run } = await elected({ probes: LOOPBACK });
  const cache = manager.cache.informer(Secret);
  const log = [];
  let listening = false;
  for (const group of ['leader', 'replicas', 'servers']) {
    const task = async ({ signal }) => {
      log.push(`${group} starts, ${cache.freshness.state}`);
      await once(signal, 'abort');
      log.push(`${group} stops, ${cache.freshness.state}`);
    };
    manager.add(task, { group });
  }
  const finish = gate();
  manager.add(() => finish.then(() => Promise.reject(new Error('enough'))));
  manager.addReadinessCheck('webhook', () => listening || expect.unreachable());
  expect(() => manager.addReadinessCheck('other', async () => true)).toThrow('not async');
  expect(() => manager.add(() => {}, { group: 'server' })).toThrow('"servers"');
  const running = run();
  await expect.poll(() => log).toHaveLength(3);
  expect(await page(manager.ports.probes, '/readyz')).toEqual({ status: 503, text: 'the check "webhook" fails\n' });
  listening = true;
  expect(manager.ready).toBe(true);
  finish.open();
  await expect(running).rejects.toThrow('enough');
  expect(log).toEqual([
    'servers starts, syncing',
    'replicas starts, synced',
    'leader starts, synced',
    'leader stops, synced',
    'replicas stops, synced',
    'servers stops, stopped',
  ]);
});
