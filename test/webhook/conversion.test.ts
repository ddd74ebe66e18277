import { ConfigMap, CustomResourceDefinition, defineResource, Manager, ValidatingWebhookConfiguration } from 'kinform';
import { expect, test } from 'vitest';
import { z } from 'zod';
import {
  authorityOf,
  deployBehindRelay,
  launch,
  newManager,
  ownPlane,
  post,
  runInPlane,
  twoVersions,
} from './support.ts';

const { plane, kube } = await ownPlane();

test('three versions convert along a chain, with status and metadata, and a webhook sees every version as its own', async () => {
  const { V1, V2, converters } = twoVersions();
  const V3 = defineResource({ ...V2.definition, version: 'v3', spec: z.object({ big: z.boolean() }) });
  const { manager, namespace } = await newManager(kube);
  manager.conversion(V1, V2, converters).conversion(V2, V3, {
    up: ({ spec, metadata }) => ({
      spec: { big: spec?.shape?.size > 5 },
      metadata: { annotations: { ...metadata.annotations, size: `${spec?.shape?.size}` } },
    }),
    down: ({ spec, metadata }) => {
      const { size, ...annotations } = metadata.annotations ?? {};
      return { spec: { shape: { size: Number(size ?? (spec?.big ? 10 : 1)) } }, metadata: { annotations } };
    },
  });
  manager
    .webhook(V2)
    .mutate((object) => ({ ...object, spec: { ...object.spec, color: `c${object.spec.shape.size}` } }));
  await runInPlane(plane, manager);

  const metadata = { namespace, name: 'a', labels: { l: '1' }, annotations: { a: '2' } };
  expect((await kube.create(V1, { metadata, spec: { size: 7 } })).spec).toEqual({ size: 7, color: 'c7' });
  await kube.patch(V2, metadata, { status: { note: 'kept' } }, { subresource: 'status' });
  const [third] = (await kube.list(V3, { namespace })).items;
  expect(third).toMatchObject({
    apiVersion: V3.apiVersion,
    metadata: { labels: { l: '1' }, annotations: { a: '2', size: '7' } },
    spec: { big: true },
    status: { note: 'kept' },
  });
  await kube.update(V3, third);
  const first = await kube.get(V1, metadata);
  expect([first.spec.size, first.metadata.annotations, first.status]).toEqual([7, { a: '2' }, { note: 'kept' }]);
});

test('applies in two versions work together, although the server converts objects that lack required fields', async () => {
  const { V1, V2, converters } = twoVersions();
  const { manager, namespace } = await newManager(kube);
  const specs = [];
  const up = (object) => {
    specs.push(object.spec);
    return converters.up(object);
  };
  manager.conversion(V1, V2, { ...converters, up });
  manager.controller(V2).reconcile((object, ctx) => ctx.setStatus({ note: `size ${object.spec.shape.size}` }));
  await runInPlane(plane, manager);
  const metadata = { namespace, name: 'a' };
  const note = async () => (await kube.get(V1, metadata)).status?.note;
  await kube.apply(V2, { metadata, spec: { shape: { size: 1 } } }, { fieldManager: 'two' });
  await expect.poll(note).toBe('size 1');
  for (const color of ['red', 'blue']) {
    expect((await kube.apply(V1, { metadata, spec: { color } }, { fieldManager: 'one' })).spec).toEqual({
      size: 1,
      color,
    });
  }
  await kube.apply(V2, { metadata, spec: { shape: { size: 2 } } }, { fieldManager: 'two' });
  await expect.poll(note).toBe('size 2');
  expect((await kube.get(V1, metadata)).spec).toEqual({ size: 2, color: 'blue' });
  expect(specs.some((spec) => spec?.size === undefined)).toBe(true);
});

test('a manager whose own cache needs its conversion starts, and starts again when objects are stored', async () => {
  const { V1, V2, converters } = twoVersions();
  const sizes = [];
  const start = async (place) => {
    const made = await newManager(kube, { webhooks: { url: 'https://127.0.0.1', ...place } });
    made.manager
      .conversion(V1, V2, converters)
      .controller(V2)
      .reconcile((object) => void sizes.push(object.spec.shape.size));
    const run = launch(made.manager);
    await run.ready();
    return { ...made, run };
  };
  const { name, namespace, run } = await start();
  await kube.create(V1, { metadata: { namespace, name: 'a' }, spec: { size: 4 } });
  await expect.poll(() => sizes).toEqual([4]);
  await run.stop();
  await start({ name, namespace });
  await expect.poll(() => sizes).toEqual([4, 4]);
});

test('a failed conversion names the object and the cause, and huge integers pass through one that succeeds', async () => {
  const { V1, V2, converters } = twoVersions();
  await plane.installCrd([V1, V2]);
  const place = await newManager(kube, { webhooks: { maxConversionBytes: 100_000 } });
  const { manager, namespace, logs } = place;
  manager.conversion(V1, V2, {
    ...converters,
    down: (object) => {
      if (object.spec?.color === 'bad') throw new Error('v1 has no such color');
      return object.spec?.color === 'bare' ? converters.down(object).spec : converters.down(object);
    },
  });
  await runInPlane(plane, manager);
  expect((await kube.get(CustomResourceDefinition, `widgets.${V1.group}`)).spec.conversion.strategy).toBe('Webhook');
  await expect(
    kube.create(
      V2,
      { metadata: { namespace, name: 'a' }, spec: { shape: { size: 1 }, color: 'bad' } },
      { retry: false },
    ),
  ).rejects.toThrow(
    `cannot convert Widget "${namespace}/a" from ${V2.apiVersion} to ${V1.apiVersion}: v1 has no such color`,
  );
  const bare = { metadata: { namespace, name: 'a' }, spec: { shape: { size: 1 }, color: 'bare' } };
  await expect(kube.create(V2, bare, { retry: false })).rejects.toThrow('the result has no spec');
  expect(logs).toContainEqual(expect.objectContaining({ message: 'a webhook failed', webhook: '/convert' }));

  const to = { port: manager.ports.webhooks, ca: (await authorityOf(kube, place))['ca.crt'], path: '/convert' };
  const review = (desired, objects) =>
    `{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","request":{"uid":"u","desiredAPIVersion":"${desired}","objects":[${objects}]}}`;
  const huge = `{"apiVersion":"${V1.apiVersion}","kind":"Widget","metadata":{},"spec":{"size":9223372036854775807}}`;
  expect((await post(to, review(V2.apiVersion, huge))).text).toContain('"shape":{"size":9223372036854775807}');
  expect(JSON.parse((await post(to, review('other/v9', huge))).text).response.result.message).toContain(
    'no conversion between these versions',
  );
  expect((await post(to, review(V2.apiVersion, '3'))).status).toBe(400);
  const deep = huge.replace('"size"', `"deep":${'['.repeat(600)}${']'.repeat(600)},"size"`);
  expect((await post(to, review(V2.apiVersion, deep))).text).toContain('nested more than 500');
  const oversized = await post({ ...to, headers: { 'content-length': 100_001 } }, (request) => request.flushHeaders());
  expect(oversized.status).toBe(413);
});

test("a manager with a URL leaves a deployed operator's conversion as it is", async () => {
  const { V1, V2, converters } = twoVersions();
  const deployed = await newManager(kube, { webhooks: { port: 9443 } });
  deployed.manager.conversion(V1, V2, converters);
  await deployBehindRelay(plane, deployed);
  const read = async () => (await kube.get(CustomResourceDefinition, `widgets.${V1.group}`)).spec;
  const before = await read();
  const { manager } = await newManager(kube, { webhooks: { url: 'https://127.0.0.1' } });
  manager.conversion(V1, V2, converters);
  await expect(launch(manager).ready()).rejects.toThrow('so an operator is deployed');
  expect(await read()).toEqual(before);
});

test('versions that differ and have no conversion are not installed', async () => {
  const { V1, V2 } = twoVersions();
  const { manager } = await newManager(kube);
  for (const version of [V1, V2]) manager.webhook(version).validate(() => {});
  await expect(runInPlane(plane, manager)).rejects.toThrow('nothing converts Widget between v1 and v2');
  await expect(kube.get(CustomResourceDefinition, `widgets.${V1.group}`)).rejects.toThrow('not found');
});

test('mistakes in declaring webhooks and conversions are refused at once', async () => {
  const { V1, V2, converters } = twoVersions();
  const { manager } = await newManager(kube);
  const hook = (options) => () => manager.webhook(V1, options).mutate(() => {});
  manager
    .conversion(V1, V2, converters)
    .webhook(V1)
    .mutate(() => {});
  const withWebhooks = (webhooks) => () => new Manager(kube, { webhooks: { name: 'a', ...webhooks } });
  for (const [declare, message] of [
    [() => new Manager(kube).webhook(V1), 'give the manager the option webhooks'],
    [() => manager.conversion(V2, V1, converters), 'can already be converted'],
    [() => manager.conversion(V1, ConfigMap, converters), 'two versions of one kind'],
    [() => manager.conversion(twoVersions().V1, V2, converters), 'two versions of one kind'],
    [hook({}), 'there is already a webhook at'],
    [hook({ name: 'a/../b' }), "a webhook's name must be"],
    [hook({ operations: ['DELETE'] }), 'is one of CREATE, UPDATE'],
    [hook({ subresource: 'exec', operations: ['CREATE'] }), 'CONNECT is the one operation'],
    [() => manager.webhook(ValidatingWebhookConfiguration).validate(() => {}), 'calls no webhook'],
    [hook({ timeoutMs: 10 }), 'from 1000 to 30000'],
    [hook({ failurePolicy: 'ignore' }), 'is one of Fail, Ignore'],
    [hook({ objectSelector: { app: 'a' } }), 'put plain labels under "matchLabels"'],
    [hook({ selector: 'a' }), 'has no option "selector"'],
    [
      withWebhooks({ url: 'https://me:hunter2@example.invalid' }),
      /^webhooks.url must be an https:\/\/ address with no user, query or fragment$/,
    ],
    [withWebhooks({ certFile: 'tls.crt' }), 'give both'],
    [withWebhooks({ name: 'App' }), 'webhooks.name must be'],
  ])
    expect(declare).toThrow(message);
});

test('a version that is added to an installed CRD is never served without its conversion', async () => {
  const { V1, V2, converters } = twoVersions();
  const { manager: first, name, namespace } = await newManager(kube);
  first.webhook(V1).validate(() => {});
  await (await plane.run(first)).stop();
  const crd = `widgets.${V1.group}`;
  const { resourceVersion } = (await kube.get(CustomResourceDefinition, crd)).metadata;
  const { manager } = await newManager(kube, { webhooks: { name, namespace } });
  await runInPlane(plane, manager.conversion(V1, V2, converters));
  for await (const { object } of kube.watch(CustomResourceDefinition, {
    fieldSelector: `metadata.name=${crd}`,
    resourceVersion,
  })) {
    if (object?.spec.versions.length !== 2) continue;
    expect(object.spec.conversion.strategy).toBe('Webhook');
    break;
  }
});
