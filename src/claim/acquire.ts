import { randomUUID } from 'node:crypto';
import type { KubeObject } from '../api/object.ts';
import { isOutage, mayHaveHappened } from '../client/errors.ts';
import type { JsonPatchOperation } from '../client/options.ts';
import { notStoredError } from './errors.ts';
import { persist } from './failures.ts';
import { guardedPatch, type Target } from './guarded-patch.ts';
import { renewPatch, takePatch } from './patches.ts';
import { type ClaimRecord, type ClaimTerms, entryOf, keyLabel, lastUserOf, recordOf } from './record.ts';
import { giveBack, withdraw } from './release.ts';

/** How long a write with no response may still take effect. The server abandons a request after 60 s. */
const MAX_IN_FLIGHT_MS = 65_000;

export interface AcquireOptions<T> {
  readonly terms: ClaimTerms;
  /** Read the object before writing to it. */
  readonly readFirst: boolean;
  /** Ends the attempt even while its outcome is unknown. */
  readonly signal: AbortSignal;
  /** Returns false once the caller has stopped waiting. The attempt then only resolves writes that it already sent. */
  wanted(): boolean;
  claimable(object: T): boolean;
  onFailure(error: Error): void;
}

export interface Grant<T> {
  readonly object: T;
  readonly record: ClaimRecord;
  /** When the latest record was first sent, in monotonic time. No other process can have seen it earlier. */
  readonly sentAt: number;
  readonly takenFrom: string | undefined;
}

export type Acquisition<T> =
  ({ readonly won: true } & Grant<T>) | { readonly won: false; readonly object: T | undefined };

/**
 * Tries to claim one object until the outcome is certain. A write that got no response may still take effect while the
 * object keeps the resourceVersion that the write names. So the write is sent again until that version has changed.
 * Then either the object shows our claim id, or no copy of the write can ever succeed.
 */
export async function acquire<T extends KubeObject>(
  target: Target<T>,
  seen: T,
  { terms, readFirst, signal, wanted, claimable, onFailure }: AcquireOptions<T>,
): Promise<Acquisition<T>> {
  const { label } = target;
  const { clock } = target.kube;
  const { owner, ttlMs, key } = terms;
  let record: ClaimRecord = { id: randomUUID(), ...terms };
  const isOurs = (object: T): boolean => recordOf(object, label)?.id === record.id;
  let sentVersion: string | undefined;
  let sentAt = 0;
  let mayLandUntil = -Infinity;
  let roundAt = 0;
  let renewing = false;
  let takenFrom: string | undefined;

  const plan = (object: T): JsonPatchOperation[] | undefined => {
    if (isOurs(object)) {
      // If our write is discovered late, renew the claim first, or it would expire soon after the caller gets it.
      if (ttlMs === undefined || !wanted() || clock.monotonic() - sentAt < ttlMs / 3) return undefined;
      renewing = true;
      return renewPatch(object, label, record.id);
    }
    if (object.metadata.resourceVersion !== sentVersion) {
      if (!wanted() || !claimable(object)) return undefined;
      sentVersion = object.metadata.resourceVersion;
      sentAt = clock.monotonic();
      takenFrom = lastUserOf(object, label);
      // An id is stored at most once. If a withdrawn claim came back under its id, a delayed write could confirm it.
      record = { id: randomUUID(), ...terms, ...(key && { takenFrom }) };
    }
    return takePatch(object, label, record);
  };
  const retryIf = (error: Error): boolean => {
    if (sentVersion !== undefined && isOutage(error) && mayHaveHappened(error))
      mayLandUntil = clock.monotonic() + MAX_IN_FLIGHT_MS;
    onFailure(error);
    return isOutage(error) || (roundAt < mayLandUntil && !target.kube.closed.aborted);
  };

  return persist<Acquisition<T>>(clock, { signal, retryIf }, async (round, failures) => {
    if (mayLandUntil === -Infinity && !wanted()) return { won: false, object: seen };
    roundAt = clock.monotonic();
    const options = { signal: round, readFirst: readFirst || failures > 0 };
    const { written, object } = await guardedPatch(target, seen, plan, options);
    if (written && renewing) sentAt = roundAt;
    if (object && isOurs(object)) {
      if (!key || entryOf(object, 'labels', keyLabel(label))) return { won: true, object, record, sentAt, takenFrom };
      // Without its label the claim could never be found again.
      await withdraw(target, { object, record, takenFrom }, signal);
      throw notStoredError(object, keyLabel(label));
    }
    if (!written) return { won: false, object };
    // The server stored our label but not its record. Such a label never expires, so remove it: otherwise each
    // attempt would take one more object out of the pool for good.
    if (entryOf(object, 'labels', label) === owner && !recordOf(object, label)) await giveBack(target, object, signal);
    throw notStoredError(object, label);
  });
}
