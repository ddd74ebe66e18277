// The API server cannot make two objects change together, so a key gets its one object in two steps.
//
// 1. A process writes a pending claim for the key on a free object. Nobody uses a pending claim.
// 2. Any process may confirm a pending claim, if a consistent list that began after the claim was written shows no other
//    claim for the key. If the list shows several, it withdraws all but one, and lists again.
//
// Two claims can never both stand confirmed: the list that allowed the younger one would have shown the older.
import type { KubeObject } from '../api/object.ts';
import type { Grant } from './acquire.ts';
import { notStoredError } from './errors.ts';
import { guardedPatch, readObject, type Target } from './guarded-patch.ts';
import type { Members } from './members.ts';
import { recordPatch, renewPatch } from './patches.ts';
import { type ClaimRecord, type ClaimTerms, digestOf, entryOf, keyLabel, recordOf } from './record.ts';
import { withdraw } from './release.ts';

/** The pending claim of a process that crashed expires like any other, even in a pool whose claims otherwise do not. */
const PENDING_TTL_MS = 60_000;
/** This keeps a list's URL at about 2 KB. */
const MAX_KEYS_IN_SELECTOR = 50;

interface Stored<T> {
  readonly object: T;
  readonly record: ClaimRecord;
}

/** Reads and writes the claims that have a key. */
export class KeyResolver<T extends KubeObject> {
  readonly #target: Target<T>;
  readonly #members: Members<T>;
  readonly #ttlMs: number | undefined;

  constructor(target: Target<T>, members: Members<T>, ttlMs: number | undefined) {
    this.#target = target;
    this.#members = members;
    this.#ttlMs = ttlMs;
  }

  pendingTerms(owner: string, key: string): ClaimTerms {
    return { owner, ttlMs: PENDING_TTL_MS, key, pool: this.#members.digest, pending: true };
  }

  /**
   * The key for which this pool has the object. The object may have left the pool's selector since it was claimed, or
   * the selector may have changed, but not both. A terminating object is of no more use to its key.
   */
  claimKeyOf(object: T): string | undefined {
    const { label } = this.#target;
    if (!entryOf(object, 'labels', keyLabel(label)) || object.metadata.deletionTimestamp) return undefined;
    const record = recordOf(object, label);
    return record?.pool === this.#members.digest || this.#members.includes(object) ? record?.key : undefined;
  }

  /** The claimed objects that bear the label of one of these keys. With many keys, those that bear any key's. */
  list(keys: readonly string[], signal: AbortSignal): Promise<T[]> {
    const { label } = this.#target;
    const values = keys.length > MAX_KEYS_IN_SELECTOR ? '' : ` in (${keys.map(digestOf).join(',')})`;
    const labelSelector = `${label},${keyLabel(label)}${values}`;
    return this.#members.list({ labelSelector }, signal);
  }

  /** Whether the claim that `held` shows still stands for its key. One object costs the server less than a list. */
  async stands(held: T, key: string, signal: AbortSignal): Promise<boolean> {
    const { label } = this.#target;
    const object = await readObject(this.#target, held, held.metadata.uid, { signal });
    return !!object && this.claimKeyOf(object) === key && recordOf(object, label)?.id === recordOf(held, label)?.id;
  }

  /**
   * Leaves the key with at most one claim, and returns it confirmed and renewed. `writtenId` names a claim that is
   * known to have been written before this call.
   */
  async resolve(key: string, writtenId: string | undefined, signal: AbortSignal): Promise<Grant<T> | undefined> {
    for (let knownId = writtenId; ; ) {
      const [kept, ...others] = await this.#claimsOf(key, signal);
      if (!kept) return undefined;
      await Promise.all(others.filter(({ record }) => record.pending).map((other) => this.#withdraw(other, signal)));
      const usable = !kept.record.pending || (others.length === 0 && kept.record.id === knownId);
      const grant = usable ? await this.#confirmOrRenew(kept, signal) : undefined;
      if (grant) return grant;
      knownId = kept.record.id;
    }
  }

  /**
   * The claim to keep comes first. A confirmed claim of this pool outranks one that a pool with an overlapping selector
   * made later. Every process sorts pending claims alike, so that they do not withdraw each other's choice.
   */
  async #claimsOf(key: string, signal: AbortSignal): Promise<Stored<T>[]> {
    const tier = ({ pending, pool }: ClaimRecord): number => (pending ? 2 : Number(pool !== this.#members.digest));
    const rank = ({ record }: Stored<T>): string => `${tier(record)} ${record.id}`;
    return (await this.list([key], signal))
      .filter((object) => this.claimKeyOf(object) === key)
      .map((object) => ({ object, record: recordOf(object, this.#target.label) as ClaimRecord }))
      .sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
  }

  async #withdraw({ object, record }: Stored<T>, signal: AbortSignal): Promise<void> {
    const removal = await withdraw(this.#target, { object, record, takenFrom: record.takenFrom }, signal);
    this.#members.learn(object, removal.object);
  }

  /** Confirms a pending claim, or renews one that expires. Returns undefined if the claim has ended. */
  async #confirmOrRenew(
    { object: seen, record: listed }: Stored<T>,
    signal: AbortSignal,
  ): Promise<Grant<T> | undefined> {
    const { kube, label } = this.#target;
    const { id, takenFrom } = listed;
    const sentAt = kube.clock.monotonic();
    if (!listed.pending && listed.ttlMs === undefined) return { object: seen, record: listed, sentAt, takenFrom };
    const plan = (current: T): ReturnType<typeof renewPatch> => {
      const record = recordOf(current, label);
      if (record?.id !== id || !record.pending) return renewPatch(current, label, id);
      // Others time a claim anew only when its id or its count of renewals changes.
      const renewals = this.#ttlMs && (record.renewals ?? 0) + 1;
      return recordPatch(current, label, { ...record, pending: undefined, ttlMs: this.#ttlMs, renewals });
    };
    const { written, object } = await guardedPatch(this.#target, seen, plan, { signal });
    this.#members.learn(seen, object);
    if (!written) return undefined;
    const record = recordOf(object, label);
    if (record?.id !== id || record.pending) throw notStoredError(object, label);
    return this.claimKeyOf(object) === listed.key ? { object, record, sentAt, takenFrom } : undefined;
  }
}
