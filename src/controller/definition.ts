import type { KubeObject } from '../api/object.ts';
import type { Access } from '../client/options.ts';
import type { PacingOptions } from '../queue/options.ts';
import type { Cache } from './caches.ts';
import type { Predicate } from './predicates.ts';
import type { Gone, KeyContext, ReconcileContext, Reconciler } from './types.ts';

/** A cache whose events put keys in the queue. */
export interface Trigger {
  readonly cache: Cache;
  readonly when: Predicate;
  readonly keysOf: (object: KubeObject) => readonly string[];
}

/** Verbs on a resource. `namespaces` is asked at start, and undefined means all. */
export interface Need extends Pick<Access, 'resource' | 'subresource' | 'name'> {
  readonly verbs: readonly string[];
  readonly namespaces: () => readonly string[] | undefined;
  /** Only some reconcilers use it, so its lack does not stop the start. */
  readonly optional?: boolean;
}

/** All that was declared about one controller. */
export interface Definition {
  readonly name: string;
  readonly primary: Cache;
  readonly concurrency: number;
  readonly timeoutMs: number;
  readonly catchUpTimeoutMs: number;
  readonly fieldManager: string;
  readonly pacing: PacingOptions;
  /** Every cache that its context may read. */
  readonly caches: Set<Cache>;
  /** The caches given to `owns`, which are indexed by their objects' controllers. */
  readonly children: Set<Cache>;
  readonly triggers: Trigger[];
  readonly needs: Need[];
  readonly finalizers: Map<string, Reconciler<KubeObject, ReconcileContext>>;
  reconcile?: Reconciler<KubeObject, ReconcileContext>;
  onGone?: Reconciler<Gone<KubeObject>, KeyContext>;
}
