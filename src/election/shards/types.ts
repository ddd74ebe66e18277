import type { Leadership } from '../term.ts';

/** What one replica at a time may hold: a shard, by its number, or the right to run the leader-only work. */
export type Part = number | 'leader';

/** One unbroken stretch of holding a part. `signal` aborts, and `guard` throws, once it is lost or released. */
export interface HeldPart extends Leadership {
  readonly part: Part;
  /** Aborts when the holder should drain: for a rebalance, a shutdown, or a loss. */
  readonly leaving: AbortSignal;
  /** Says that the holder has drained. Only then may another replica get the part. Call it after a loss too. */
  release(): void;
}

export interface ShardWork {
  /** Called with each batch of parts that this replica gains. */
  onGained(parts: readonly HeldPart[]): void;
  /** Called once for each distinct reason why this replica cannot join the group. */
  onError(error: Error): void;
}

export interface ReplicaView {
  readonly identity: string;
  readonly shards: readonly number[];
}

/** Who holds what, as this replica last saw it. */
export interface ShardView {
  /** `waiting` means that a plain leader holds the Lease. */
  readonly state: 'joining' | 'member' | 'waiting' | 'disagrees' | 'left';
  /** Why this replica takes nothing, while its state is `disagrees`. */
  readonly disagreement?: string;
  /** The identity of the replica that runs the leader-only work, or of the plain leader. */
  readonly leader: string | undefined;
  readonly replicas: readonly ReplicaView[];
  /** How many shards no replica holds. */
  readonly unassigned: number;
}
