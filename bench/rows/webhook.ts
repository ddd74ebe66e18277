import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { until } from '../../src/core/until.ts';
import {
  ApiError,
  type Kube,
  Namespace,
  Pod,
  PodDisruptionBudget,
  ValidatingWebhookConfiguration,
} from '../../src/index.ts';
import { PodProtector } from '../../src/protect/index.ts';
import { LOOPBACK } from '../../src/testing/ports.ts';
import { type Figure, medians } from '../figures.ts';
import { type Lab, NEVER, seedPods } from '../lab.ts';
import { appOf, namespaceOf } from '../stencil.ts';
import { type Subject, withSubject } from '../subject.ts';
import type { ProtectCommands } from '../subjects/protect.ts';
import { ROOT } from '../tools.ts';

const BURST = 500;
/** One more than the burst stays, so that each guard has a minimum to keep. */
const REPLICAS = BURST + 1;
const RETRY_MS = 100;
/** Evictions at once conflict with each other for minutes, so their time is only a lower bound past this. */
const PATIENCE_MS = 60_000;

const selectorOf = (workload: number): { matchLabels: { app: string } } => ({ matchLabels: { app: appOf(workload) } });

/** Asks for the removals, `width` at a time, and asks again for one that was turned away, until all are through. */
async function burst(
  kube: Kube,
  workload: number,
  width: number,
  remove: (pod: Pod) => Promise<unknown>,
): Promise<number> {
  const { items } = await kube.list(Pod, { namespace: namespaceOf(workload) });
  const began = performance.now();
  const insist = async (pod: Pod): Promise<unknown> => {
    for (;;) {
      try {
        return await remove(pod);
      } catch (error) {
        const passing = error instanceof ApiError && [409, 429, 500, 504].includes(error.code);
        if (!passing || performance.now() - began > 2 * PATIENCE_MS) throw error;
        await setTimeout(RETRY_MS);
      }
    }
  };
  const queue = items.slice(0, BURST).values();
  const work = async (): Promise<void> => {
    for (const pod of queue) await insist(pod);
  };
  await Promise.all(Array.from({ length: width }, work));
  const ms = performance.now() - began;
  const left = (await kube.list(Pod, { namespace: namespaceOf(workload) })).items.filter(
    (pod) => !pod.metadata.deletionTimestamp,
  );
  if (left.length !== REPLICAS - BURST) throw new Error(`${left.length} pods are left after the burst`);
  return ms;
}

/** The budget's status is written here, as the disruption controller would, so that no controller competes for it. */
async function evictions(kube: Kube, workload: number, width: number, signal?: AbortSignal): Promise<{ ms: number }> {
  const metadata = { namespace: namespaceOf(workload), name: 'budget' };
  const budget = await kube.create(PodDisruptionBudget, {
    metadata,
    spec: { minAvailable: 1, selector: selectorOf(workload) },
  });
  const status = {
    observedGeneration: 1,
    disruptionsAllowed: BURST,
    currentHealthy: REPLICAS,
    desiredHealthy: 1,
    expectedPods: REPLICAS,
  };
  await kube.patch(PodDisruptionBudget, budget, { status }, { subresource: 'status' });
  return { ms: await burst(kube, workload, width, (pod) => kube.evict(pod, { retry: false, signal })) };
}

async function deletions(
  kube: Kube,
  workload: number,
  subject: Subject<ProtectCommands>,
): Promise<{ ms: number; writes: number }> {
  const before = await subject.call('statusWrites');
  const ms = await burst(kube, workload, BURST, (pod) => kube.delete(Pod, pod, { retry: false }));
  const writes = (await subject.call('statusWrites')) - before;
  if (writes === 0) throw new Error('the webhook reserved nothing');
  return { ms, writes };
}

/** Asks for the deletions at once, of a workload that can spare no pod. Resolves with the time to the last refusal. */
async function denials(kube: Kube, workload: number, subject: Subject<ProtectCommands>): Promise<number> {
  const namespace = namespaceOf(workload);
  await kube.patch(PodProtector, { namespace, name: 'protector' }, { spec: { minAvailable: REPLICAS } });
  const pods = (await kube.list(Pod, { namespace })).items.slice(0, BURST);
  const before = await subject.call('loggedDenials');
  const began = performance.now();
  const outcomes = await Promise.allSettled(pods.map((pod) => kube.delete(Pod, pod, { retry: false })));
  const ms = performance.now() - began;
  const denied = outcomes.filter(({ status }) => status === 'rejected').length;
  const logged = (await subject.call('loggedDenials')) - before;
  if (denied !== BURST || logged !== BURST) throw new Error(`${denied} deletions were denied, and ${logged} logged`);
  return ms;
}

async function register(lab: Lab, kube: Kube, port: number | undefined): Promise<void> {
  await kube.create(ValidatingWebhookConfiguration, {
    metadata: { name: 'bench' },
    webhooks: [
      {
        name: 'bench.example.com',
        clientConfig: { url: `https://${LOOPBACK}:${port}/default`, caBundle: btoa(lab.plane.ca) },
        rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['DELETE'], resources: ['pods'] }],
        admissionReviewVersions: ['v1'],
        sideEffects: 'NoneOnDryRun',
      },
    ],
  });
  // The server takes up a new webhook within moments, and says nothing when it has.
  await setTimeout(1000);
}

/** Even workloads have a protector, and odd ones a budget. Each measurement has its own. */
export async function webhook(lab: Lab): Promise<Figure[]> {
  const { plane, serving } = lab;
  const runs = Math.min(lab.runs, 3);
  const workloads = 2 * runs + 2;
  const kube = await plane.connect({ rateLimit: { qps: 10_000, burst: 10_000 } });
  await plane.installCrd(join(ROOT, 'chart/crds/podprotectors.yaml'));
  await seedPods(lab, workloads * REPLICAS, REPLICAS);
  for (let workload = 0; workload < workloads; workload++) {
    const metadata = { namespace: namespaceOf(workload), name: 'protector' };
    await kube.create(Namespace, { metadata: { name: metadata.namespace } });
    const spec = { minAvailable: 1, minReadySeconds: 0, selector: selectorOf(workload) };
    if (workload % 2 === 0) await kube.create(PodProtector, { metadata, spec });
  }
  return withSubject<ProtectCommands, Figure[]>(lab, 'protect', async (subject) => {
    await subject.call('aggregate', plane.kubeconfig, workloads / 2);
    await until('the counts', async () => (await kube.list(PodProtector)).items.every(({ status }) => status), NEVER);
    await register(
      lab,
      kube,
      await subject.call('admit', plane.kubeconfig, { certFile: serving.certFile, keyFile: serving.keyFile }),
    );
    let workload = 0;
    const { ours, budget } = await medians(runs, {
      ours: () => deletions(kube, workload++, subject),
      budget: () => evictions(kube, workload++, 1),
    });
    const deniedMs = await denials(kube, workload, subject);
    const patience = AbortSignal.timeout(PATIENCE_MS);
    const atOnce = await evictions(kube, workload + 1, BURST, patience).catch((error) => {
      if (!patience.aborted) throw error;
      return { ms: PATIENCE_MS };
    });
    const versus = (name: string, { ms }: { ms: number }): Figure => ({
      name: 'Webhook: time for 500 deletions',
      unit: 'ms',
      ours: ours.ms,
      peer: { name, value: ms },
      target: { atMost: 1 },
    });
    return [
      {
        name: 'Webhook: status writes for 500 deletions',
        unit: 'count',
        ours: ours.writes,
        target: { atMost: BURST / 10 },
      },
      versus(`evictions at once${patience.aborted ? ', stopped unfinished' : ''}`, atOnce),
      versus('evictions one by one', budget),
      {
        name: 'Webhook: time for 500 logged denials',
        unit: 'ms',
        ours: deniedMs,
        peer: { name: '500 allowed deletions', value: ours.ms },
      },
    ];
  });
}
