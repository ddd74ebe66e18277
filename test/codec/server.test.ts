import { once } from 'node:events';
import { request } from 'node:https';
import fc from 'fast-check';
import { ConfigMap, InformerFactory, type Kube, type KubeObject, Pod, type Resource, resource } from 'kinform';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import type { Encoding, Shape } from '../../src/client/codec/codec.ts';
import { KINDS } from '../../src/client/codec/protobuf/table.ts';
import { Authority } from '../../src/testing/authority.ts';
import { freshNamespace, podDraft, sharedPlane } from '../support/plane.ts';
import { samplesIn } from './samples.ts';
import { type Entry, envelope, frame, isDeeplyFrozen, list, PROTOBUF } from './wire.ts';

let kube: Kube;
let namespace: string;

beforeAll(async () => {
  kube = await (await sharedPlane()).connect();
  namespace = await freshNamespace(kube, 'codec');
});

const scopeOf = (kind: Resource) => ({
  namespace: kind.namespaced ? namespace : undefined,
  labelSelector: `sample=${namespace}`,
});

/** Lists in protobuf, with no fallback, and then the same version in JSON. */
async function listBoth(kind: Resource, shape: Shape) {
  const read = async (encoding: Encoding, resourceVersion?: string) => {
    const reader = kube.reader(kind, shape, encoding);
    const result = await reader.list({
      ...scopeOf(kind),
      ...(resourceVersion && { resourceVersion, resourceVersionMatch: 'Exact' }),
    });
    expect(reader.encoding).toBe(encoding);
    return result;
  };
  const protobuf = await read('protobuf');
  return { protobuf: protobuf.items, json: (await read('json', protobuf.resourceVersion)).items };
}

async function firstEvents(kind: Resource, encoding: Encoding, resourceVersion: string, count: number) {
  const events: unknown[] = [];
  for await (const batch of kube.reader(kind, {}, encoding).watch({ ...scopeOf(kind), resourceVersion })) {
    if (events.push(...batch.filter(({ type }) => type !== 'BOOKMARK')) >= count) break;
  }
  return events.slice(0, count);
}

async function informerOf<T extends KubeObject>(client: Kube, kind: Resource<T>, options: object = {}) {
  const factory = new InformerFactory(client, { namespaces: [namespace] });
  onTestFinished(() => factory.stop());
  const informer = factory.informer(kind, options);
  await factory.start();
  return informer;
}

describe('protobuf gives the objects that JSON gives', () => {
  test('every kind in the table has a sample', () => {
    const sampled = samplesIn('').map(({ resource: { apiVersion, kind } }) => `${apiVersion} ${kind}`);
    expect(sampled.sort()).toEqual(Object.keys(KINDS).sort());
  });

  test.each(
    samplesIn('').map((sample, index) => [`${sample.resource.apiVersion} ${sample.resource.kind}`, index] as const),
  )('%s', async (_, index) => {
    const { resource: kind, bodies } = samplesIn(namespace)[index];
    const before = (await kube.list(kind, { ...scopeOf(kind), limit: 1 })).resourceVersion;
    for (const [at, { status, ...body }] of bodies.entries()) {
      const metadata = {
        name: `${namespace}-${index}-${at}`,
        namespace: scopeOf(kind).namespace,
        labels: { sample: namespace },
        annotations: { 'kinform.test/kubelet': 'ignore', empty: '' },
      };
      const created = await kube.create(kind, { metadata, ...body });
      if (!kind.namespaced) onTestFinished(async () => void (await kube.delete(kind, created)));
      if (status) await kube.patch(kind, created, { status } as object, { subresource: 'status' });
    }

    const whole = await listBoth(kind, { managedFields: true });
    expect(whole.protobuf.length).toBeGreaterThanOrEqual(bodies.length);
    expect(JSON.stringify(whole.protobuf, null, 1)).toBe(JSON.stringify(whole.json, null, 1));
    expect(whole.protobuf.map(Object.getPrototypeOf)).toEqual(whole.json.map(() => Object.prototype));
    expect(whole.protobuf.every(isDeeplyFrozen)).toBe(true);

    const watched = await firstEvents(kind, 'protobuf', before, bodies.length);
    expect(JSON.stringify(watched)).toBe(JSON.stringify(await firstEvents(kind, 'json', before, bodies.length)));
  });

  test.each<Shape>([
    { metadataOnly: true },
    { metadataOnly: true, select: ['metadata.labels'] },
    { select: [] },
    { select: ['metadata.labels', 'spec.nodeName', 'status.conditions'] },
    { select: ['spec.volumes.emptyDir', 'spec.containers.livenessProbe.httpGet.port', 'metadata'] },
    { select: ['metadata.managedFields.manager', 'status.conditions.lastProbeTime'] },
  ])('pods cut down to %j', async (shape) => {
    const [{ bodies }] = samplesIn(namespace);
    const { metadata } = podDraft(namespace, '', { inert: true, labels: { sample: namespace } });
    await kube.create(Pod, { metadata: { ...metadata, generateName: 'cut-' }, spec: bodies[0].spec as never });
    const { protobuf, json } = await listBoth(Pod, shape);
    expect(protobuf[0].metadata.uid).toBeTruthy();
    expect(protobuf[0].kind).toBeUndefined();
    expect(protobuf).toStrictEqual(json);
  });
});

describe('informers', () => {
  test('use protobuf by default, and share what replicas and versions have in common', async () => {
    const pods = await informerOf(kube, Pod, { labelSelector: 'role=replica' });
    const draft = podDraft(namespace, '', { inert: true, labels: { role: 'replica' } });
    const replica = () => kube.create(Pod, { ...draft, metadata: { ...draft.metadata, generateName: 'replica-' } });
    const first = await pods.waitFor(await replica(), Boolean);
    const second = await pods.waitFor(await replica(), Boolean);
    await kube.patch(Pod, first, { metadata: { annotations: { changed: 'yes' } } });
    const changed = await pods.waitFor(first, (pod) => pod?.metadata.annotations?.changed);
    expect(pods.freshness.encoding).toBe('protobuf');
    expect(second.spec).toBe(first.spec);
    expect(changed.status).toBe(first.status);
    expect(changed.metadata.managedFields).toBeUndefined();
  });

  test.each(['protobuf', 'json'])('a relist in %s keeps the very objects that were held', async (encoding) => {
    await kube.create(ConfigMap, { metadata: { namespace, name: `kept-${encoding}` }, data: { a: 'b' } });
    const maps = await informerOf(kube, ConfigMap, { encoding });
    const before = maps.get(`${namespace}/kept-${encoding}`);
    await maps.relist();
    expect(before?.data).toEqual({ a: 'b' });
    expect(maps.get(`${namespace}/kept-${encoding}`)).toBe(before);
  });

  test("a custom resource's metadata comes in protobuf, and its whole in JSON", async () => {
    const names = { kind: 'Gadget', plural: 'gadgets' };
    const group = `${namespace}.example.com`;
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    await (await sharedPlane()).installCrd({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `gadgets.${group}` },
      spec: { group, names, scope: 'Namespaced', versions: [{ name: 'v1', served: true, storage: true, schema }] },
    });
    const Gadget = resource({ group, version: 'v1', ...names, namespaced: true });
    const [partial, whole] = [await informerOf(kube, Gadget, { metadataOnly: true }), await informerOf(kube, Gadget)];
    const created = await kube.create(Gadget, { metadata: { namespace, name: 'one', labels: { a: 'b' } } });
    expect(await partial.waitFor(created, Boolean)).toStrictEqual({
      metadata: (await whole.waitFor(created, Boolean)).metadata,
    });
    expect([partial.freshness.encoding, whole.freshness.encoding]).toEqual(['protobuf', 'json']);
  });

  test.each(['list', 'watch'])('a field that the table lacks, in a %s, moves the informer to JSON', async (verb) => {
    const name = `newer-${verb}`;
    const proxy = await (await sharedPlane()).proxy();
    const newer: Entry[] = [
      [
        1,
        [
          [1, name],
          [3, namespace],
          [5, 'uid'],
          [6, '1'],
        ],
      ],
      [99, 'from the future'],
    ];
    const body = verb === 'list' ? list([newer]) : frame('ADDED', envelope('ConfigMap', newer));
    const fault = proxy.inject({
      match: ({ url, watch }) => !url.includes('sendInitialEvents') && watch === (verb === 'watch'),
      times: 1,
      respond: { status: 200, headers: { 'content-type': PROTOBUF }, body },
    });
    const warnings: string[] = [];
    const quiet = () => {};
    const logger = { debug: quiet, info: quiet, error: quiet, warn: (_: object, text: string) => warnings.push(text) };
    const maps = await informerOf(await proxy.connect({ logger }), ConfigMap);
    const created = await kube.create(ConfigMap, { metadata: { namespace, name }, data: { real: 'yes' } });
    expect((await maps.waitFor(created, Boolean)).data).toEqual({ real: 'yes' });
    expect(fault.hits).toBe(1);
    expect(maps.freshness.encoding).toBe('json');
    expect(warnings.join()).toContain('moving to JSON');
  });
});

test("a refusal in protobuf keeps the server's message", async () => {
  const listing = kube.list(Pod, { namespace, fieldSelector: 'spec.colour=red' });
  await expect(listing).rejects.toMatchObject({ code: 400, message: expect.stringContaining('spec.colour') });
});

test('broken UTF-8, which a Go client can store, is the same text in both encodings', async () => {
  const piece = fc.oneof(
    fc
      .tuple(fc.constantFrom('a', 'é', '€', '😀', '\ufffd'), fc.nat(4))
      .map(([text, n]) => [...Buffer.from(text).subarray(0, n)]),
    fc.array(fc.constantFrom(0x80, 0x9f, 0xa0, 0xbf, 0xc0, 0xe0, 0xed, 0xf0, 0xf4, 0xf8, 0xff), { maxLength: 4 }),
  );
  const values = fc
    .sample(fc.array(piece, { maxLength: 6 }), { seed: 6, numRuns: 300 })
    .map((all) => Buffer.from(all.flat()));
  const data = [Buffer.from('😀').subarray(0, 3), Buffer.concat(values), ...values].map(
    (value, at): Entry => [
      2,
      [
        [1, `k${at}`],
        [2, value],
      ],
    ],
  );
  const body = envelope('ConfigMap', [[1, [[1, 'broken']]], ...data]);
  const plane = await sharedPlane();
  const identity = await new Authority(plane.address.authority).client('writer', ['system:masters']);
  const post = request(`${plane.url}/api/v1/namespaces/${namespace}/configmaps`, {
    ...identity,
    ca: plane.ca,
    agent: false,
    method: 'POST',
    headers: { 'content-type': PROTOBUF },
  });
  const [response] = await once(post.end(body), 'response');
  expect(response.resume().statusCode).toBe(201);

  const fromJson = await kube.get(ConfigMap, { namespace, name: 'broken' });
  const informer = await informerOf(kube, ConfigMap);
  expect(informer.freshness.encoding).toBe('protobuf');
  expect(fromJson.data?.k0).toBe('\ufffd'.repeat(3));
  expect(informer.get(fromJson)?.data).toEqual(fromJson.data);
});
