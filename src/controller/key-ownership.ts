// Which keys a process may run: all of them while it leads, or those of the shards that it holds.
import type { WriteRight } from '../core/abort.ts';

/** The right to run a key. Its signal aborts when work in progress must end at once. */
export interface RunRight extends WriteRight {
  /** Aborts when the key is due to be handed over. */
  readonly leaving?: AbortSignal;
  /** Aborts when a handover will wait no longer for the runs in progress. */
  readonly overdue?: AbortSignal;
  /** Keeps the key from being handed over until `work` has settled. */
  holdUntil?(work: Promise<unknown>): void;
}

/** Undefined for a key that is another replica's, or is being handed over. */
export type KeyOwnership = (key: string) => RunRight | undefined;
