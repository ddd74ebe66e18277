import { execFileSync } from 'node:child_process';
import {
  ClusterRole,
  ConfigMap,
  CustomResourceDefinition,
  Deployment,
  defineResource,
  Lease,
  Manager,
  MutatingWebhookConfiguration,
  Namespace,
  Node,
  offlineClient,
  Pod,
  ReplicaSet,
  Secret,
  toYaml,
  ValidatingWebhookConfiguration,
} from 'kinform';
import { expect, test, vi } from 'vitest';
import { z } from 'zod';
import { Endpoints } from '../../src/server/endpoints.ts';
import { freePort } from '../../src/testing/ports.ts';
import { freshNamespace, podDraft } from '../support/plane.ts';
import { launch, names, ownPlane, recordingLogger, runInPlane, twoVersions } from '../webhook/support.ts';

const { plane, kube } = await ownPlane({
  controllerManager: true,
  kubelet: true,
  apiServerArgs: ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'],
});
const WHERE = { name: 'op', namespace: 'no', image: 'example.invalid/op:1' };
const ofKind = (manifests, kind) => manifests.filter((object) => object.kind === kind);
const rulesOf = (role) =>
  role.rules.map(
    ({ resources, resourceNames = [], verbs }) => `${[...resources, ...resourceNames].join(' ')}: ${verbs.join(' ')}`,
  );
const podOf = (manifests) => ofKind(manifests, 'Deployment')[0].spec.template.spec;
const kubectlApply = async (manifests) =>
  execFileSync(
    plane.binaries.kubectl,
    ['--kubeconfig', plane.kubeconfig, '--warnings-as-errors', 'apply', '--server-side', '-f', '-'],
    { input: await toYaml(manifests) },
  );

test('an operator gets only the rules that it declared, under readable names, and they carry a child from creation to pruning', async () => {
  const { V1, V2, converters } = twoVersions();
  const [namespace, watched] = [await freshNamespace(kube), await freshNamespace(kube)];
  const errors = [];
  const operator = (client) => {
    const manager = new Manager(client, {
      namespaces: [watched],
      leaderElection: { name: 'lease' },
      webhooks: { name: 'hooks' },
      logger: recordingLogger(),
      onError: (error) => errors.push(error),
    });
    manager
      .conversion(V1, V2, converters)
      .webhook(V2)
      .validate(() => {});
    manager
      .needs(Node, ['get'])
      .controller(V2)
      .owns(ConfigMap)
      .reconcile(async ({ spec }, ctx) => {
        const name = `size-${spec.shape.size}`;
        await ctx.apply(ConfigMap, { metadata: { name } });
        for (const child of ctx.owned(ConfigMap)) if (child.metadata.name !== name) await ctx.delete(ConfigMap, child);
        await ctx.setStatus({ note: name });
      });
    return manager;
  };
  const manifests = await operator(offlineClient()).manifests({ ...WHERE, name: 'sized', namespace });
  const crd = `widgets.${V1.group}`;
  expect(manifests.map(({ kind, metadata }) => `${kind} ${metadata.namespace ?? ''}/${metadata.name}`)).toEqual([
    `CustomResourceDefinition /${crd}`,
    `ServiceAccount ${namespace}/sized`,
    `Role ${watched}/sized`,
    `RoleBinding ${watched}/sized`,
    'ClusterRole /sized',
    'ClusterRoleBinding /sized',
    `Role ${namespace}/sized`,
    `RoleBinding ${namespace}/sized`,
    `Deployment ${namespace}/sized`,
    `PodDisruptionBudget ${namespace}/sized`,
    `Service ${namespace}/hooks`,
    'ValidatingWebhookConfiguration /hooks',
  ]);
  expect(manifests.filter(({ rules }) => rules).map(rulesOf)).toEqual([
    [
      'widgets: list watch get',
      'configmaps: list watch create patch get delete',
      'widgets/status: patch',
      'events: create patch',
      'widgets/finalizers: update',
    ],
    [
      'nodes: get',
      'validatingwebhookconfigurations hooks: get list watch patch',
      `customresourcedefinitions ${crd}: get list watch patch`,
    ],
    ['leases lease: get update', 'leases: create', 'secrets hooks-webhook-ca: get list watch patch create'],
  ]);

  const client = await (await plane.deploy(manifests)).connect();
  const running = await runInPlane(plane, operator(client));
  const children = async () =>
    (await kube.list(ConfigMap, { namespace: watched })).items.map(({ metadata }) => metadata.name);
  const widget = await kube.create(V1, { metadata: { namespace: watched, name: 'a' }, spec: { size: 1 } });
  await expect.poll(children).toEqual(['size-1']);
  await kube.patch(V1, widget, { spec: { size: 2 } });
  await expect
    .poll(async () => [await children(), (await kube.get(V1, widget)).status?.note])
    .toEqual([['size-2'], 'size-2']);
  await expect(client.create(Secret, { metadata: { namespace, name: 'other' } })).rejects.toThrow('forbidden');
  await running.stop();
  expect(errors).toEqual([]);
  await kube.delete(CustomResourceDefinition, crd);
});

test('with every webhook down, the operator can be applied again and its pods start under the restricted profile', async () => {
  const labels = {
    'pod-security.kubernetes.io/enforce': 'restricted',
    'pod-security.kubernetes.io/warn': 'restricted',
  };
  // In YAML 1.1, which kubectl reads, a bare `no` is false.
  const { name, namespace } = WHERE;
  await kube.create(Namespace, { metadata: { name: namespace, labels } });
  const other = await freshNamespace(kube);
  const manager = new Manager(offlineClient(), { leaderElection: { name }, webhooks: { name } });
  const Widget = defineResource({ ...names(), version: 'v1', spec: z.object({}) });
  const kinds = [Pod, ReplicaSet, Deployment, Secret, Lease, Namespace, ClusterRole, CustomResourceDefinition, Widget];
  for (const kind of kinds)
    manager
      .webhook(kind, { timeoutMs: 1000 })
      .mutate(() => {})
      .validate(() => {});
  const manifests = await manager.manifests(WHERE);
  // The Service has no pods that run. As an ExternalName, it leads to a closed port on loopback.
  ofKind(manifests, 'Service')[0].spec = { type: 'ExternalName', externalName: '127.0.0.1' };
  for (const { clientConfig } of manifests.flatMap(({ webhooks = [] }) => webhooks))
    clientConfig.service.port = await freePort();
  await kubectlApply(manifests);
  const attempt = (resource, object) =>
    kube.create(resource, object, { dryRun: true, retry: false }).then(
      () => 'allowed',
      ({ message }) => message,
    );
  const blocked = expect.stringContaining('failed calling webhook');
  await expect.poll(() => attempt(Pod, podDraft(other, 'p'))).toEqual(blocked);
  await expect.poll(() => attempt(Widget, { metadata: { namespace, name }, spec: {} })).toEqual(blocked);
  expect(await attempt(ClusterRole, { metadata: { name: 'another' } })).toEqual(blocked);
  expect(await attempt(Pod, podDraft('kube-system', 'p'))).toBe('allowed');
  expect(await attempt(Lease, { metadata: { namespace: 'kube-node-lease', name: 'node' } })).toBe('allowed');

  podOf(manifests).containers[0].image = 'example.invalid/op:2';
  await kubectlApply(manifests);
  await expect
    .poll(async () => (await kube.get(Deployment, { namespace, name })).status)
    .toMatchObject({ observedGeneration: 2, replicas: 2, updatedReplicas: 2, readyReplicas: 2 });
  await kube.apply(Secret, { metadata: { namespace, name: 'op-webhook-ca' } });
  await kube.create(Lease, { metadata: { namespace, name } });
  await kube.patch(Namespace, namespace, { metadata: { labels: { changed: 'yes' } } });
  for (const resource of [MutatingWebhookConfiguration, ValidatingWebhookConfiguration])
    await kube.delete(resource, name);
});

test('the Deployment follows the options of the manager, and its probes answer even where it has none', async () => {
  const declared = (options, client = offlineClient()) => {
    const manager = new Manager(client, options);
    manager.controller(Lease).reconcile(() => {});
    return manager;
  };
  const alone = await declared({}).manifests({ ...WHERE, container: { env: [{ name: 'A', value: 'b' }] } });
  expect(alone.map(({ kind }) => kind)).toEqual([
    'ServiceAccount',
    'ClusterRole',
    'ClusterRoleBinding',
    'Deployment',
    'PodDisruptionBudget',
  ]);
  expect(ofKind(alone, 'Deployment')[0].spec).toMatchObject({ replicas: 1, strategy: { type: 'Recreate' } });
  const [{ env, ports, livenessProbe, readinessProbe }] = podOf(alone).containers;
  expect([env, ports]).toEqual([
    [
      { name: 'KINFORM_PROBES_PORT', value: '8081' },
      { name: 'A', value: 'b' },
    ],
    [{ name: 'probes', containerPort: 8081 }],
  ]);
  vi.stubEnv(env[0].name, '0');
  // That listener is on every interface, so it is given loopback here.
  const { serve } = Endpoints.prototype;
  const spy = vi.spyOn(Endpoints.prototype, 'serve').mockImplementation(function (where, pages) {
    return serve.call(this, { ...where, host: '127.0.0.1' }, pages);
  });
  const manager = declared({}, kube);
  await launch(manager)
    .ready()
    .finally(() => spy.mockRestore());
  for (const { httpGet } of [livenessProbe, readinessProbe])
    expect((await fetch(`http://127.0.0.1:${manager.ports.probes}${httpGet.path}`)).status).toBe(200);

  const files = { certFile: '/certs/tls.crt', keyFile: '/certs/tls.key' };
  const full = declared({
    leaderElection: { name: 'l' },
    probes: { port: 81 },
    metrics: { port: 80 },
    shutdownTimeoutMs: 60_000,
    webhooks: { name: 'w', port: 8443, ...files },
  });
  full.webhook(Pod).validate(() => {});
  const manifests = await full.manifests(WHERE);
  expect(podOf(manifests)).toMatchObject({
    terminationGracePeriodSeconds: 70,
    containers: [
      { ports: [81, 80, 8443].map((containerPort) => ({ containerPort })), volumeMounts: [{ mountPath: '/certs' }] },
    ],
    volumes: [{ secret: { secretName: 'w-webhook-tls' } }],
  });
  expect(manifests.at(-1).metadata.annotations).toEqual({ 'cert-manager.io/inject-ca-from': 'no/w-webhook-tls' });
  expect(
    manifests
      .flatMap(({ rules = [] }) => rules.flatMap(({ resources }) => resources))
      .filter((name) => /secrets|webhook/.test(name)),
  ).toEqual([]);
});

test('manifests that could not work are refused with the reason', async () => {
  const { V1, V2, converters } = twoVersions();
  const V3 = defineResource({ ...V2.definition, version: 'v3' });
  const Checked = defineResource({ ...names(), version: 'v1', spec: z.object({}), validateInWebhook: true });
  const webhooks = { name: 'w' };
  for (const [options, declare, where, message] of [
    [{}, (m) => m.controller(V1), { replicas: 2 }, 'give the manager leaderElection'],
    [{}, (m) => [m.controller(V1), m.controller(V2, { name: 'two' })], {}, 'nothing converts Widget between v1 and v2'],
    [
      { webhooks },
      (m) => m.conversion(V1, V2, converters),
      { crds: [V1, V2, V3] },
      'nothing converts Widget between v1 and v3',
    ],
    [{}, (m) => m.controller(Checked), {}, 'give the manager the option webhooks'],
    [{ webhooks }, () => {}, { crds: [Checked] }, 'declare a controller or a webhook for it'],
    [{ webhooks }, (m) => m.webhook(Node).validate(() => {}), {}, "give it failurePolicy: 'Ignore'"],
    [
      { webhooks: { ...webhooks, namespace: 'other' } },
      () => {},
      {},
      'a Service reaches only pods in its own namespace',
    ],
    [{ webhooks: { ...webhooks, certFile: 'a.pem', keyFile: 'b.pem' } }, () => {}, {}, 'must be /FOLDER/tls.crt'],
    [{}, () => {}, { name: 'My Operator' }, "the operator's name must be"],
    [{}, () => {}, { image: undefined }, 'image must name a container image'],
    [{}, () => {}, { crds: [Pod] }, 'crds takes what defineResource returns'],
  ]) {
    const manager = new Manager(offlineClient(), options);
    declare(manager);
    await expect(manager.manifests({ ...WHERE, ...where })).rejects.toThrow(message);
  }
  const alike = await new Manager(offlineClient()).manifests({ ...WHERE, crds: [V2, V3] });
  expect(alike[0].spec.conversion).toEqual({ strategy: 'None' });
  await expect(offlineClient().get(Namespace, 'default')).rejects.toThrow('an offline client sends no request');
});
