import { execFile } from 'node:child_process';
import { get } from 'node:https';
import { promisify } from 'node:util';
import {
  ConfigMap,
  ConnectionError,
  ForbiddenError,
  type Kube,
  NotFoundError,
  TimeoutError,
  UsageError,
} from 'kinform';
import type { ControlPlaneHandle, FaultProxy } from 'kinform/testing';
import { afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { freshNamespace, sharedPlane, uniqueName } from '../support/plane.ts';
import { spawnTs } from '../support/process.ts';

let plane: ControlPlaneHandle;
let admin: Kube;
let namespace: string;
const once = { retry: false };
const draft = () => ({ metadata: { namespace, name: uniqueName() }, data: { text: 'héllo ☃' } });

beforeAll(async () => {
  plane = await sharedPlane();
  admin = await plane.connect();
  namespace = await freshNamespace(admin);
});

/** A request with no client certificate. */
function plainGet(url: string) {
  return new Promise<{ status?: number; chunks: Buffer[] }>((resolve, reject) => {
    get(url, { ca: plane.ca, agent: false }, (response) => {
      const chunks: Buffer[] = [];
      response.on('data', (chunk) => chunks.push(chunk)).on('error', reject);
      response.on('end', () => resolve({ status: response.statusCode, chunks }));
    }).on('error', reject);
  });
}

describe.each([true, false])('with http2: %s', (http2) => {
  let proxy: FaultProxy;
  let kube: Kube;

  beforeEach(async () => {
    proxy = await plane.proxy({ http2 });
    kube = await proxy.connect();
  });
  afterEach(() => Promise.all([kube.close(), proxy.stop()]));

  test('relays and records writes and watches, in the protocol asked for', async () => {
    const object = await kube.create(ConfigMap, draft());
    const fieldSelector = `metadata.name=${object.metadata.name}`;
    for await (const event of kube.watch(ConfigMap, {
      namespace: object.metadata.namespace,
      fieldSelector,
      resourceVersion: '0',
    })) {
      expect(event.object).toMatchObject({ data: object.data });
      break;
    }
    const path = `/api/v1/namespaces/${namespace}/configmaps`;
    expect(proxy.requests).toMatchObject([
      { method: 'POST', path, status: 201, watch: false, body: expect.stringContaining('☃'), connection: 1 },
      { method: 'GET', path, status: 200, watch: true, query: { fieldSelector } },
    ]);
    expect(':path' in proxy.requests[0].headers).toBe(http2);
    await kube.close();
    await expect.poll(() => proxy.connections).toBe(0);
  });

  test('answers in place of the server, for matching requests, so many times', async () => {
    const fault = proxy.inject({
      match: /configmaps/g,
      times: 2,
      respond: { status: 429, headers: { 'Retry-After': '7' } },
    });
    await kube.request({ path: '/version' });
    for (const _ of [1, 2]) {
      await expect(kube.list(ConfigMap, { namespace, ...once })).rejects.toMatchObject({
        code: 429,
        retryAfterMs: 7000,
      });
    }
    await kube.list(ConfigMap, { namespace, ...once });
    expect(fault.hits).toBe(2);
  });

  test('a dropped response hides a write that happened; a hang makes none', async () => {
    const [dropped, hung] = [draft(), draft()];
    proxy.inject({ times: 1, dropResponse: true });
    await expect(kube.create(ConfigMap, dropped)).rejects.toThrow(ConnectionError);
    expect((await admin.get(ConfigMap, dropped)).data).toEqual(dropped.data);

    const fault = proxy.inject({ hang: true });
    const abort = new AbortController();
    const pending = expect(kube.create(ConfigMap, hung, { signal: abort.signal })).rejects.toThrow('enough');
    await expect.poll(() => fault.hits).toBe(1);
    fault.remove();
    await expect(kube.get(ConfigMap, hung)).rejects.toThrow(NotFoundError);
    abort.abort(new Error('enough'));
    await pending;
  });

  test('a delayed write lands even after its client has gone', async () => {
    const late = draft();
    const fault = proxy.inject({ delayMs: 300 });
    const pending = kube.create(ConfigMap, late).catch(() => {});
    await expect.poll(() => fault.hits).toBe(1);
    proxy.reset();
    await pending;
    await expect.poll(async () => (await admin.get(ConfigMap, late)).data).toEqual(late.data);
  });

  test('reset breaks an open watch', async () => {
    const { resourceVersion } = await kube.list(ConfigMap, { namespace });
    const next = expect(kube.watch(ConfigMap, { namespace, resourceVersion }).next()).rejects.toThrow(ConnectionError);
    await expect.poll(() => proxy.requests.at(-1)).toMatchObject({ watch: true, status: 200 });
    proxy.reset();
    await next;
  });

  test('a blackhole holds open connections only, a partition new ones too, and heal delivers', async () => {
    const { resourceVersion } = await kube.list(ConfigMap, { namespace });
    let seen: unknown;
    const next = kube
      .watch(ConfigMap, { namespace, resourceVersion })
      .next()
      .then(({ value }) => (seen = value?.object));
    await expect.poll(() => proxy.requests.at(-1)).toMatchObject({ watch: true, status: 200 });
    proxy.blackhole();
    const created = await (await proxy.connect()).create(ConfigMap, draft());
    proxy.partition();
    await expect((await proxy.connect()).get(ConfigMap, created, { timeoutMs: 300 })).rejects.toThrow(TimeoutError);
    expect(seen).toBeUndefined();
    proxy.heal();
    expect(await next).toMatchObject({ metadata: { uid: created.metadata.uid } });
  });
});

test('cuts and splits bodies by bytes', async () => {
  const proxy = await plane.proxy();
  const whole = Buffer.concat((await plainGet(`${proxy.url}/version`)).chunks);
  proxy.inject({ cutAfterBytes: 8, chunkBytes: 3 });
  const { chunks } = await plainGet(`${proxy.url}/version`);
  expect(Buffer.concat(chunks)).toEqual(whole.subarray(0, 8));
  expect(chunks.map(({ length }) => length)).toEqual([3, 3, 2]);
  expect(() => proxy.inject({ chunkBytes: 0 })).toThrow(UsageError);
});

test("acts as its user, and only for a client that holds that user's key", async () => {
  const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list'] }];
  const proxy = await plane.proxy({ user: await plane.addUser(uniqueName(), { rules, namespace }) });
  const kube = await proxy.connect();
  await kube.list(ConfigMap, { namespace });
  await expect(kube.create(ConfigMap, draft())).rejects.toThrow(ForbiddenError);
  expect((await plainGet(`${proxy.url}/api/v1/namespaces/${namespace}/configmaps`)).status).toBe(403);
});

test('kubectl works through it', async ({ skip }) => {
  const { kubectl = skip() } = plane.binaries;
  const { kubeconfig } = await plane.proxy();
  const args = [
    '--kubeconfig',
    kubeconfig,
    '--cache-dir',
    plane.dir,
    'get',
    '--raw',
    `/api/v1/namespaces/${namespace}`,
  ];
  expect(JSON.parse((await promisify(execFile)(kubectl, args)).stdout).metadata.name).toBe(namespace);
});

test('a process that stops a proxy just after a heal can exit', async () => {
  const host = spawnTs('test/testing/healed-proxy-host.ts');
  await host.waitFor('stopped');
  await expect.poll(() => host.child.exitCode).toBe(0);
});
