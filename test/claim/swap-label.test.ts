import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import {
  ApiError,
  ConfigMap,
  ForbiddenError,
  Namespace,
  Pod,
  releaseClaim,
  swapLabel,
  UsageError,
  ValidatingWebhookConfiguration,
} from 'kinform';
import { expect, onTestFinished, test } from 'vitest';
import { uniqueName } from '../support/plane.ts';
import { addPods, LABEL, setUp } from './support.ts';

test('of 20 racers for an absent label, one wins and the rest learn who did', async () => {
  const { admin, pods } = await setUp(1);
  const results = await Promise.all(
    Array.from({ length: 20 }, (_, at) => swapLabel(admin, Pod, pods[0], { label: LABEL, to: `w${at}` })),
  );
  const winner = results.findIndex(({ won }) => won);
  const lost = { won: false, reason: 'mismatch', actual: `w${winner}` };
  expect(results).toMatchObject(results.map((_, at) => (at === winner ? { won: true } : lost)));
});

test.each(['example.com/by', 'constructor'])('compares and swaps %s on an object with no labels', async (label) => {
  const { admin, namespace } = await setUp(0);
  await admin.create(ConfigMap, { metadata: { namespace, name: 'c' } });
  const swap = (from, to) => swapLabel(admin, ConfigMap, `${namespace}/c`, { label, from, to });
  expect(await swap('a', 'b')).toMatchObject({ won: false, actual: undefined });
  expect(await swap(undefined, '')).toMatchObject({ won: true });
  expect(await swap(undefined, 'b')).toMatchObject({ won: false, actual: '' });
  expect((await swap('', 'b')).object.metadata.labels).toEqual({ [label]: 'b' });
  expect((await swap('b', null)).object.metadata.labels).toBeUndefined();
  await expect(swap(undefined, 'a b')).rejects.toThrow(UsageError);
});

test('works on a cluster-scoped resource', async () => {
  const { admin, namespace } = await setUp(0);
  expect(await swapLabel(admin, Namespace, namespace, { label: LABEL, to: 'me' })).toMatchObject({ won: true });
});

test('an unrelated update neither loses the race nor is overwritten', async () => {
  const { admin, namespace } = await setUp(0);
  const old = await admin.create(ConfigMap, { metadata: { namespace, name: 'c' } });
  await admin.patch(ConfigMap, old, { metadata: { labels: { other: 'x' } } });
  const result = await swapLabel(admin, ConfigMap, old, { label: LABEL, to: 'me' });
  expect(result.object.metadata.labels).toEqual({ other: 'x', [LABEL]: 'me' });
});

test('an object that was deleted or replaced is gone', async () => {
  const { admin, namespace, pods, held } = await setUp(1);
  const swap = () => swapLabel(admin, Pod, pods[0], { label: LABEL, to: 'me' });
  await admin.delete(Pod, pods[0]);
  expect(await swap()).toEqual({ won: false, reason: 'gone' });
  await addPods(admin, namespace, 1);
  expect(await swap()).toEqual({ won: false, reason: 'gone' });
  expect(await held()).toEqual({});
});

test('a 403 is an error, not a lost race', async () => {
  const { plane, namespace, pods, open } = await setUp(1);
  const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get', 'list', 'watch'] }];
  const reader = await (await plane.addUser(uniqueName(), { namespace, rules })).connect();
  await expect(swapLabel(reader, Pod, pods[0], { label: LABEL, to: 'me' })).rejects.toThrow(ForbiddenError);
  const pool = await open({}, reader);
  await expect(pool.tryClaim('me')).rejects.toThrow('add the verb "patch"');
  await expect(pool.claim('me')).rejects.toThrow(ForbiddenError);
});

test("a webhook's refusal is an error, whatever code it picks", async () => {
  const { plane, admin, namespace, pods, open } = await setUp(1);
  let code = 400;
  const server = createServer(await plane.servingCertificate(), async (request, response) => {
    const review = await json(request);
    const answer = { uid: review.request.uid, allowed: false, status: { code, message: 'not today' } };
    response.setHeader('content-type', 'application/json').end(JSON.stringify({ ...review, response: answer }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const webhook = {
    name: 'claims.kinform.test',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { url: `https://127.0.0.1:${server.address().port}/`, caBundle: btoa(plane.ca) },
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['pods'] }],
  };
  await admin.create(ValidatingWebhookConfiguration, { metadata: { name: namespace }, webhooks: [webhook] });
  onTestFinished(async () => {
    await admin.delete(ValidatingWebhookConfiguration, namespace);
    server.close().closeAllConnections();
  });
  await expect.poll(() => admin.patch(Pod, pods[0], {}, { dryRun: true }).catch(String)).toContain('not today');
  const pool = await open();
  for (code of [403, 404, 409, 422, 429, 500]) {
    for (const attempt of [() => swapLabel(admin, Pod, pods[0], { label: LABEL, to: 'me' }), () => pool.claim('me')]) {
      const error = await attempt().catch((thrown) => thrown);
      expect(error).toBeInstanceOf(ApiError);
      expect(error).toMatchObject({ code, message: expect.stringContaining('not today') });
    }
  }
});

test('releaseClaim frees an object for its owner alone', async () => {
  const { admin, pods, open, held } = await setUp(1);
  await (await open()).tryClaim('me');
  const release = (owner) => releaseClaim(admin, Pod, pods[0], { label: LABEL, owner });
  expect(await release('you')).toBe(false);
  expect(await held()).toEqual({ 'pod-0': 'me' });
  expect([await release('me'), await release('me')]).toEqual([true, false]);
  const { metadata } = await admin.get(Pod, pods[0]);
  expect([metadata.labels, metadata.annotations]).toEqual([pods[0].metadata.labels, pods[0].metadata.annotations]);
});
