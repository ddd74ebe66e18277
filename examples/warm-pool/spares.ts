import { Deployment, type Kube, Pod, Pool } from 'kinform';

export const LABEL = 'claimed-by';

export interface SpareOptions {
  readonly namespace: string;
  readonly name: string;
  /** How many unclaimed pods to keep ready. */
  readonly spare: number;
  readonly image: string;
}

/** The Deployment's selector excludes claimed pods. So a claim takes a pod out of it, and it starts another. */
export async function keepSpares(kube: Kube, { namespace, name, spare, image }: SpareOptions): Promise<void> {
  const labels = { pool: name };
  await kube.apply(Deployment, {
    metadata: { namespace, name },
    spec: {
      replicas: spare,
      selector: { matchLabels: labels, matchExpressions: [{ key: LABEL, operator: 'DoesNotExist' }] },
      template: { metadata: { labels }, spec: { containers: [{ name: 'sandbox', image }] } },
    },
  });
}

export function poolOfSpares(kube: Kube, { namespace, name }: SpareOptions, ttlMs?: number): Pool<Pod> {
  const selector = { matchLabels: { pool: name } };
  return new Pool(kube, Pod, { namespace, selector, label: LABEL, eligible: isReady, ttlMs });
}

/** A pod that has finished may still have its Ready condition. */
function isReady({ status }: Pod): boolean {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  return status?.phase === 'Running' && ready?.status === 'True';
}
