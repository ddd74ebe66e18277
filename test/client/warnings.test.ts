import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { ConfigMap, Manager, ValidatingWebhookConfiguration } from 'kinform';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { freshNamespace, sharedPlane } from '../support/plane.ts';

async function setUp(options = {}) {
  const plane = await sharedPlane();
  const kube = await plane.connect(options);
  const namespace = await freshNamespace(kube);
  const create = (fields = {}, request = {}, client = kube) =>
    client.create(ConfigMap, { metadata: { namespace, generateName: 'a-' }, ...fields }, request);
  return { plane, kube, namespace, create };
}

describe.for([
  ['HTTP/2', {}],
  ['HTTP/1.1', { guard: () => {} }],
])('over %s', ([, request]) => {
  test('a create with 130 unknown fields succeeds, and each warning is shown once', async () => {
    const shown: string[] = [];
    const { plane, kube, namespace } = await setUp({ onWarning: (text) => shown.push(text) });
    // The server names at most 100 unknown fields of a built-in kind.
    const names = { kind: 'Wide', plural: 'wides' };
    const schema = { openAPIV3Schema: { type: 'object' } };
    const versions = [{ name: 'v1', served: true, storage: true, schema }];
    await plane.installCrd({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'wides.warnings.test' },
      spec: { group: 'warnings.test', scope: 'Namespaced', names, versions },
    });
    const fields = Array.from({ length: 130 }, (_, at) => `é${at}`);
    const body = {
      ...{ apiVersion: 'warnings.test/v1', kind: 'Wide', metadata: { generateName: 'a-' } },
      ...Object.fromEntries(fields.map((field) => [field, 1])),
    };
    const path = `/apis/warnings.test/v1/namespaces/${namespace}/wides`;
    for (const _ of [1, 2]) await kube.request({ path, body, ...request });
    expect(shown.sort()).toEqual(fields.map((field) => `unknown field "${field}"`).sort());
  });

  test('the most warnings that the server sends all arrive, also through the fault proxy', async () => {
    const { plane, kube, namespace, create } = await setUp();
    const warnings = Array.from({ length: 5000 }, (_, at) => String.fromCodePoint(0x20000 + at));
    const webhook = createServer(await plane.servingCertificate(), async (review, answer) => {
      const { apiVersion, kind, request } = await json(review);
      answer.setHeader('content-type', 'application/json');
      answer.end(JSON.stringify({ apiVersion, kind, response: { uid: request.uid, allowed: true, warnings } }));
    }).listen(0, '127.0.0.1');
    await once(webhook, 'listening');
    await kube.create(ValidatingWebhookConfiguration, {
      metadata: { name: namespace },
      webhooks: [
        {
          name: 'warnings.kinform.test',
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
          clientConfig: { url: `https://127.0.0.1:${webhook.address().port}`, caBundle: btoa(plane.ca) },
          namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
          rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['configmaps'] }],
        },
      ],
    });
    onTestFinished(async () => {
      await kube.delete(ValidatingWebhookConfiguration, namespace);
      webhook.close().closeAllConnections();
    });
    for (const endpoint of [plane, await plane.proxy()]) {
      const shown: string[] = [];
      const client = await endpoint.connect({ onWarning: (text) => shown.push(text) });
      while (shown.length === 0) await create({}, request, client);
      expect(shown).toEqual(warnings.slice(0, 4097));
    }
  });
});

test('with no logger, a warning goes to stderr as kubectl prints it', async () => {
  const { create } = await setUp();
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  await create({ dta: {} });
  expect(write).toHaveBeenCalledWith('Warning: unknown field "dta"\n');
});

test.for(['client', 'manager'])("a warning goes to the %s's logger", async (owner) => {
  const logger = { debug() {}, info() {}, warn: vi.fn(), error() {} };
  const { kube, create } = await setUp(owner === 'client' ? { logger } : {});
  if (owner === 'manager') new Manager(kube, { logger });
  await create({ dta: {} });
  expect(logger.warn.mock.calls).toEqual([
    [expect.objectContaining({ verb: 'create', resource: 'configmaps' }), 'the server warns: unknown field "dta"'],
  ]);
});
