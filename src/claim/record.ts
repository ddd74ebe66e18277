import { createHash } from 'node:crypto';
import type { KubeObject } from '../api/object.ts';

/** What a claim stores beside its label, as JSON in one annotation. */
export interface ClaimRecord {
  /** Identifies one claim on one object. The owner cannot do that, since several claims may share an owner. */
  readonly id: string;
  readonly owner: string;
  /** Others may take the object once they have seen the annotation unchanged for this long. */
  readonly ttlMs?: number | undefined;
  /** Counts up, so that each renewal changes the annotation. */
  readonly renewals?: number | undefined;
  /** The caller's key, by which the claim is found again. The fields below appear only with it. */
  readonly key?: string | undefined;
  /** A digest of the pool's selectors. One key may hold an object in each of several pools. */
  readonly pool?: string | undefined;
  /** Nobody has been given the object yet, since another may have been taken for the same key. */
  readonly pending?: true | undefined;
  /** The owner of the expired claim that this one replaced. */
  readonly takenFrom?: string | undefined;
}

/** A record that has yet to be written. */
export type ClaimTerms = Omit<ClaimRecord, 'id' | 'renewals' | 'takenFrom'>;

/** Each label has an annotation of its own, so pools with different labels can share objects. */
export function annotationKey(label: string): string {
  return label.includes('/') ? label.replace('/', '.claim.kinform.dev/') : `claim.kinform.dev/${label}`;
}

/** The label by which the server finds a key's claims. It has the annotation's name, and the key's digest as value. */
export const keyLabel = annotationKey;

/** Any text as a valid label value. Stored claims rest on it, so it must never change. */
export function digestOf(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 32);
}

/** Reads one label or annotation. Keys such as `constructor` are treated as ordinary keys. */
export function entryOf(object: KubeObject, map: 'labels' | 'annotations', key: string): string | undefined {
  const entries = object.metadata[map];
  return entries && Object.hasOwn(entries, key) ? entries[key] : undefined;
}

/**
 * Reads the claim's record. Returns undefined if the label or annotation is absent, or if the annotation is malformed
 * or names another owner than the label does.
 */
export function recordOf(object: KubeObject, label: string): ClaimRecord | undefined {
  const owner = entryOf(object, 'labels', label);
  const text = entryOf(object, 'annotations', annotationKey(label));
  if (owner === undefined || text === undefined) return undefined;
  try {
    const stored = JSON.parse(text);
    if (typeof stored.id !== 'string' || stored.owner !== owner) return undefined;
    return {
      id: stored.id,
      owner,
      ttlMs: positive(stored.ttlMs),
      renewals: positive(stored.renewals),
      key: textual(stored.key),
      pool: textual(stored.pool),
      pending: stored.pending === true || undefined,
      takenFrom: textual(stored.takenFrom),
    };
  } catch {
    return undefined;
  }
}

/** Who last had the use of a claimed object. A pending claim's owner never did. */
export function lastUserOf(object: KubeObject, label: string): string | undefined {
  const record = recordOf(object, label);
  return record?.pending ? record.takenFrom : entryOf(object, 'labels', label);
}

function textual(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

function positive(value: unknown): number | undefined {
  return typeof value === 'number' && value > 0 && value < Infinity ? value : undefined;
}
