import {
  connect,
  Deployment,
  Event,
  type Kube,
  Lease,
  Namespace,
  Pod,
  PodDisruptionBudget,
  type Resource,
  Secret,
  ValidatingWebhookConfiguration,
} from 'kinform';
import { PodProtector } from 'kinform/protect';
import { type ControlPlane, startControlPlane } from 'kinform/testing';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { find, livePods, logOf, P, page, workloadDraft } from '../generator/support.ts';
import { podDraft } from '../support/plane.ts';
import { kinformCli, type Spawned } from '../support/process.ts';
import { HELM, helm, kubeconfigOf, NAMESPACE, runPod, startService } from './release.ts';

const COMPONENTS = ['aggregator', 'webhook', 'generator'] as const;

// The tests follow one release through its life, in order.
describe.skipIf(!HELM)('the chart', () => {
  let plane: ControlPlane;
  let corePlane: ControlPlane;
  let kube: Kube;
  let service: Awaited<ReturnType<typeof startService>>;
  const running: Record<string, Spawned> = {};

  const upgrade = (...values: string[]) =>
    helm(['upgrade', 'protect', 'chart', '--reuse-values', ...values.flatMap((v) => ['--set', v])], plane.kubeconfig);
  const run = async (...components: string[]) => {
    const start = async (component: string) => {
      await running[component]?.kill();
      running[component] = await runPod(plane, kube, component);
      if (component === 'webhook') await service.route(running[component]);
    };
    await Promise.all(components.map(start));
  };
  /** What the server says to a deletion, which is only tried. */
  const tryDelete = (pod: Pod) =>
    kube.delete(Pod, pod, { dryRun: true, retry: false }).then(
      () => 'allowed',
      (error) => error.message,
    );
  const webPod = async () => (await livePods(kube, 'shop', 'web'))[0] as Pod;
  /** The command, the monitor and the webhook all see the cell's Lease, and a denial's Event has reached the core. */
  const expectAlive = async (core: ControlPlane, cell: string) => {
    for (const [name, component] of Object.entries({ generator: 'monitor', webhook: 'webhook' })) {
      await expect
        .poll(async () => (await page(running[name] as Spawned, '/metrics')).text)
        .toContain(`kinform_protect_cell_alive{component="${component}",cell="${cell}"} 1`);
    }
    await expect.poll(() => kinformCli(['protect', 'status'], core).exited).toMatchObject({ code: 0 });
    const admin = await core.connect();
    const denials = () => admin.list(Event, { namespace: 'shop', fieldSelector: 'reason=DeletionDenied' });
    await expect.poll(async () => (await denials()).items).not.toEqual([]);
  };

  beforeAll(async () => {
    [plane, corePlane, service] = await Promise.all([
      startControlPlane({ controllerManager: true, kubelet: true }),
      startControlPlane(),
      startService(),
    ]);
    kube = await plane.connect();
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await kube.create(Namespace, { metadata: { name: NAMESPACE, labels } });
    await kube.create(Namespace, { metadata: { name: 'shop' } });
  });

  afterAll(async () => {
    await Promise.all(Object.values(running).map((child) => child.kill('SIGKILL')));
    service?.close();
    await Promise.all([plane?.stop(), corePlane?.stop()]);
  });

  it('installs, with pods that meet the restricted security standard', async () => {
    const values = `webhook.url=${service.url},aggregator.updateTrigger.enable=true`;
    await helm(['install', 'protect', 'chart', '--set', values], plane.kubeconfig);
    const labelSelector = 'app.kubernetes.io/instance=protect';
    await expect
      .poll(async () => (await kube.list(Pod, { namespace: NAMESPACE, labelSelector })).items)
      .toHaveLength(6);
  });

  it('protects a labelled Deployment, with each component under its own token', async () => {
    await run(...COMPONENTS);
    await kube.create(Deployment, workloadDraft('shop', 'other', {}));
    await kube.create(Deployment, workloadDraft('shop', 'web', { [`${P}/protect`]: 'true' }, { replicas: 8 }));
    const summary = async () => (await find(kube, PodProtector, 'shop/deployment-web'))?.status?.summary;
    await expect.poll(summary).toMatchObject({ estimatedAvailableReplicas: 8 });
    // With no room for new pods, the deleted ones are not replaced.
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await kube.patch(Namespace, 'shop', { metadata: { labels } });
    await expect
      .poll(() => kube.create(Pod, podDraft('shop', 'probe'), { dryRun: true }).catch((error) => error.message))
      .toContain('PodSecurity');

    const pods = await livePods(kube, 'shop', 'web');
    const options = { retry: false };
    const tries = pods.map((pod, index) => (index % 2 ? kube.evict(pod, options) : kube.delete(Pod, pod, options)));
    const refusals = (await Promise.allSettled(tries)).flatMap((each) => ('reason' in each ? each.reason.message : []));
    expect(refusals).toEqual(Array(6).fill(expect.stringContaining('deployment-web')));
    await expect.poll(summary).toMatchObject({ aggregatedAvailableReplicas: 6, estimatedAvailableReplicas: 6 });
    expect((await kube.list(PodProtector)).items).toHaveLength(1);
    await expect.poll(() => find(kube, Pod, `${NAMESPACE}/protect-aggregator-trigger`)).toBeDefined();
    await expectAlive(plane, 'default');
    for (const child of Object.values(running)) expect(child.stderr).not.toMatch(/forbidden/i);
    expect(Object.values(running).flatMap((child) => logOf(child, 'error'))).toEqual([]);
  });

  it('gives no component the rights of another', async () => {
    const allowed = async (verb: string, resource: Resource, rest = {}) => {
      const answers = COMPONENTS.map(async (component) => {
        const impersonate = { username: `system:serviceaccount:${NAMESPACE}:protect-${component}` };
        const client = await connect({ kubeconfig: plane.kubeconfig, impersonate });
        return (await client.can({ verb, resource, namespace: 'shop', ...rest }).finally(client.close.bind(client)))
          ? [component]
          : [];
      });
      return (await Promise.all(answers)).flat();
    };
    expect(await allowed('delete', Pod)).toEqual([]);
    expect(await allowed('create', Pod)).toEqual([]);
    expect(await allowed('get', Secret, { namespace: NAMESPACE })).toEqual([]);
    expect(await allowed('get', Pod)).toEqual(['webhook']);
    expect(await allowed('list', Pod)).toEqual(['aggregator']);
    expect(await allowed('patch', Deployment)).toEqual(['generator']);
    expect(await allowed('patch', PodProtector)).toEqual(['generator']);
    expect(await allowed('update', Lease, { namespace: NAMESPACE, name: 'protect-generator' })).toEqual(['generator']);
    expect(await allowed('patch', Lease, { namespace: NAMESPACE })).toEqual(['aggregator']);
    expect(await allowed('watch', Lease, { namespace: NAMESPACE })).toEqual(['webhook', 'generator']);
    for (const verb of ['create', 'patch', 'list']) expect(await allowed(verb, Lease)).toEqual([]);
    expect(await allowed('list', PodDisruptionBudget)).toEqual(['webhook']);
    for (const verb of ['create', 'patch']) expect(await allowed(verb, Event)).toEqual(COMPONENTS);
  });

  it('fails closed while the webhook is down, but cannot block its own recovery', async () => {
    await running.webhook?.kill('SIGKILL');
    expect(await tryDelete(await webPod())).toContain('failed calling webhook');
    const labelSelector = 'app.kubernetes.io/component=webhook';
    const [first, second] = (await kube.list(Pod, { namespace: NAMESPACE, labelSelector })).items as [Pod, Pod];
    await kube.evict(first);
    await kube.deleteCollection(Pod, { namespace: NAMESPACE, labelSelector });
    await expect.poll(() => find(kube, Pod, `${NAMESPACE}/${second.metadata.name}`)).toBeUndefined();
    expect(await tryDelete(await kube.create(Pod, podDraft('kube-system', 'dns')))).toBe('allowed');
  });

  it('can be bypassed, and an upgrade registers it again with the same certificate', async () => {
    const certificate = async () => (await kube.get(Secret, `${NAMESPACE}/protect-webhook-tls`)).data;
    const [pod, before] = [await webPod(), await certificate()];
    await kube.delete(ValidatingWebhookConfiguration, 'protect-webhook');
    await expect.poll(() => tryDelete(pod)).toBe('allowed');
    // Also the next test's settings, which only take effect as it restarts the components.
    await upgrade(`generator.protectionSelector=${P}/uninstalling`);
    await expect.poll(() => tryDelete(pod)).toContain('failed calling webhook');
    expect(await certificate()).toEqual(before);
  });

  it('uninstalls as the runbook says, and leaves no finalizer', async () => {
    await run('generator');
    await expect.poll(async () => (await kube.get(Deployment, 'shop/web')).metadata.finalizers).toBeUndefined();
    expect((await kube.list(PodProtector)).items).toEqual([]);
    await Promise.all(Object.values(running).map((child) => child.kill()));
    await helm(['uninstall', 'protect'], plane.kubeconfig);
    const pod = await webPod();
    await expect.poll(() => tryDelete(pod)).toBe('allowed');
  });

  it("protects a worker's pods from a separate core, with the example values", async () => {
    const core = await corePlane.connect();
    const values = ['-f', 'chart/examples/worker.yaml', '--set', `cellId=east,webhook.url=${service.url}`];
    const liveness = '--set=livenessNamespace=cells';
    await core.create(Namespace, { metadata: { name: 'cells' } });
    await Promise.all([
      helm(
        ['install', 'protect', 'chart', '--create-namespace', '-f', 'chart/examples/core.yaml', liveness],
        corePlane.kubeconfig,
      ),
      helm(['install', 'protect', 'chart', '--skip-crds', liveness, ...values], plane.kubeconfig),
    ]);
    for (const component of ['aggregator', 'webhook']) {
      const stringData = { kubeconfig: await kubeconfigOf(corePlane, core, component) };
      await kube.create(Secret, { metadata: { namespace: NAMESPACE, name: `core-${component}` }, stringData });
    }
    await core.create(Namespace, { metadata: { name: 'shop' } });
    await core.create(Deployment, workloadDraft('shop', 'web', { [`${P}/protect`]: 'true' }, { replicas: 7 }));
    [running.generator] = await Promise.all([runPod(corePlane, core, 'generator'), run('aggregator', 'webhook')]);
    await expect
      .poll(() => find(core, PodProtector, 'shop/deployment-web'))
      .toMatchObject({
        spec: { minAvailable: 5 },
        status: { cells: [{ cellID: 'east', aggregation: { availableReplicas: 6 } }] },
      });
    const [first, second] = (await livePods(kube, 'shop', 'web')) as [Pod, Pod];
    await kube.evict(first);
    await expect.poll(() => tryDelete(second)).toContain('deployment-web');
    await expect(kube.evict(second, { retry: false })).rejects.toThrow('deployment-web');
    await expectAlive(corePlane, 'east');
    expect((await core.list(Lease, { namespace: 'cells' })).items).toHaveLength(1);
    for (const child of Object.values(running)) expect(child.stderr).not.toMatch(/forbidden/i);
  });
});
