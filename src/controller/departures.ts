import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { identityTerms } from '../client/field-selector.ts';
import type { Cache } from './caches.ts';
import type { Definition } from './definition.ts';

/** Whether an object can leave the cache without being deleted. */
export function canLeave({ query: { labelSelector, fieldSelector } }: Cache): boolean {
  return Boolean(labelSelector) || identityTerms(fieldSelector) !== fieldSelector;
}

/** What a controller still owes to objects that are no longer its own. */
export class Departures {
  /** By key, the last states that `onGone` has yet to hear, oldest first. */
  readonly pendingGone = new Map<string, KubeObject[]>();
  /** The keys whose object may live on outside the controller's scope, with one of its finalizers. */
  readonly stranded = new Set<string>();
  readonly #definition: Definition;
  readonly #isOurs: (key: string) => boolean;

  /** `isOurs` is false for a key that another replica runs. */
  constructor(definition: Definition, isOurs: (key: string) => boolean) {
    this.#definition = definition;
    this.#isOurs = isOurs;
  }

  /** The object has left the cache. Under a selector, a watch does not say whether it was deleted or changed. */
  deleted(last: KubeObject): void {
    this.#depart(last, canLeave(this.#definition.primary));
  }

  filteredOut(last: KubeObject): void {
    this.#depart(last, true);
  }

  /**
   * An object was seen outside the scope, and not seen to leave it. Returns whether its key must run. It may belong to
   * another instance that uses the same finalizer, so without `onLeave: 'cleanup'` it counts only once it is terminating.
   */
  seenOutside(object: KubeObject, before?: KubeObject): boolean {
    const needsRun = ({ metadata }: KubeObject): boolean =>
      (metadata.finalizers ?? []).some((name) => {
        const finalizer = this.#definition.finalizers.get(name);
        return finalizer && (finalizer.onLeave === 'cleanup' || metadata.deletionTimestamp);
      });
    if (!needsRun(object) || (before && needsRun(before))) return false;
    if (this.#isOurs(keyOf(object))) this.stranded.add(keyOf(object));
    return true;
  }

  keys(): string[] {
    return [...this.pendingGone.keys(), ...this.stranded];
  }

  forget(key: string): void {
    this.pendingGone.delete(key);
    this.stranded.delete(key);
  }

  #depart(last: KubeObject, mayLiveOn: boolean): void {
    const key = keyOf(last);
    if (!this.#isOurs(key)) return;
    if (this.#definition.onGone && !this.pendingGone.get(key)?.push(last)) this.pendingGone.set(key, [last]);
    if (mayLiveOn && this.#definition.finalizers.size > 0) this.stranded.add(key);
  }
}
