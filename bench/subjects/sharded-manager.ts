// The operator of the rows on sharding and the fence. The benchmark takes its manifests, and a subject runs it.
import { silentLogger } from '../../src/core/logger.ts';
import { ConfigMap, type Kube, Manager } from '../../src/index.ts';

export const LEASE_NAME = 'bench';

const logger = { ...silentLogger, warn: console.warn, error: console.error };

export interface Operator {
  /** It holds the Lease and the keys. */
  readonly namespace: string;
  readonly fence: boolean;
}

export interface DeployedOperator extends Operator {
  /** Signs in as the service account of the operator's manifests. */
  readonly kubeconfig: string;
}

/** The shards and the timings are the defaults. */
export function shardedManager(kube: Kube, { namespace, fence }: Operator, identity?: string): Manager {
  const sharding = { namespace, name: LEASE_NAME, fence, identity };
  const manager = new Manager(kube, { namespaces: [namespace], sharding, logger });
  manager.needs(ConfigMap, ['list', 'watch', 'patch']);
  return manager;
}
