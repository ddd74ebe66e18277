import { isDeepStrictEqual } from 'node:util';
import { type Informer, type InformerFactory, type KubeObject, keyOf } from '../../index.ts';
import { PodProtector } from '../model/protector.ts';
import { protectorName } from './names.ts';
import type { Pair } from './plan.ts';
import type { AnyWorkloadKind } from './workloads.ts';

const METADATA = ['metadata.labels', 'metadata.finalizers', 'metadata.deletionTimestamp'] as const;

interface Source {
  readonly kind: AnyWorkloadKind;
  readonly informer: Informer<KubeObject, 'protector'>;
}

/**
 * Cached workloads and protectors, paired by the protector's key. Unselected workloads are held too: under a
 * server-side selector, one that lost its label would look the same as one that vanished.
 */
export class Pairs {
  readonly #protectors: Informer<PodProtector>;
  readonly #sources: readonly Source[];

  constructor(factory: InformerFactory, kinds: readonly AnyWorkloadKind[]) {
    this.#protectors = factory.informer(PodProtector, {
      select: [...METADATA, 'metadata.annotations', 'metadata.ownerReferences', 'spec'],
    });
    this.#sources = kinds.map((kind) => ({
      kind,
      informer: factory
        .informer(kind.resource, { select: [...METADATA, ...kind.select] as (typeof METADATA)[number][] })
        .addIndex('protector', (object) => protectorKey(kind, object)),
    }));
  }

  get(key: string): Pair {
    const [workload] = this.#sources.flatMap(({ kind, informer }) =>
      informer.byIndex('protector', key).map((object) => ({ kind, object })),
    );
    return { workload, protector: this.#protectors.get(key) };
  }

  /** Calls `listener` for every pair, then for each that changes. Returns a function that stops that. */
  subscribe(listener: (key: string, initial: boolean) => void): () => void {
    const follow = (informer: Informer<KubeObject>, key: (object: KubeObject) => string): (() => void) =>
      informer.subscribe({
        onAdd: (object, { initial }) => listener(key(object), initial),
        // Most updates are to a status, which is not cached.
        onUpdate: (before, after) => isDeepStrictEqual(content(before), content(after)) || listener(key(after), false),
        onDelete: (object) => listener(key(object), false),
      });
    const stops = [
      follow(this.#protectors, keyOf),
      ...this.#sources.map(({ kind, informer }) => follow(informer, (object) => protectorKey(kind, object))),
    ];
    return () => {
      for (const stop of stops) stop();
    };
  }
}

function protectorKey({ resource }: AnyWorkloadKind, { metadata }: KubeObject): string {
  return keyOf({ namespace: metadata.namespace, name: protectorName(resource, metadata.name) });
}

function content(object: KubeObject): object {
  return { ...object, metadata: { ...object.metadata, resourceVersion: '' } };
}
