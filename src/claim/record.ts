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
}

/** Each label has an annotation of its own, so pools with different labels can share objects. */
export function annotationKey(label: string): string {
  return label.includes('/') ? label.replace('/', '.claim.kinform.dev/') : `claim.kinform.dev/${label}`;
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
    return { id: stored.id, owner, ttlMs: positive(stored.ttlMs), renewals: positive(stored.renewals) };
  } catch {
    return undefined;
  }
}

function positive(value: unknown): number | undefined {
  return typeof value === 'number' && value > 0 && value < Infinity ? value : undefined;
}
