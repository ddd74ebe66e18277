import { isDeepStrictEqual } from 'node:util';
import { type Informer, type InformerFactory, type KubeObject, keyOf } from '../../index.ts';
import { PodProtector } from '../model/protector.ts';
import { protectorName } from './names.ts';
import type { Pair } from './plan.ts';
import type { AnyWorkloadKind } from './workloads.ts';

const METADATA = ['metadata.labels', 'metadata.finalizers', 'metadata.deletionTimestamp'] as const;

interface WorkloadCache {
  readonly kind: AnyWorkloadKind;
  readonly informer: Informer<KubeObject, 'protector'>;
}

/**
 * Cached workloads and protectors, paired by the protector's key. Unselected workloads are held too: under a
 * server-side selector, one that lost its label would look the same as one that vanished.
 */
export class Pairs {
  readonly protectors: Informer<PodProtector>;
  readonly workloads: readonly WorkloadCache[];

  constructor(factory: InformerFactory, kinds: readonly AnyWorkloadKind[]) {
    this.protectors = factory.informer(PodProtector, {
      select: [...METADATA, 'metadata.annotations', 'metadata.ownerReferences', 'spec'],
    });
    this.workloads = kinds.map((kind) => ({
      kind,
      informer: factory
        .informer(kind.resource, { select: [...METADATA, ...kind.select] as (typeof METADATA)[number][] })
        .addIndex('protector', (object) => protectorKey(kind, object)),
    }));
  }

  get(key: string): Pair {
    const [workload] = this.workloads.flatMap(({ kind, informer }) =>
      informer.byIndex('protector', key).map((object) => ({ kind, object })),
    );
    return { workload, protector: this.protectors.get(key) };
  }
}

export function protectorKey({ resource }: Pick<AnyWorkloadKind, 'resource'>, { metadata }: KubeObject): string {
  return keyOf({ namespace: metadata.namespace, name: protectorName(resource, metadata.name) });
}

/** Most updates are to a status, which is not cached. */
export function contentChanged(before: KubeObject, after: KubeObject): boolean {
  const { resourceVersion } = after.metadata;
  return !isDeepStrictEqual({ ...before, metadata: { ...before.metadata, resourceVersion } }, after);
}
