import type { KubeObject } from '../api/object.ts';

/** What a claim stores beside its label, as JSON in one annotation. */
export interface ClaimRecord {
  /** Unique to one claim on one object, which the owner need not be. */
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

/** A label or an annotation. Keys such as `constructor` are ordinary keys. */
export function entryOf(object: KubeObject, map: 'labels' | 'annotations', key: string): string | undefined {
  const entries = object.metadata[map];
  return entries && Object.hasOwn(entries, key) ? entries[key] : undefined;
}

/** The record behind the label. An annotation that is garbled, or left over from another owner, is none. */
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
