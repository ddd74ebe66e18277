import { InformerFactory, Node, Pod, PodDisruptionBudget, StatefulSet } from 'kinform';
import type { DenialEvent } from 'kinform/protect';
import { startControlPlane } from 'kinform/testing';
import { describe, expect, it, type TestContext } from 'vitest';
import { budgetRefusal } from '../../src/protect/model/disruption-budget.ts';
import { OUR_CRD, workloadDraft } from '../generator/support.ts';
import { Spawned } from '../support/process.ts';
import { ask, evictionReview } from './reviews.ts';
import { codeOf, eventually, jumpingClock, P, Site } from './rig.ts';

const SELECTOR = { matchLabels: { app: 'web' } };

/**
 * Four pods on a node of their own, a protector that spares one, and a budget that spares none. A StatefulSet cannot
 * surge, so its rollout needs that one spare pod.
 */
async function setUp(context: TestContext) {
  const site = await Site.open(context);
  const { kube, namespace } = site;
  const draft = workloadDraft(namespace, 'web', {}, { replicas: 4 });
  Object.assign(draft.spec.template.spec, { nodeName: namespace });
  await kube.create(Node, { metadata: { name: namespace } });
  context.onTestFinished(async () => void (await kube.delete(Node, namespace)));
  await Promise.all([
    kube.create(StatefulSet, draft),
    kube.create(PodDisruptionBudget, { metadata: site.ref('web'), spec: { selector: SELECTOR, minAvailable: 4 } }),
    site.protect(3),
  ]);
  const factory = new InformerFactory(kube, { namespaces: [namespace] });
  const pods = factory.informer(Pod);
  context.onTestFinished(() => factory.stop());
  await factory.start();
  const ready = () => pods.list().filter((pod) => pod.status?.phase === 'Running' && !pod.metadata.deletionTimestamp);
  await eventually(async () => {
    expect(ready()).toHaveLength(4);
    expect((await kube.get(PodDisruptionBudget, site.ref('web'))).status?.currentHealthy).toBe(4);
  });
  const seen = { fewest: 4 };
  const count = () => {
    seen.fewest = Math.min(seen.fewest, ready().length);
  };
  pods.subscribe({ onUpdate: count, onDelete: count });
  const roll = () => kube.patch(StatefulSet, site.ref('web'), { spec: { template: { spec: { nodeName: 'node-1' } } } });
  const moved = () => ready().filter((pod) => pod.spec?.nodeName === 'node-1').length;
  const denials: DenialEvent[] = [];
  return { site, seen, roll, moved, denials, observer: { onDenial: (denial: DenialEvent) => denials.push(denial) } };
}

describe.concurrent('an eviction that a PodDisruptionBudget refuses', () => {
  it('holds no quota, so a rollout moves while kubectl drain retries', async (context) => {
    const { site, seen, roll, moved, denials, observer } = await setUp(context);
    const { plane, namespace: node } = site;
    site.aggregator({ requestDeadlineMs: 3_600_000 });
    await site.counted(4);
    await site.register([await site.webhook({ observer })]);
    const args = ['drain', node, `--cache-dir=${plane.dir}/kubectl`];
    const drain = new Spawned(plane.binaries.kubectl as string, args, { kubeconfig: plane.kubeconfig });
    await drain.waitFor('the PodDisruptionBudget web needs 4 healthy pods and has 4');
    await eventually(() => expect(denials.length).toBeGreaterThanOrEqual(4));
    expect(denials[0]).toMatchObject({ reason: 'disruption-budget', verb: 'evict', protector: `${node}/web` });
    expect(await site.numbers()).toEqual({ available: 4, reserved: 0 });
    await roll();
    await eventually(() => expect(moved()).toBe(4));
    await drain.kill();
    expect(seen.fewest).toBe(3);
    expect(await site.events()).toContainEqual(
      expect.objectContaining({ type: 'Normal', reason: 'EvictionAwaitsBudget' }),
    );
  });

  it('gives up the last spare pod after a few tries, if the webhook may not list budgets', async (context) => {
    const { site, seen, roll, moved, denials, observer } = await setUp(context);
    // Half a minute into a cycle, which is after the turn of stalled deletions.
    const clock = jumpingClock(Math.floor(Date.now() / 180_000) * 180_000 + 30_000);
    const { kube: workers } = await site.limited([{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }]);
    site.aggregator({ requestDeadlineMs: 3000 });
    await site.counted(4);
    await site.register([await site.webhook({ workers, clock, observer })]);
    const [pod] = (await site.live()) as [string];
    const evict = () => site.kube.evict(site.ref(pod), { retry: false });
    for (let tries = 0; tries < 3; tries++) {
      await expect(evict()).rejects.toThrow(/^(?!.*PodProtector).*disruption budget/);
    }
    expect(denials).toEqual([]);
    clock.jump(15_000);
    await expect(evict()).rejects.toThrow('keeps its last spare pod for others');
    expect(denials).toMatchObject([{ reason: 'stalled', verb: 'evict' }]);
    await roll();
    // The retries come far more often than a reservation lapses.
    await eventually(async () => {
      await codeOf(evict());
      expect(moved()).toBe(4);
    });
    expect(seen.fewest).toBe(3);
  });

  it('is refused even if it is forced, as the server would, and is left to the server in dry-run mode', async (context) => {
    const { site } = await setUp(context);
    const [pod] = (await site.live()) as [string];
    await site.kube.patch(Pod, site.ref(pod), { metadata: { annotations: { [`${P}/force-delete`]: '' } } });
    await site.register([await site.webhook()]);
    const refusal = () => site.kube.evict(site.ref(pod), { retry: false }).catch((error) => error);
    const cause = { code: 429, status: { details: { causes: [{ reason: 'DisruptionBudget' }] } } };
    expect(await refusal()).toMatchObject({ ...cause, message: expect.stringContaining('admission webhook') });
    const review = evictionReview(site.namespace, pod);
    expect(await ask(site, await site.webhook({ dryRun: true }), review)).toMatchObject({ allowed: true });
    expect((await site.protector()).status).toBeUndefined();
  });

  it('is foreseen exactly when the server refuses it', async (context) => {
    // With no controller manager, a budget's status stays as the test writes it.
    const plane = await startControlPlane({ crds: [OUR_CRD] });
    context.onTestFinished(() => plane.stop());
    const counted = {
      observedGeneration: 1,
      expectedPods: 3,
      currentHealthy: 2,
      desiredHealthy: 2,
      disruptionsAllowed: 0,
    };
    const spare = { currentHealthy: 3, disruptionsAllowed: 1 };
    const always = { unhealthyPodEvictionPolicy: 'AlwaysAllow' } as const;
    const cases: Record<string, { spec?: object; status?: object }[]> = {
      'no budget': [],
      'a pod to spare': [{ status: spare }],
      'just enough': [{}],
      'too few': [{ status: { currentHealthy: 1 } }],
      'too few, but unhealthy pods may go': [{ spec: always, status: { currentHealthy: 1 } }],
      'none wanted and none healthy': [{ status: { currentHealthy: 0, desiredHealthy: 0 } }],
      'not counted yet': [{ status: { ...spare, observedGeneration: 0 } }],
      'another selector': [{ spec: { selector: { matchLabels: { app: 'db' } } } }],
      'an empty selector': [{ spec: { selector: {} } }],
      'no selector': [{ spec: { selector: undefined } }],
      'two budgets': [{ status: spare }, { spec: always, status: spare }],
    };
    const answers = await Promise.all(
      Object.entries(cases).map(async ([name, budgets]) => {
        const site = await Site.open(context, plane);
        const { kube, namespace } = site;
        for (const [index, { spec, status }] of budgets.entries()) {
          const draft = { metadata: site.ref(`b${index}`), spec: { selector: SELECTOR, minAvailable: 2, ...spec } };
          const budget = await kube.create(PodDisruptionBudget, draft);
          await kube.update(
            PodDisruptionBudget,
            { ...budget, status: { ...counted, ...status } },
            { subresource: 'status' },
          );
        }
        await Promise.all([site.addReadyPods(1, {}, 'ready'), site.addPod('pending'), site.addPod('unready')]);
        await kube.patch(Pod, site.ref('unready'), { status: { phase: 'Running' } }, { subresource: 'status' });
        const { items } = await kube.list(PodDisruptionBudget, { namespace });
        const compare = async (pod: Pod) => ({
          name: `${name}: ${pod.metadata.name}`,
          foreseen: budgetRefusal(pod, items) !== undefined,
          refused: (await codeOf(kube.evict(pod, { dryRun: true, retry: false }))) !== 200,
        });
        return Promise.all((await kube.list(Pod, { namespace })).items.map(compare));
      }),
    );
    expect(answers.flat().filter(({ foreseen, refused }) => foreseen !== refused)).toEqual([]);
    expect(answers.flat().filter(({ refused }) => refused)).toHaveLength(10);
  });
});
