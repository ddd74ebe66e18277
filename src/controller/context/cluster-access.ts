// How a context's reads and writes reach a cluster: directly in the controller's own, and with some care in another.
import type { KubeObject } from '../../api/object.ts';
import type { ManagedCluster } from '../clusters/cluster.ts';
import { declareOnFirstUse } from '../definition.ts';
import type { OwnerOptions, Watchable } from '../types.ts';
import type { Owner } from './ownership.ts';
import { declaredCaches } from './reads.ts';
import type { Run } from './run.ts';

type Source = Watchable<KubeObject>;

export interface ClusterAccess {
  readonly run: Run;
  /** Undefined in a run without an object. */
  readonly reconciled: KubeObject | undefined;
  readonly isReady: () => boolean;
  /** Returns `source` if it may be read now, and otherwise puts the run off. */
  readonly readable: (source: Source) => Source;
  readonly call: <R>(work: () => Promise<R>) => Promise<R>;
  /** `call`, for a write that makes a child of the reconciled object unless its options say otherwise. */
  readonly withOwner: <R>(options: OwnerOptions | undefined, write: (owner?: Owner) => Promise<R>) => Promise<R>;
}

export function ownAccess(run: Run, owner: Owner | undefined): ClusterAccess {
  return {
    run,
    reconciled: owner?.object,
    isReady: () => true,
    readable: (source) => source,
    call: (work) => work(),
    withOwner: (_, write) => write(owner),
  };
}

export function accessTo(own: Run, owner: Owner | undefined, cluster: ManagedCluster): ClusterAccess {
  const home = own.definition.cluster;
  if (cluster === home) return ownAccess(own, owner);
  const { run, link, call, checkSynced } = own.visits.visit(own, cluster);
  return {
    run,
    reconciled: owner?.object,
    isReady: () => {
      // Every start of a process would otherwise pass for an outage.
      if (link.health === 'starting' && !own.worker.hasEnded) own.putOff([link.started]);
      return own.visits.isReady(link);
    },
    readable: (source) => {
      if (!('subscribe' in source)) declareOnFirstUse(run.definition, source);
      for (const cache of declaredCaches(run.definition.caches, source)) checkSynced(cache);
      return source;
    },
    call,
    withOwner: async (options, write) => {
      if (!owner || options?.owner === false) return call(() => write());
      // An owner reference to another cluster would have the garbage collector delete the child at once.
      const marked = { ...owner, byLabel: true, cluster: home.id ?? (await home.identify(run.signal)) };
      return call(() => write(marked));
    },
  };
}
