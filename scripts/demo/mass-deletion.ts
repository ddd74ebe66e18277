import { ApiError, Namespace, Pod } from 'kinform';
import { Aggregator, PodProtector, Webhook } from 'kinform/protect';
import { until } from '../../src/core/until.ts';
import { httpsOptions, registerWebhook } from '../local-webhook.ts';
import { Relay } from '../relay.ts';
import type { Scene, Stage } from './scene.ts';

const NAMESPACE = 'bank';
const LABELS = { app: 'ledger' };
const PODS = 20;
const MINIMUM = 15;

export const massDeletion: Scene = {
  title: 'A mass deletion, stopped',
  async play(stage: Stage): Promise<void> {
    const { plane, kube, signal } = stage;
    await kube.create(Namespace, { metadata: { name: NAMESPACE } }, { signal });
    await plane.installCrd(new URL('../../chart/crds/podprotectors.yaml', import.meta.url), { signal });
    const over = new AbortController();
    const aggregator = new Aggregator({ core: kube, defaults: { aggregationRateMillis: 100 } });
    const webhook = new Webhook({ core: kube, workers: kube, https: await httpsOptions(plane) });
    const relay = await Relay.to();
    try {
      await webhook.start({ signal });
      relay.targets = [webhook.ports.https as number];
      await registerWebhook(kube, { namespace: NAMESPACE, relay, ca: plane.ca });
      await Promise.all([aggregator.run({ signal: over.signal }), story(stage).finally(() => over.abort())]);
    } finally {
      relay.stop();
      await webhook.stop();
    }
  },
};

async function story({ kube, screen, signal }: Stage): Promise<void> {
  screen.say(`> Starting ${PODS} pods, under a PodProtector with minAvailable ${MINIMUM}.`);
  const protector = await kube.create(PodProtector, {
    metadata: { namespace: NAMESPACE, name: 'ledger' },
    spec: { selector: { matchLabels: LABELS }, minAvailable: MINIMUM, minReadySeconds: 0 },
  });
  const spec = { containers: [{ name: 'ledger', image: 'example.com/ledger:1' }] };
  const pods = await Promise.all(
    Array.from({ length: PODS }, (_, index) =>
      kube.create(Pod, { metadata: { namespace: NAMESPACE, name: `ledger-${index}`, labels: LABELS }, spec }),
    ),
  );
  const counted = async (): Promise<boolean> =>
    (await kube.get(PodProtector, protector)).status?.summary.aggregatedAvailableReplicas === PODS;
  await until('the pods to be counted', counted, signal);

  screen.say(`> A slip of the hand: deleting all ${PODS} at once.`);
  const results = await Promise.allSettled(pods.map((pod) => kube.delete(Pod, pod, { retry: false, signal })));
  const denials = results.flatMap((result) => (result.status === 'rejected' ? result.reason : []));
  const other = denials.find((error) => !(error instanceof ApiError));
  if (other) throw other;
  screen.say(`${PODS - denials.length} deletions admitted, ${denials.length} denied: ${denials[0]?.status.message}`);

  const { items } = await kube.list(Pod, { namespace: NAMESPACE, signal });
  const left = items.filter(({ metadata }) => !metadata.deletionTimestamp).length;
  if (left !== MINIMUM) throw new Error(`${left} pods are left, not ${MINIMUM}`);
  screen.say(`> The server agrees: ${left} pods are still running.`);
}
