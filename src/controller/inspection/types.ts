// What `controller.inspect` gives: plain data that JSON can carry.

import type { Freshness } from '../../cache/types.ts';
import type { ReconcileReason, TrackedRead } from '../types.ts';

/** What one controller in this process knows about one key. */
export interface Inspection {
  readonly controller: string;
  readonly key: string;
  /**
   * - `standby`: this process does not lead or does not hold the key's shard, or it has not started.
   * - `idle`: nothing asks for a run.
   * - `queued`: it is due, and waits for a worker.
   * - `delayed`: it waits for `nextRunAt`, after a failure, a `requeueAfterMs` or a debounce.
   * - `held`: it waits for what `waitingFor` names.
   */
  readonly state: 'standby' | 'idle' | 'queued' | 'delayed' | 'held' | 'running';
  /** With sharding: the key's shard, and the identity of the replica that was last seen to hold it, if any. */
  readonly shard?: number;
  readonly replica?: string;
  /** What a key that is `held` waits for, or why no worker starts one that is `queued`. */
  readonly waitingFor?: string;
  /** When a delayed run, such as a retry, is due. In ISO 8601. */
  readonly nextRunAt?: string;
  /** The reasons that the next run has so far. */
  readonly reasons: readonly ReconcileReason[];
  /** How many runs in a row have failed and been retried. */
  readonly failures: number;
  /**
   * Where the key's object stands with the primary cache. The reconciler is called only for one that is `cached`.
   * - `absent`: it does not exist, or the cache's selectors leave it out.
   * - `unwatched`: the cache does not watch its namespace.
   * - `filtered`, `filterFailed`: it is in the cache, and the controller's `filter` refuses it or throws.
   */
  readonly object: 'cached' | 'absent' | 'unwatched' | 'filtered' | 'filterFailed';
  /** The object's version in the cache. */
  readonly resourceVersion?: string;
  /** The state of the primary cache. */
  readonly cache: Freshness['state'];
  /** The reads that run the key again when their answer changes. */
  readonly tracks: readonly TrackedRead[];
  /** The run in progress and the last few, newest first. Only the keys that ran lately, or that fail, have any. */
  readonly runs: readonly InspectedRun[];
}

/** One run of a key. */
export interface InspectedRun {
  /** In ISO 8601. */
  readonly startedAt: string;
  readonly durationMs: number;
  readonly reasons: readonly ReconcileReason[];
  /** `terminal` is a TerminalError. A run that is `held` read from a cache that was behind, and is made again. */
  readonly outcome: 'running' | 'success' | 'error' | 'terminal' | 'held';
  readonly requeueAfterMs?: number;
  readonly error?: InspectedError;
  /** A line for each write through the context, such as `apply ConfigMap shop/web: skipped`. */
  readonly writes: readonly string[];
}

/** Why a run failed. */
export interface InspectedError {
  readonly name: string;
  /** It may quote an object's content. */
  readonly message: string;
  /** If the API server refused a request: which one, and the HTTP status. */
  readonly request?: string;
  readonly code?: number;
}
