import type { Node, Pod, VolumeAttachment } from '../api/builtins.ts';
import type { KubeObject } from '../api/object.ts';
import type { Informer, ListFilter, WaitOptions } from '../cache/types.ts';
import type { Clock } from '../core/clock.ts';
import { UsageError } from '../core/errors.ts';
import { type DepartureOptions, NodeIndex } from './node-index.ts';

/** Reads from one cache. Objects are deeply frozen and come in no set order. */
export class View<T extends KubeObject> {
  /** The informer underneath, for its events and its freshness. */
  readonly informer: Informer<T, string>;

  /** @internal */
  constructor(informer: Informer<T, string>) {
    this.informer = informer;
  }

  list(filter?: ListFilter): T[] {
    return this.informer.list(filter);
  }

  /** Throws a UsageError that lists the known indexes if `index` is not one. */
  byIndex(index: string, value: string): T[] {
    return this.informer.byIndex(index, value);
  }
}

export class NodeView extends View<Node> {
  get(name: string): Node | undefined {
    return this.informer.get({ name });
  }

  /** Resolves with the node once it exists and `predicate` holds. A cache that is not synced settles nothing. */
  waitFor(name: string, predicate: (node: Node) => unknown, options?: WaitOptions): Promise<Node> {
    return this.informer.waitFor({ name }, (node) => node && predicate(node), options) as Promise<Node>;
  }
}

export class PodView extends View<Pod> {
  readonly #byNode: NodeIndex<Pod>;

  /** @internal */
  constructor(informer: Informer<Pod, string>, clock: Clock) {
    super(informer);
    this.#byNode = new NodeIndex(informer, clock);
  }

  get(namespace: string, name: string): Pod | undefined {
    if (name === undefined) throw new UsageError('give the namespace and the name as two arguments');
    return this.informer.get({ namespace, name });
  }

  listByNode(node: string): Pod[] {
    return this.#byNode.list(node);
  }

  listByNamespace(namespace: string): Pod[] {
    return namespace ? this.list({ namespace }) : [];
  }

  /**
   * Resolves once no pod is left on the node. A cache that is not synced settles nothing.
   * Rejects with a UsageError if the view does not watch that node's pods.
   */
  waitUntilGone(node: string, options?: DepartureOptions<Pod>): Promise<void> {
    return this.#byNode.emptied(node, options);
  }
}

export class VolumeAttachmentView extends View<VolumeAttachment> {
  readonly #byNode: NodeIndex<VolumeAttachment>;

  /** @internal */
  constructor(informer: Informer<VolumeAttachment, string>, clock: Clock) {
    super(informer);
    this.#byNode = new NodeIndex(informer, clock);
  }

  get(name: string): VolumeAttachment | undefined {
    return this.informer.get({ name });
  }

  listByNode(node: string): VolumeAttachment[] {
    return this.#byNode.list(node);
  }

  /**
   * Resolves once no VolumeAttachment names the node. One with `attached: false` counts, since it may be attaching.
   * A cache that is not synced settles nothing.
   */
  waitUntilDetached(node: string, options?: DepartureOptions<VolumeAttachment>): Promise<void> {
    return this.#byNode.emptied(node, options);
  }
}
