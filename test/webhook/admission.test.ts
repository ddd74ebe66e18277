import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import {
  AdmissionDenied,
  ConfigMap,
  CustomResourceDefinition,
  defineResource,
  Manager,
  MutatingWebhookConfiguration,
  Namespace,
  Pod,
  resource,
  Secret,
  ValidatingWebhookConfiguration,
} from 'kinform';
import { Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { freshNamespace, podDraft, uniqueName } from '../support/plane.ts';
import {
  authorityOf,
  launch,
  names,
  newManager,
  ownPlane,
  post,
  recordingLogger,
  reviewOf,
  runInPlane,
  twoVersions,
} from './support.ts';

const { plane, kube } = await ownPlane();
const LOCAL = { url: 'https://127.0.0.1' };
const widget = (more = {}) =>
  defineResource({
    ...names(),
    version: 'v1',
    spec: z.object({ size: z.int().default(1), tag: z.string().optional() }),
    ...more,
  });
const kubectl = (args, input) => {
  const running = promisify(execFile)(plane.binaries.kubectl, ['--kubeconfig', plane.kubeconfig, ...args]);
  running.child.stdin.end(input);
  return running;
};
const gate = () => {
  const held = { entered: 0 };
  const opened = new Promise((resolve) => (held.open = resolve));
  held.wait = () => {
    held.entered++;
    return opened;
  };
  return held;
};

test('the first write after the start is mutated and validated, with the user, the old object and dry run', async () => {
  const Widget = widget();
  const { manager, namespace } = await newManager(kube, { webhooks: LOCAL });
  const seen = [];
  manager
    .webhook(Widget)
    .mutate((object, { user }) => ({ ...object, spec: { ...object.spec, tag: object.spec.tag ?? user.username } }))
    .validate(
      (object, { operation, name, namespace, oldObject, dryRun, user }) => {
        seen.push([operation, `${namespace}/${name}`, oldObject?.spec.size, object.spec.size, dryRun, user.groups[0]]);
        expect([object, oldObject ?? object].map(({ spec }) => Object.isFrozen(spec))).toEqual([true, true]);
        if (object.spec.size < (oldObject?.spec.size ?? 0)) throw new AdmissionDenied('a widget cannot shrink');
      },
      { operations: ['CREATE', 'UPDATE', 'DELETE'] },
    );
  await launch(manager).ready();

  const created = await kube.create(Widget, { metadata: { namespace, name: 'a' }, spec: { size: 2 } });
  expect(created.spec).toEqual({ size: 2, tag: 'admin' });
  await kube.patch(Widget, created, { spec: { size: 3 } }, { dryRun: true });
  await expect(kube.patch(Widget, created, { spec: { size: 1 } })).rejects.toMatchObject({
    name: 'ForbiddenError',
    message: expect.stringContaining(
      `"validate-v1.widgets.${Widget.group}" denied the request: a widget cannot shrink`,
    ),
  });
  await kube.delete(Widget, created);
  const [key, group] = [`${namespace}/a`, 'system:masters'];
  expect(seen).toEqual([
    ['CREATE', key, undefined, 2, false, group],
    ['UPDATE', key, 2, 3, true, group],
    ['UPDATE', key, 2, 1, false, group],
    ['DELETE', key, 2, 2, false, group],
  ]);
});

test('selectors and match conditions choose the requests of a built-in kind, and warnings reach the caller', async () => {
  const [{ manager, namespace }, other] = await Promise.all([newManager(kube), freshNamespace(kube)]);
  manager
    .webhook(ConfigMap, {
      namespaceSelector: `kubernetes.io/metadata.name=${namespace}`,
      objectSelector: { matchLabels: { watched: 'yes' } },
      matchConditions: [{ name: 'not-c', expression: 'object.metadata.name != "c"' }],
    })
    .mutate((map, { warn }) => {
      warn('changed\nin place \u001b[2J');
      map.data = { 'a.b': 'x' };
      map.metadata.annotations = { 'example.com/a': 'é' };
    });
  await runInPlane(plane, manager);
  const logger = recordingLogger();
  const client = await plane.connect({ logger });
  const labels = { watched: 'yes' };
  const made = await Promise.all(
    [
      { namespace, name: 'a', labels },
      { namespace, name: 'b' },
      { namespace, name: 'c', labels },
      { namespace: other, name: 'd', labels },
    ].map((metadata) => client.create(ConfigMap, { metadata })),
  );
  expect(made.map(({ data }) => data)).toEqual([{ 'a.b': 'x' }, undefined, undefined, undefined]);
  expect(made[0].metadata.annotations).toEqual({ 'example.com/a': 'é' });
  expect(logger.lines.map(({ message }) => message)).toEqual([expect.stringMatching(/changed in place \\+u001b/)]);
});

test('a mutation keeps huge integers and unknown fields, even those that it moves', async () => {
  const descriptor = { ...names(), version: 'v1' };
  const { group, kind, plural } = descriptor;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  await plane.installCrd({
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  });
  const { manager, namespace } = await newManager(kube);
  manager.webhook(resource(descriptor)).mutate((object) => ({
    ...object,
    spec: { ...object.spec, list: object.spec.list.slice(1), copy: object.spec.id },
  }));
  await runInPlane(plane, manager);
  const spec =
    '{"id":9223372036854775807,"list":[9007199254740992,9007199254740993,-9007199254740995],"text":"9007199254740993"}';
  const { stdout } = await kubectl(
    ['create', '--raw', `/apis/${group}/v1/namespaces/${namespace}/${plural}`, '-f', '-'],
    `{"apiVersion":"${group}/v1","kind":"${kind}","metadata":{"name":"a"},"spec":${spec},"unknown":{"x":1.5}}`,
  );
  expect(stdout).toContain(
    '"spec":{"copy":9223372036854775807,"id":9223372036854775807,"list":[9007199254740993,-9007199254740995],"text":"9007199254740993"},"unknown":{"x":1.5}',
  );
});

test('a throw, a timeout and a meaningless result are denials that say why, even under Ignore, and are counted', async () => {
  const Widget = widget();
  const registry = new Registry();
  const errors = [];
  const { manager, namespace } = await newManager(kube, {
    metrics: { registry },
    onError: (_, source) => errors.push(source.webhook),
  });
  let aborted = false;
  manager
    .webhook(Widget, { failurePolicy: 'Ignore' })
    .mutate(({ spec }) => (spec.tag === 'part' ? { spec } : undefined))
    .validate(({ spec }) => {
      if (spec.tag === 'throw') throw new Error('the registry is down');
      if (spec.tag === 'deny') throw new AdmissionDenied('taken', { code: 409 });
      if (spec.tag === 'false') return false;
    })
    .validate((_, { signal }) => new Promise(() => signal.addEventListener('abort', () => (aborted = true))), {
      name: 'slow',
      timeoutMs: 5000,
      objectSelector: 'slow',
    });
  await runInPlane(plane, manager);
  const create = (tag, labels) =>
    kube.create(Widget, { metadata: { namespace, name: tag, labels }, spec: { tag } }, { retry: false }).then(
      () => 'allowed',
      ({ code, message }) => `${code} ${message.split('the request: ')[1]}`,
    );
  expect(
    await Promise.all([
      create('hang', { slow: '' }),
      ...['fine', 'deny', 'throw', 'false', 'part'].map((tag) => create(tag)),
    ]),
  ).toEqual([
    '504 the webhook failed: it gave no answer within 4000 ms',
    'allowed',
    '409 taken',
    '500 the webhook failed: the registry is down',
    expect.stringMatching(/^500 .*throw new AdmissionDenied/),
    '500 the webhook failed: mutate must return the whole object, or nothing',
  ]);
  const path = `/validate-${Widget.group.replaceAll('.', '-')}-v1-widget`;
  expect([aborted, errors.sort()]).toEqual([true, [path.replace('validate', 'mutate'), path, path, `${path}-slow`]]);
  const metrics = (await registry.metrics()).split('\n');
  for (const line of [
    `controller_runtime_webhook_requests_total{webhook="${path}",code="200"} 5`,
    `controller_runtime_webhook_requests_total{webhook="${path}",code="500"} 0`,
    `controller_runtime_webhook_latency_seconds_count{webhook="${path}"} 5`,
    `controller_runtime_webhook_requests_in_flight{webhook="${path}"} 0`,
    `kinform_webhook_denials_total{webhook="${path}"} 3`,
    'controller_runtime_webhook_panics_total 4',
    'certwatcher_read_certificate_errors_total 0',
  ])
    expect(metrics).toContain(line);
  const [expiry] = (await registry.getSingleMetric('kinform_webhook_certificate_expiry_timestamp_seconds').get())
    .values;
  expect(Math.round((expiry.value - Date.now() / 1000) / 86_400)).toBe(365);
});

test('the rules that a CRD cannot carry are enforced on the spec and the status, and spare an unchanged part', async () => {
  let banned = 'x';
  const allowed = z.string().refine((text) => text !== banned, 'is banned');
  const Widget = widget({
    spec: z.object({ tag: allowed }),
    status: z.object({ note: allowed.optional() }),
    validateInWebhook: true,
  });
  const { manager, namespace } = await newManager(kube);
  manager.controller(Widget).reconcile(() => {});
  await runInPlane(plane, manager);
  const metadata = { namespace, name: 'a' };
  await expect(kube.create(Widget, { metadata, spec: { tag: 'x' } })).rejects.toMatchObject({
    name: 'InvalidError',
    message: expect.stringContaining('spec.tag: is banned'),
  });
  await kube.create(Widget, { metadata, spec: { tag: 'y' } });
  await expect(kube.patch(Widget, metadata, { status: { note: 'x' } }, { subresource: 'status' })).rejects.toThrow(
    'status.note: is banned',
  );
  banned = 'y';
  await kube.patch(Widget, metadata, { metadata: { labels: { still: 'writable' } } });

  const without = new Manager(kube);
  without.controller(Widget).reconcile(() => {});
  await expect(plane.run(without)).rejects.toThrow('has validateInWebhook, so give the manager the option webhooks');
});

test('oversized, malformed and misdirected requests are refused, and a deep object is denied', async () => {
  const place = await newManager(kube, { webhooks: { maxBodyBytes: 100_000 } });
  let calls = 0;
  place.manager.webhook(ConfigMap, { objectSelector: 'none' }).mutate(() => void calls++);
  await runInPlane(plane, place.manager);
  const to = {
    port: place.manager.ports.webhooks,
    ca: (await authorityOf(kube, place))['ca.crt'],
    path: '/mutate--v1-configmap',
  };
  const object = { metadata: {} };
  const answers = await Promise.all([
    post({ ...to, headers: { 'content-length': 1e9 } }, (request) => request.flushHeaders()),
    post(to, '{"apiVersion": "hunter2'),
    post(to, { apiVersion: 'v1', kind: 'Pod' }),
    post(to, reviewOf(Secret, object)),
    post(to, reviewOf(ConfigMap, null)),
    post(to, reviewOf(ConfigMap, [])),
    post(to, reviewOf(ConfigMap, object, { operation: 'DELETE', oldObject: object })),
    post(to, reviewOf(ConfigMap, object, { userInfo: { groups: 'all' } })),
    post({ ...to, path: '/convert' }, {}),
    post({ ...to, method: 'GET' }, ''),
  ]);
  expect(answers.map(({ status, text }) => `${status} ${text.trim()}`)).toEqual([
    '413 a review has at most 100000 bytes',
    '400 the body is not JSON',
    '400 the body must be an AdmissionReview of admission.k8s.io/v1',
    '400 this path reviews v1 of configmaps, and the request is for another resource',
    '400 request.object is missing',
    '400 request.object must be an object',
    '400 request.operation must be one of CREATE, UPDATE',
    '400 request.userInfo.groups must be a list',
    expect.stringMatching(/^404 this operator has no such webhook/),
    '405 a review is a POST',
  ]);
  const deep = JSON.stringify(reviewOf(ConfigMap, { ...object, deep: 'HERE' })).replace(
    '"HERE"',
    '['.repeat(9000) + ']'.repeat(9000),
  );
  expect(JSON.parse((await post(to, deep)).text).response).toMatchObject({
    allowed: false,
    status: { message: expect.stringContaining('nested more than 500') },
  });
  expect(calls).toBe(0);
  expect(JSON.parse((await post(to, reviewOf(ConfigMap, object))).text).response).toEqual({ uid: 'u', allowed: true });
});

test('webhooks answer before the caches sync and on a standby, but never from an unsynced cache', async () => {
  const proxy = await plane.proxy();
  const Widget = widget();
  const { manager, namespace } = await newManager(await proxy.connect(), {
    webhooks: LOCAL,
    probes: { host: '127.0.0.1', port: 0 },
    leaderElection: { namespace: 'default', name: uniqueName() },
  });
  const quotas = manager.cache.informer(ConfigMap, { namespaces: [namespace] });
  manager.webhook(Widget).validate(({ spec }) => {
    if (spec.tag && quotas.get({ namespace, name: spec.tag })) throw new AdmissionDenied('the tag is taken');
  });
  await kube.create(ConfigMap, { metadata: { namespace, name: 'taken' } });
  const noLease = proxy.inject({ match: '/leases', respond: { status: 503 } });
  const noCache = proxy.inject({ match: '/configmaps', respond: { status: 503 } });
  const run = launch(manager);
  await expect.poll(() => noCache.hits).toBeGreaterThan(0);
  const create = (name, tag) => kube.create(Widget, { metadata: { namespace, name }, spec: { tag } }, { retry: false });
  await create('a');
  await expect(create('b', 'taken')).rejects.toThrow("the operator's cache of configmaps has not synced yet");
  const readiness = async () => (await fetch(`http://127.0.0.1:${manager.ports.probes}/readyz/webhooks`)).status;
  expect(await readiness()).toBe(503);
  noCache.remove();
  await run.ready();
  expect(await readiness()).toBe(200);
  await expect(create('b', 'taken')).rejects.toThrow('the tag is taken');
  await expect.poll(() => noLease.hits).toBeGreaterThan(0);
  expect(manager.isLeader).toBe(false);
});

test("a shutdown answers the review under way, and the controller's last write", async () => {
  const Widget = widget();
  const { manager, namespace } = await newManager(kube, { webhooks: LOCAL });
  const [review, reconcile] = [gate(), gate()];
  manager.webhook(Widget).mutate(async (object) => {
    if (object.metadata.name === 'slow') await review.wait();
    object.spec.tag = `size-${object.spec.size}`;
  });
  manager.controller(Widget).reconcile(async (object, ctx) => {
    await reconcile.wait();
    await ctx.patch(Widget, object, { spec: { size: 2 } });
  });
  const run = launch(manager);
  await run.ready();
  const first = await kube.create(Widget, { metadata: { namespace, name: 'first' }, spec: {} });
  const slow = kube.create(Widget, { metadata: { namespace, name: 'slow' }, spec: {} });
  await expect.poll(() => [review.entered, reconcile.entered]).toEqual([1, 1]);
  const stopped = run.stop();
  reconcile.open();
  const isClosed = () => post({ port: manager.ports.webhooks, path: '/' }, '').catch(({ code }) => code);
  await expect.poll(isClosed).toBe('ECONNREFUSED');
  review.open();
  expect([(await slow).spec.tag, (await kube.get(Widget, first)).spec.tag]).toEqual(['size-1', 'size-2']);
  await stopped;
});

test('a restart at another port starts past its own dead webhooks, and removes those that it no longer has', async () => {
  const Widget = widget();
  const first = await newManager(kube, { webhooks: LOCAL });
  const { name, namespace } = first;
  const onlyHere = { namespaceSelector: `kubernetes.io/metadata.name=${namespace}` };
  const declare = (manager) => {
    manager.webhook(Secret, onlyHere).validate(() => {});
    manager
      .webhook(CustomResourceDefinition, {
        matchConditions: [{ name: 'ours', expression: `object.spec.group == "${Widget.group}"` }],
      })
      .validate(() => {});
  };
  declare(first.manager);
  first.manager.webhook(Widget).mutate(() => {});
  const run = launch(first.manager);
  await run.ready();
  await run.stop();
  await expect(kube.create(Secret, { metadata: { namespace, name: 'other' } })).rejects.toThrow(
    'failed calling webhook',
  );
  await kube.delete(Secret, { namespace, name: `${name}-webhook-ca` });

  const Changed = widget({ group: Widget.group, spec: z.object({ added: z.string() }) });
  const { manager } = await newManager(kube, { webhooks: { ...LOCAL, name, namespace } });
  declare(manager);
  manager.controller(Changed).reconcile(() => {});
  await launch(manager).ready();
  await kube.create(Secret, { metadata: { namespace, name: 'other' } });
  await expect(kube.get(MutatingWebhookConfiguration, name)).rejects.toThrow('not found');
  const create = () => kube.create(Changed, { metadata: { namespace, generateName: 'w' }, spec: { added: 'x' } });
  await expect.poll(async () => (await create()).spec).toEqual({ added: 'x' });
});

test("a manager with a URL leaves a deployed operator's webhooks, and another's CRD, as they are", async () => {
  const Widget = widget();
  const declared = async (webhooks) => {
    const made = await newManager(kube, { webhooks });
    made.manager.webhook(Widget).validate(() => {});
    return made;
  };
  const deployed = await declared({ port: 9443 });
  deployed.manager.webhook(Widget).mutate(() => {});
  const { name, namespace } = deployed;
  await plane.deploy(
    await deployed.manager.manifests({
      name,
      namespace,
      image: 'example.invalid/op:1',
      crds: [widget({ group: Widget.group, shortNames: ['w'], spec: z.object({}) })],
    }),
  );
  const read = () =>
    Promise.all([
      kube.get(ValidatingWebhookConfiguration, name),
      kube.get(CustomResourceDefinition, `widgets.${Widget.group}`),
      kube.get(MutatingWebhookConfiguration, name),
    ]);
  const before = await read();
  const local = await declared({ ...LOCAL, name, namespace });
  await expect(launch(local.manager).done).rejects.toThrow(
    `calls the Service ${namespace}/${name}, so an operator is deployed`,
  );
  const after = await read();
  expect([after[0].webhooks, after[1].spec, after[2]]).toEqual([before[0].webhooks, before[1].spec, before[2]]);
  expect(local.logs).toContainEqual(expect.objectContaining({ level: 'warn', crd: `widgets.${Widget.group}` }));
});

test('the test kit makes the namespace, and takes the webhooks away when the manager stops', async () => {
  const namespace = uniqueName();
  const manager = new Manager(kube, {
    probes: { port: 1 },
    webhooks: { name: 'fixed', namespace, port: 1 },
    logger: recordingLogger(),
  });
  manager.webhook(Namespace, { objectSelector: 'forbidden' }).validate(() => {
    throw new AdmissionDenied('no');
  });
  const running = await plane.run(manager);
  const create = () => kube.create(Namespace, { metadata: { generateName: 'n', labels: { forbidden: '' } } });
  await expect(create()).rejects.toThrow('denied the request: no');
  await running.stop();
  await create();
});

test('a manager that stops in a test leaves the webhooks that a later one has registered', async () => {
  const start = async (webhooks) => {
    const { manager, name, namespace } = await newManager(kube, { webhooks });
    manager.webhook(ConfigMap, { objectSelector: 'succeeded' }).validate(() => {
      throw new AdmissionDenied('no');
    });
    return { name, namespace, manager, running: await runInPlane(plane, manager) };
  };
  const { name, namespace, running } = await start();
  const { manager } = await start({ name, namespace });
  await running.stop();
  const { webhooks } = await kube.get(ValidatingWebhookConfiguration, name);
  expect(new URL(webhooks[0].clientConfig.url).port).toBe(String(manager.ports.webhooks));
});

test('a webhook on exec is asked about the command', async () => {
  const { manager, namespace } = await newManager(kube);
  manager.webhook(Pod, { subresource: 'exec' }).validate(({ command }) => {
    throw new AdmissionDenied(`no ${command}`);
  });
  await runInPlane(plane, manager);
  const pod = await kube.create(Pod, podDraft(namespace, 'p'));
  await expect(
    kube.subresource(Pod, pod, 'exec', { method: 'POST', query: { command: 'sh', stdout: true } }),
  ).rejects.toThrow('denied the request: no sh');
});

test('a rule that is left to the webhook also holds through the scale subresource', async () => {
  const Widget = widget({
    spec: z.object({ size: z.int() }).refine(({ size }) => size % 2 === 1, 'must be odd'),
    status: z.object({ size: z.int().optional() }),
    scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' },
    validateInWebhook: true,
  });
  const { manager, namespace } = await newManager(kube);
  manager.webhook(Widget).mutate(() => {});
  await runInPlane(plane, manager);
  const created = await kube.create(Widget, { metadata: { namespace, name: 'a' }, spec: { size: 1 } });
  const scale = (replicas) => kube.patch(Widget, created, { spec: { replicas } }, { subresource: 'scale' });
  await expect(scale(2)).rejects.toThrow('spec: must be odd');
  await expect(scale(0)).rejects.toThrow('spec: must be odd');
  expect((await scale(3)).spec.replicas).toBe(3);
});

test('an informer that a webhook makes is not read before it has synced', async () => {
  const { manager, namespace } = await newManager(kube);
  manager
    .webhook(ConfigMap, { objectSelector: 'late' })
    .validate(() => void manager.cache.informer(Secret).get({ namespace, name: 'a' }));
  await runInPlane(plane, manager);
  const metadata = { namespace, name: 'a', labels: { late: '' } };
  await expect(kube.create(ConfigMap, { metadata }, { retry: false })).rejects.toThrow(
    'cache of secrets has not synced',
  );
});

test("a manager with a URL leaves another's configuration of the same name, and takes no version from a CRD", async () => {
  const { V1, V2, converters } = twoVersions();
  await runInPlane(plane, (await newManager(kube)).manager.conversion(V1, V2, converters));
  const { manager, name } = await newManager(kube, { webhooks: LOCAL });
  manager.webhook(V1).validate(() => {});
  const theirs = {
    name: 'theirs.example.com',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { url: 'https://127.0.0.1:1' },
  };
  const before = await kube.create(ValidatingWebhookConfiguration, { metadata: { name }, webhooks: [theirs] });
  await expect(launch(manager).done).rejects.toThrow("holds another's webhooks");
  expect((await kube.get(ValidatingWebhookConfiguration, name)).webhooks).toEqual(before.webhooks);
  expect((await kube.get(CustomResourceDefinition, `widgets.${V1.group}`)).spec.versions).toHaveLength(2);
});
