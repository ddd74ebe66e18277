import { Node, Pod, ReplicaSet, StatefulSet } from 'kinform';
import { startControlPlane } from 'kinform/testing';
import { describe, expect, it, vi } from 'vitest';
import { OUR_CRD, workloadDraft } from '../generator/support.ts';
import { podDraft } from '../support/plane.ts';
import { Spawned } from '../support/process.ts';
import { ask, deletionReview } from './reviews.ts';
import { codeOf, eventually, Site } from './rig.ts';

describe.concurrent('a finished pod', () => {
  it('is not counted though its Ready condition is True, and can always be deleted', async (context) => {
    const site = await Site.open(context);
    await Promise.all([site.addReadyPods(4), site.addReadyPods(3, {}, 'done'), site.protect(3)]);
    await Promise.all([site.finish('done-0'), site.finish('done-1', 'Succeeded')]);
    site.aggregator();
    await site.counted(5);
    await site.finish('done-2');
    await site.counted(4);
    await site.register([await site.webhook()]);
    const answers = await Promise.all(['web-0', 'web-1', 'web-2', 'web-3'].map((name) => site.remove(name)));
    expect(answers.filter((code) => code === 200)).toHaveLength(1);
    await site.counted(3);
    const finished = [site.remove('done-0'), site.remove('done-1'), codeOf(site.kube.evict(site.ref('done-2')))];
    expect(await Promise.all(finished)).toEqual([200, 200, 200]);
    expect(await site.live()).toHaveLength(3);
  });

  it('frees the reservation that it held', async (context) => {
    const site = await Site.open(context);
    await Promise.all([site.addReadyPods(3), site.protect(1)]);
    site.aggregator({ requestDeadlineMs: 3_600_000 });
    await site.counted(3);
    const { metadata } = await site.kube.get(Pod, site.ref('web-0'));
    expect(await ask(site, await site.webhook(), deletionReview(site.namespace, 'web-0', metadata))).toMatchObject({
      allowed: true,
    });
    await site.counted(3, 1);
    await site.finish('web-0');
    await site.counted(2, 0);
  });

  it('is left out as a ReplicaSet leaves it out, among pods in every state', async (context) => {
    const site = await Site.open(context);
    const { kube, namespace } = site;
    const ready = (status: 'True' | 'False', agoMs?: number) => {
      const lastTransitionTime = agoMs === undefined ? undefined : new Date(Date.now() - agoMs).toISOString();
      return [{ type: 'Ready', status, lastTransitionTime }];
    };
    const readiness = [[], ready('False', 7_200_000), ready('True', 7_200_000), ready('True', 0), ready('True')];
    const states = (['Pending', 'Running', 'Succeeded', 'Failed', 'Unknown'] as const).flatMap((phase) =>
      readiness.flatMap((conditions) => [false, true].map((terminating) => ({ phase, conditions, terminating }))),
    );
    const add = async ({ terminating, ...status }: (typeof states)[number], index: number) => {
      const draft = podDraft(namespace, `web-${index}`, { labels: { app: 'web' }, nodeName: 'node-1', inert: true });
      const pod = await kube.create(Pod, {
        ...draft,
        metadata: { ...draft.metadata, finalizers: ['example.com/hold'] },
      });
      await kube.patch(Pod, pod, { status }, { subresource: 'status' });
      if (terminating) await kube.delete(Pod, pod);
    };
    await Promise.all(states.map(add));
    // A ReplicaSet that wants no fewer pods than there are deletes none, and its own new ones are never scheduled.
    const draft = workloadDraft(namespace, 'web', {}, { replicas: states.length, minReadySeconds: 3600 });
    Object.assign(draft.spec.template.spec, { schedulerName: 'none' });
    await Promise.all([kube.create(ReplicaSet, draft), site.protect(1, { minReadySeconds: 3600 })]);
    site.aggregator();
    await eventually(async () => {
      const [{ status: theirs }, { status }] = await Promise.all([
        kube.get(ReplicaSet, site.ref('web')),
        site.protector(),
      ]);
      expect(theirs).toMatchObject({ replicas: states.length, readyReplicas: 9, availableReplicas: 3 });
      expect(status?.cells[0]?.aggregation).toMatchObject({
        totalReplicas: theirs?.replicas,
        readyReplicas: theirs?.readyReplicas,
        availableReplicas: theirs?.availableReplicas,
      });
    });
  });

  it('lets a StatefulSet recover when its node is deleted', { timeout: 300_000 }, async (context) => {
    const plane = await startControlPlane({ kubelet: true, crds: [OUR_CRD] });
    context.onTestFinished(() => plane.stop());
    const manager = new Spawned(plane.binaries.controllerManager as string, [
      ...[`--kubeconfig=${plane.kubeconfig}`, '--leader-elect=false', '--secure-port=0'],
      '--controllers=statefulset,podgc',
    ]);
    context.onTestFinished(async () => void (await manager.kill('SIGKILL')));
    const site = await Site.open(context, plane);
    const { kube, namespace } = site;
    await Promise.all(['node-2', 'node-3'].map((name) => kube.patch(Node, name, { spec: { unschedulable: true } })));
    await Promise.all([
      kube.create(StatefulSet, workloadDraft(namespace, 'web', {}, { replicas: 3 })),
      // With a pod to spare, counting finished pods would block the set only if web-0 were not the first to be deleted.
      site.protect(3),
    ]);
    site.aggregator();
    await site.counted(3);
    await site.register([await site.webhook()]);
    await kube.patch(Node, 'node-2', { spec: { unschedulable: false } });
    await kube.delete(Node, 'node-1');

    const nodes = async () => (await kube.list(Pod, { namespace })).items.map(({ spec }) => spec?.nodeName);
    // The collector looks every 20 s, and waits 40 s for a missing node to come back.
    await vi.waitFor(async () => expect(await nodes()).toEqual(Array(3).fill('node-2')), {
      timeout: 200_000,
      interval: 500,
    });
    await site.counted(3);
  });
});
