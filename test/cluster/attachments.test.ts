import { StoppedError, VolumeAttachmentsError } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, test } from 'vitest';
import { sharedPlane, uniqueName } from '../support/plane.ts';
import { attach, viewOf } from './support.ts';

const VERBS = ['get', 'list', 'watch'];
const NODES = { apiGroups: [''], resources: ['nodes'], verbs: ['list', 'watch'] };
const volumes = (verbs) => ({ apiGroups: ['storage.k8s.io'], resources: ['volumeattachments'], verbs });

test.each(VERBS)('without "%s" the view starts, names the verb, and recovers once it is granted', async (verb) => {
  const plane = await sharedPlane();
  const node = uniqueName();
  await attach(await plane.connect(), node, node);
  const user = await plane.addUser(uniqueName(), { rules: [NODES, volumes(VERBS.filter((other) => other !== verb))] });
  const proxy = await plane.proxy({ user });
  const cluster = viewOf(await proxy.connect(), { nodes: true, volumeAttachments: true, recheckMs: 50 });
  await cluster.start();
  expect([cluster.nodes.get('node-1')?.kind, cluster.volumeAttachments]).toEqual(['Node', undefined]);
  expect(cluster.volumeAttachmentsError).toBeInstanceOf(VolumeAttachmentsError);
  expect(cluster.volumeAttachmentsError).toMatchObject({
    missingVerbs: [verb],
    message: expect.stringContaining(`"${verb}"`),
  });
  expect(proxy.requests.filter(({ path }) => path.includes('volumeattachments'))).toEqual([]);

  await user.grant([volumes([verb])]);
  await expect.poll(() => cluster.volumeAttachments?.listByNode(node).length).toBe(1);
  expect(cluster.volumeAttachmentsError).toBeUndefined();
});

test('a Role in one namespace grants none of the verbs, and stop ends the rechecks', async () => {
  const plane = await sharedPlane();
  const clock = new FakeClock();
  const user = await plane.addUser(uniqueName(), { namespace: 'default', rules: [volumes(VERBS)] });
  const cluster = viewOf(await user.connect({ clock }), { volumeAttachments: true });
  await cluster.start();
  expect([cluster.volumeAttachmentsError.missingVerbs, clock.pending]).toEqual([VERBS, 1]);
  await cluster.stop();
  expect(clock.pending).toBe(0);
});

test('attachments that cannot sync do not fail start, and appear later', async () => {
  const clock = new FakeClock();
  const proxy = await (await sharedPlane()).proxy();
  const outage = proxy.inject({ match: 'volumeattachments', respond: { status: 503 } });
  const cluster = viewOf(await proxy.connect({ clock }), { nodes: true, volumeAttachments: true });
  const started = cluster.start();
  await cluster.nodes.informer.synced();
  await expect.poll(() => outage.hits).toBeGreaterThan(0);
  await clock.advance(30_000);
  await started;
  await cluster.start();
  expect(cluster.volumeAttachmentsError).toMatchObject({ missingVerbs: [], cause: { name: 'TimeoutError' } });
  outage.remove();
  await clock.advance(10_000);
  await expect.poll(() => cluster.volumeAttachments).toBeDefined();
});

test('stop during start rejects it', async () => {
  const cluster = viewOf(await (await sharedPlane()).connect(), { volumeAttachments: true });
  const started = cluster.start().catch((error) => error);
  await cluster.stop();
  expect(await started).toBeInstanceOf(StoppedError);
});
