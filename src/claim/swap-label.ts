import type { ObjectRef } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { checkKnown } from '../core/options.ts';
import { checkLabel, checkValue } from '../labels/label.ts';
import { notStoredError } from './errors.ts';
import { guardedPatch, readObject } from './guarded-patch.ts';
import { labelPatch } from './patches.ts';
import { entryOf } from './record.ts';

export interface SwapLabelOptions {
  readonly label: string;
  /** The value that the label must have. Leave it out to require that the label is absent. */
  readonly from?: string | undefined;
  /** The new value; `null` removes the label. */
  readonly to: string | null;
  readonly signal?: AbortSignal | undefined;
}

export type SwapLabelResult<T> =
  | { readonly won: true; readonly object: T }
  /** The label had the value `actual` instead; undefined means that it was absent. */
  | { readonly won: false; readonly reason: 'mismatch'; readonly actual: string | undefined; readonly object: T }
  /** The object was deleted, or replaced by another of the same name. */
  | { readonly won: false; readonly reason: 'gone' };

/**
 * Changes a label only if it is absent, or only if it has the value `from`. The server checks that and the UID.
 * Any failure but a lost race is thrown. After a ConnectionError, a TimeoutError or a 5xx, the change may have happened.
 */
export async function swapLabel<T extends KubeObject>(
  kube: Kube,
  resource: Resource<T>,
  ref: ObjectRef,
  options: SwapLabelOptions,
): Promise<SwapLabelResult<T>> {
  checkKnown('swapLabel', options, ['label', 'from', 'to', 'signal']);
  const { label, from, to, signal } = options;
  checkLabel(label, from);
  if (to !== null) checkValue(label, to);
  const target = { kube, resource, label };
  const given = typeof ref === 'object' && 'metadata' in ref && 'uid' in ref.metadata ? (ref as T) : undefined;
  const seen = given ?? (await readObject(target, ref, undefined, { signal }));
  if (!seen) return { won: false, reason: 'gone' };
  const value = to ?? undefined;
  const { written, object } = await guardedPatch(
    target,
    seen,
    (current) => (entryOf(current, 'labels', label) === from ? labelPatch(current, [[label, value]]) : undefined),
    { signal },
  );
  if (!object) return { won: false, reason: 'gone' };
  const actual = entryOf(object, 'labels', label);
  if (!written) return { won: false, reason: 'mismatch', actual, object };
  if (actual !== value) throw notStoredError(object, label);
  return { won: true, object };
}
