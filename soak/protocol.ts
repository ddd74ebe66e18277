// What the soak and its replicas agree on.
import type { KubeObject } from 'kinform';

export const NAMESPACES = { apps: 'apps', pool: 'pool', guarded: 'guarded', sharded: 'sharded' } as const;
/** The API server's, kept short so that unused reservations are released within a round. */
export const REQUEST_TIMEOUT_MS = 8000;
export const CLIENT_TIMINGS = { healthTimeoutMs: 4000, requestTimeoutMs: REQUEST_TIMEOUT_MS };
export const LEASE_TIMINGS = { leaseDurationMs: 4000, renewDeadlineMs: 3000, retryPeriodMs: 500 };

export type CacheName = 'apps' | 'deployments' | 'pods' | 'pods by events' | 'pods by index' | 'pool';

export interface Usage {
  /** Heap and buffers after a collection. */
  readonly bytes: number;
  /** Open descriptors, of which sockets are the ones that come and go. */
  readonly sockets: number;
  readonly timers: number;
}

export type Command = 'claim' | 'rest' | 'report';

export type Message =
  | { readonly type: 'ready'; readonly webhookPort?: number }
  /** A cache that is not synced is absent. */
  | { readonly type: 'caches'; readonly caches: Partial<Record<CacheName, readonly KubeObject[]>> }
  /** The claim was in force at the time `at`, as far as its holder could tell. */
  | { readonly type: 'holding'; readonly uid: string; readonly claim: string; readonly at: number }
  /** The run was at work at the time `at`. */
  | { readonly type: 'running'; readonly key: string; readonly run: string; readonly at: number }
  | { readonly type: 'usage'; readonly usage: Usage };

/** From a replica to the soak. */
export function send(message: Message): void {
  process.send?.(message);
}
