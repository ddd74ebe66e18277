import { compareVersions } from '../../api/resource-version.ts';
import { LabelIndex, type Requirement } from '../../labels/index.ts';
import type { CountedPod } from './health.ts';

/** A consistent list of every pod in one namespace. */
export interface PodRead {
  readonly namespace: string;
  readonly resourceVersion: string;
  /** Those that belong to the cell. */
  readonly pods: readonly CountedPod[];
  /** The UIDs of all that are not terminating, in the cell or not. */
  readonly live: ReadonlySet<string>;
}

/**
 * A cell's pods, as the newer of the cache and the last consistent read of each namespace.
 * It never goes back, so a pod that one count left out for good is in no later count.
 */
export class PodView {
  readonly #cached = new LabelIndex<CountedPod>();
  readonly #ahead = new Map<string, { resourceVersion: string; index: LabelIndex<CountedPod> }>();
  /** Pods seen to be gone for good, with the monotonic time of that, oldest first. */
  readonly #gone = new Map<string, number>();

  /** Follows the cache: `before` gives way to `after`. */
  replace(before: CountedPod | undefined, after: CountedPod | undefined): void {
    if (before) this.#cached.delete(before);
    if (after && !after.metadata.deletionTimestamp) {
      this.#cached.set(after, after.metadata.namespace ?? '', after.metadata.labels);
    }
  }

  /** Notes that the cache saw a pod terminate or be deleted. Neither can be undone. */
  bury(uid: string, monotonic: number): void {
    if (!this.#gone.has(uid)) this.#gone.set(uid, monotonic);
  }

  isGone(uid: string): boolean {
    return this.#gone.has(uid);
  }

  /** Forgetting is safe: a reservation for a forgotten pod costs a consistent read. */
  forgetBefore(monotonic: number): void {
    for (const [uid, at] of this.#gone) {
      if (at >= monotonic) return;
      this.#gone.delete(uid);
    }
  }

  /** Counts from `read` until the cache has caught up with it. */
  adopt({ namespace, resourceVersion, pods }: PodRead): void {
    const index = new LabelIndex<CountedPod>();
    for (const pod of pods) if (!pod.metadata.deletionTimestamp) index.set(pod, namespace, pod.metadata.labels);
    this.#ahead.set(namespace, { resourceVersion, index });
  }

  /** The namespaces that are counted from a read. */
  get ahead(): string[] {
    return [...this.#ahead.keys()];
  }

  /** Returns to the cache if it has reached the namespace's read, and says whether it did so now. */
  catchUp(namespace: string, cacheVersion: string | undefined): boolean {
    const read = this.#ahead.get(namespace);
    if (!read || !cacheVersion || !(compareVersions(cacheVersion, read.resourceVersion) >= 0)) return false;
    return this.#ahead.delete(namespace);
  }

  /** The non-terminating pods that match. */
  select(namespace: string, selector: readonly Requirement[]): CountedPod[] {
    const index = this.#ahead.get(namespace)?.index ?? this.#cached;
    return index.select(namespace, selector).filter((pod) => !this.#gone.has(pod.metadata.uid));
  }
}
