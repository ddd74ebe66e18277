import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../api/object.ts';

/** Whether an update is worth a reconcile. */
export type Predicate<T = KubeObject> = (before: T, after: T) => boolean;

/** The spec changed. For a kind without generations, such as ConfigMap, every update passes. */
export function generationChanged(before: KubeObject, after: KubeObject): boolean {
  return after.metadata.generation === undefined || before.metadata.generation !== after.metadata.generation;
}

/** A label was added, changed or removed. */
export function labelsChanged(before: KubeObject, after: KubeObject): boolean {
  return !isDeepStrictEqual({ ...before.metadata.labels }, { ...after.metadata.labels });
}

/** An annotation was added, changed or removed. */
export function annotationsChanged(before: KubeObject, after: KubeObject): boolean {
  return !isDeepStrictEqual({ ...before.metadata.annotations }, { ...after.metadata.annotations });
}
