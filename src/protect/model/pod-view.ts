import { compareResourceVersions, LabelIndex, type Requirement } from '../../index.ts';
import { type CountedPod, isActive } from './health.ts';

/** A consistent list of every pod in one namespace. */
export interface PodRead {
  readonly namespace: string;
  readonly resourceVersion: string;
  /** Those that belong to the cell. */
  readonly pods: readonly CountedPod[];
  /** The UIDs of all that are active, in the cell or not. */
  readonly live: ReadonlySet<string>;
}

/** Pods by UID and by labels. */
class PodSet {
  readonly #byUid = new Map<string, CountedPod>();
  readonly #index = new LabelIndex<string>();

  set(pod: CountedPod): void {
    const { uid, namespace = '', labels } = pod.metadata;
    this.#byUid.set(uid, pod);
    this.#index.set(uid, namespace, labels);
  }

  delete(uid: string): void {
    this.#byUid.delete(uid);
    this.#index.delete(uid);
  }

  select(namespace: string, selector: readonly Requirement[]): CountedPod[] {
    return this.#index.select(namespace, selector).map((uid) => this.#byUid.get(uid) as CountedPod);
  }
}

interface Ahead {
  readonly pods: PodSet;
  readonly resourceVersion: string;
  /** Where the cache stood when the read was adopted. */
  readonly floor: string;
}

/**
 * A cell's active pods, as the newer of the cache and the last consistent read of each namespace.
 * It never goes back, so a pod that one count left out for good is in no later count.
 */
export class PodView {
  readonly #cached = new PodSet();
  readonly #ahead = new Map<string, Ahead>();
  /** Pods known to be gone for good, with the monotonic time of that, oldest first. */
  readonly #gone = new Map<string, number>();

  /** The cache has a new state of a pod. */
  update(pod: CountedPod, monotonic: number): void {
    const { uid, namespace = '' } = pod.metadata;
    if (!isActive(pod)) {
      this.remove(pod, true, monotonic);
      return;
    }
    this.#cached.set(pod);
    // Only an etcd restore brings a pod back.
    if (!this.#ahead.has(namespace)) this.#gone.delete(uid);
  }

  /** A pod has left the cache. Under a label selector that may be a relabelling, which is not `forGood`. */
  remove(pod: CountedPod, forGood: boolean, monotonic: number): void {
    const { metadata } = pod;
    this.#cached.delete(metadata.uid);
    if (!forGood && isActive(pod)) return;
    this.#ahead.get(metadata.namespace ?? '')?.pods.delete(metadata.uid);
    this.#bury(metadata.uid, monotonic);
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

  /**
   * Counts from `read` until the cache has caught up with it. Returns false if the cache already has.
   * Reads of one namespace must come in the order in which they were made.
   */
  adopt({ namespace, resourceVersion, pods, live }: PodRead, cacheVersion: string, monotonic: number): boolean {
    if (compareResourceVersions(cacheVersion, resourceVersion) >= 0) return false;
    // The cache is older, so a pod that it has and the read lacks is not yet to come.
    for (const { metadata } of this.#cached.select(namespace, [])) {
      if (!live.has(metadata.uid)) this.#bury(metadata.uid, monotonic);
    }
    const ahead = { pods: new PodSet(), resourceVersion, floor: cacheVersion };
    for (const pod of pods) if (isActive(pod)) ahead.pods.set(pod);
    this.#ahead.set(namespace, ahead);
    return true;
  }

  /** The namespaces that are counted from a read. */
  get ahead(): ReadonlyMap<string, unknown> {
    return this.#ahead;
  }

  /**
   * Returns to the cache once the events `delivered` to this view reach the namespace's read, or if the cache's
   * `current` version has gone back, as after an etcd restore. Says whether it did so now.
   */
  catchUp(namespace: string, delivered: string, current: string = delivered): boolean {
    const read = this.#ahead.get(namespace);
    if (!read) return false;
    const over =
      compareResourceVersions(delivered, read.resourceVersion) >= 0 || compareResourceVersions(current, read.floor) < 0;
    return over && this.#ahead.delete(namespace);
  }

  select(namespace: string, selector: readonly Requirement[]): CountedPod[] {
    return (this.#ahead.get(namespace)?.pods ?? this.#cached).select(namespace, selector);
  }

  #bury(uid: string, monotonic: number): void {
    if (!this.#gone.has(uid)) this.#gone.set(uid, monotonic);
  }
}
