import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { get } from 'node:https';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { Deployment, type Kube, Lease, Pod } from 'kinform';
import { PodProtector } from 'kinform/protect';
import type { ControlPlaneHandle } from 'kinform/testing';
import { beforeAll, describe, it } from 'vitest';
import { freshNamespace, sharedPlane, uniqueName } from '../support/plane.ts';
import { kinformCli } from '../support/process.ts';
import { FREE_PORTS, find, livePods, logOf, OUR_CRD, PODSEIDON_RULES, page, portOf, workloadDraft } from './support.ts';

const MONITOR = 'generator_monitor_workloads_';

let plane: ControlPlaneHandle;
let kube: Kube;

beforeAll(async () => {
  plane = await sharedPlane();
  kube = await plane.connect();
  await plane.installCrd(OUR_CRD);
});

const protect = (component: string, ...args: string[]) =>
  kinformCli(['protect', component, ...FREE_PORTS, ...args], { kubeconfig: plane.kubeconfig });

describe.concurrent('kinform protect', () => {
  it("takes Podseidon's flags, serves its metrics, and releases its Leases on SIGTERM", async ({ expect }) => {
    const namespace = await freshNamespace(kube);
    const pem = join(plane.dir, `${namespace}.pem`);
    await writeFile(pem, Object.values(await plane.servingCertificate()).join(''));
    const child = protect(
      'all',
      ...['--klog-v=4', '--pprof-enable=true', '--aggregator-pod-informer-shards', '1', '--core-kube-master='],
      ...['--core-kube-target-namespace', namespace, '--core-kube-qps', '-1', '--aggregator-cell-id', 'east'],
      ...['aggregator', 'generator'].map((component) => `--${component}-leader-elector-namespace=${namespace}`),
      ...['--webhook-port=0', '--webhook-path-prefix=/hook', '--webhook-worker-client-provider=map'],
      `--webhook-worker-client-provider.map-configs=east=${plane.kubeconfig}`,
      ...['--update-trigger-enable', '--update-trigger-dummy-pod-labels=a=b,c=d'],
      ...['--healthz-https-enable', '--healthz-https-port=0'],
      ...[`--healthz-https-cert-file=${pem}`, `--healthz-https-key-file=${pem}`],
      '--default-admission-history-config-aggregation-rate=20ms',
    );
    await kube.create(Deployment, workloadDraft(namespace, 'web', {}, { replicas: 2 }));
    await portOf(child, 'webhook');
    await expect.poll(() => page(child, '/readyz')).toEqual({ status: 200, text: 'ok\n' });
    const [secure] = await once(
      get(`https://127.0.0.1:${await portOf(child, 'healthz-https')}/healthz`, { ca: plane.ca }),
      'response',
    );
    expect(secure.resume().statusCode).toBe(200);
    await expect
      .poll(() => find(kube, PodProtector, `${namespace}/deployment-web`))
      .toMatchObject({ status: { cells: [{ cellID: 'east', aggregation: { availableReplicas: 2 } }] } });
    await expect
      .poll(() => find(kube, Pod, `${namespace}/podseidon-update-trigger`))
      .toMatchObject({ metadata: { labels: { a: 'b', c: 'd' } } });

    const hook = `http://127.0.0.1:${await portOf(child, 'webhook')}/hook/east`;
    const post = (body: string) =>
      fetch(hook, { method: 'POST', headers: { 'content-type': 'application/json' }, body });
    const username = 'me\u001b[2J\u009b\u202e\n{"level":"error"}';
    const evict = async ({ metadata: { name } }: Pod) => {
      const request = {
        ...{ uid: name, namespace, name, operation: 'CREATE', subResource: 'eviction', userInfo: { username } },
        resource: { group: '', version: 'v1', resource: 'pods' },
        object: { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name } },
      };
      const answer = await post(
        JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request }),
      );
      return (await answer.json()).response.allowed;
    };
    const [first, second] = (await livePods(kube, namespace, 'web')) as [Pod, Pod];
    await expect.poll(() => evict(first)).toBe(true);
    expect([await evict(second), (await post('{')).status]).toEqual([false, 400]);

    const metrics = async () => (await page(child, '/metrics')).text;
    await expect.poll(metrics).toMatch(/^aggregator_next_event_pool_current_latency \d/m);
    const text = await metrics();
    for (const line of [
      /^heartbeat \d/m,
      /^leader_heartbeat\{cluster_class="worker",elector_name="aggregator"\} \d/m,
      /^leader_heartbeat\{cluster_class="core",elector_name="generator"\} \d/m,
      /^aggregator_reconcile_count\{error="nil"\} [1-9]/m,
      /^aggregator_next_event_pool_current_size \d/m,
      /^generator_reconcile_count\{group="apps",version="v1",resource="deployments",error="nil"\} [1-9]/m,
      /^webhook_request_count\{cell="east",status="RetryAdvised",cause="EvictPod"\} [1-9]/m,
      /^webhook_handle_pod_in_ppr_count\{pod_cell="east",request_type="EvictPod",rejected="true"\} [1-9]/m,
      /^webhook_http_error\{cell="east",error="\w+"\} 1$/m,
      /^retrybatch_submit_retry_count_count\{pool="podprotector-update"\} [1-9]/m,
      /^retrybatch_execute_batch_size_count\{pool="podprotector-update",result="written"\} [1-9]/m,
    ]) {
      expect(text).toMatch(line);
    }
    const manual = await readFile(new URL('../../docs/protection-flags.md', import.meta.url), 'utf8');
    const served = [...text.matchAll(/^# TYPE (?!process_|nodejs_)(\w+)/gm)].map(([, name]) => name);
    const asDocumented = (name = '') =>
      name.startsWith(MONITOR)
        ? name.slice(MONITOR.length).replace(/_(created|scheduled|running|ready|available)_(?!replicas)/, '_STAGE_')
        : name;
    expect(served.filter((name) => !manual.includes(`\`${asDocumented(name)}\``))).toEqual([]);

    // A caller that never begins its TLS handshake must not hold up the exit.
    const silent = connect(await portOf(child, 'healthz-https'), '127.0.0.1').on('error', () => {});
    await once(silent, 'connect');
    await page(child, '/healthz');
    const outcome = await child.kill('SIGTERM');
    expect(outcome).toMatchObject({ code: 0, stdout: '' });
    expect(logOf(outcome, 'info').findLast(({ msg }) => msg === 'denied a deletion')).toMatchObject({
      ...{ pod: `${namespace}/${second.metadata.name}`, protector: `${namespace}/deployment-web` },
      ...{ user: username, verb: 'evict', count: 2, reserved: 1, minAvailable: 1 },
    });
    expect(outcome.stderr).toMatch(/^[ -~\n]+$/);
    const ignored = logOf(outcome, 'warn').filter(({ flags }) => flags);
    expect(ignored.map(({ flags }) => flags)).toEqual([
      ['--pprof-enable', '--aggregator-pod-informer-shards', '--klog-v'],
    ]);
    const { items } = await kube.list(Lease, { namespace });
    expect(items.map(({ metadata, spec }) => [metadata.name, spec?.holderIdentity ?? ''])).toEqual([
      ['podseidon-aggregator', ''],
      ['podseidon-generator', ''],
    ]);
  });

  it('is alive but not ready while the core cluster is away', async ({ expect }) => {
    const proxy = await plane.proxy();
    const outage = proxy.inject({ respond: { status: 503 } });
    const scope = `--core-kube-target-namespace=${uniqueName()}`;
    const child = protect('webhook', '--core-kube-config', proxy.kubeconfig, scope, '--webhook-port=0');
    await child.waitFor('evictions will be denied');
    expect(await page(child, '/readyz')).toEqual({ status: 503, text: 'not ready: webhook\n' });
    expect((await page(child, '/healthz')).status).toBe(200);
    outage.remove();
    await expect.poll(async () => (await page(child, '/readyz')).status).toBe(200);
    expect((await child.kill('SIGINT')).code).toBe(0);
  });

  it('exits with 1 and names the permission that an impersonated user lacks', async ({ expect }) => {
    const { code, stderr } = await protect('generator', '--core-kube-impersonate-username=nobody').exited;
    expect(stderr).toMatch(/^error: .*"nobody" cannot (list|watch)/m);
    expect(code).toBe(1);
  });

  it("protects Deployments under Podseidon's rights with one warning, unless StatefulSets were asked for", async ({
    expect,
  }) => {
    const namespace = await freshNamespace(kube);
    const { kubeconfig } = await plane.addUser(uniqueName(), { rules: PODSEIDON_RULES });
    const args = [
      ...[`--core-kube-config=${kubeconfig}`, `--core-kube-target-namespace=${namespace}`],
      `--generator-leader-elector-namespace=${namespace}`,
    ];
    const insistent = await protect('generator', ...args, '--statefulset-plugin-enable').exited;
    expect(insistent).toMatchObject({ code: 1, stderr: expect.stringMatching(/^error: .*statefulsets/m) });

    const child = protect('generator', ...args);
    await kube.create(Deployment, workloadDraft(namespace, 'web', {}, { replicas: 0 }));
    const metrics = async () => (await page(child, '/metrics')).text;
    await expect.poll(metrics).toMatch(new RegExp(`^${MONITOR}num_workloads 1$`, 'm'));
    await expect.poll(metrics).not.toMatch(/^kinform_cache_stale\{.* 1$/m);
    expect((await page(child, '/readyz')).status).toBe(200);
    const outcome = await child.kill();
    expect(outcome.code).toBe(0);
    expect(logOf(outcome, 'warn', 'error').map(({ msg }) => msg)).toEqual([
      expect.stringContaining('only Deployments'),
    ]);
  });

  it('stops every component when one cannot have its port', async ({ expect, onTestFinished }) => {
    const taken = createServer().listen(0, '127.0.0.1');
    onTestFinished(() => void taken.close());
    await once(taken, 'listening');
    const { code, stderr } = await protect(
      'all',
      `--webhook-port=${(taken.address() as { port: number }).port}`,
      `--core-kube-target-namespace=${uniqueName()}`,
      ...['--aggregator-leader-elector-enable=false', '--generator-leader-elector-enable=false'],
    ).exited;
    expect(stderr).toMatch(/^error: .*EADDRINUSE/m);
    expect(code).toBe(1);
  });
});
