// The decisions behind "no key in two places" and "no late write stored".
import type { Lease } from 'kinform';
import type { Stamp } from './journal.ts';
import { holdingsOf } from './lease.ts';

/**
 * Says whether a run that has not returned counts as being at work. It does while its guard passes, and afterwards for
 * as long as the Lease promises that no other replica begins. A run that outlasts that, as in a frozen process, is
 * beyond what any Lease can prevent, and is judged by its writes alone.
 */
export class RunPresence {
  readonly #guard: () => void;
  readonly #marginMs: number;
  #passedAt = -Infinity;

  constructor(guard: () => void, timings: { readonly leaseDurationMs: number; readonly renewDeadlineMs: number }) {
    this.#guard = guard;
    this.#marginMs = timings.leaseDurationMs - timings.renewDeadlineMs;
  }

  /** `at` must be read before this call, so that a freeze between the two cannot date a valid right too late. */
  counts(at: number): boolean {
    try {
      this.#guard();
      this.#passedAt = at;
      return true;
    } catch {
      return at < this.#passedAt + this.#marginMs;
    }
  }
}

/**
 * Takes a key's writes in the order in which they were stored, and returns how often the term changed. Throws if one
 * was stored after a write of a later term, or came from a replica that the Lease did not give the shard.
 */
export function checkOrder(key: string, stamps: readonly Stamp[]): number {
  let newest: Stamp | undefined;
  let changes = 0;
  for (const stamp of stamps) {
    if (!stamp.term) throw new Error(`${stamp.by} wrote to ${key} without holding its shard`);
    if (stamp.term === newest?.term) continue;
    if (newest && stamp.leaseVersion < newest.leaseVersion) {
      throw new Error(`a late write was stored: ${stamp.by} wrote to ${key} after ${newest.by} had, in a later term`);
    }
    if (newest) changes++;
    newest = stamp;
  }
  return changes;
}

/** Whether `lease` shows that the stamp's term is over. A Lease that is older than the stamp shows nothing. */
export function hasEnded({ term, leaseVersion }: Stamp, lease: Lease): boolean {
  return Number(lease.metadata.resourceVersion) >= leaseVersion && !holdingsOf(lease).some((it) => it.term === term);
}

/** The writes that a proxy passed on to the server after their term had ended. */
export class LateWrites {
  refused = 0;

  /** Throws if the server stored the write. An answer that is neither a success nor a refusal, or none, shows nothing. */
  answered({ by, term }: Stamp, status: number | undefined): void {
    if (status === 403) this.refused++;
    else if (status !== undefined && status < 300) {
      throw new Error(`a late write was stored: ${by} sent it in the term ${term}, which had ended when it arrived`);
    }
  }
}
