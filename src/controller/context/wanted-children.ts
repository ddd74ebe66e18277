import { keyOf, type ObjectRef } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import { qualifiedName, type Resource } from '../../api/resource.ts';

/** A run's applies and creates in all clusters, since a failure in one may keep it from applying children in another. */
interface Writes {
  failure?: { readonly error: unknown };
  readonly open: Set<Promise<unknown>>;
}

/** What one run has applied or created in one cluster, which is what `prune` keeps. */
export class WantedChildren {
  readonly #wanted = new Set<string>();
  readonly #writes: Writes;

  constructor(writes: Writes = { open: new Set() }) {
    this.#writes = writes;
  }

  /** The first error of an apply or a create, whether or not the reconciler caught it. */
  get failure(): Writes['failure'] {
    return this.#writes.failure;
  }

  /** The same run's children in another cluster. */
  inAnotherCluster(): WantedChildren {
    return new WantedChildren(this.#writes);
  }

  want(resource: Resource, ref: ObjectRef): void {
    this.#wanted.add(idOf(resource, ref));
  }

  has(resource: Resource, ref: ObjectRef): boolean {
    return this.#wanted.has(idOf(resource, ref));
  }

  /** Follows an apply or a create to its end. An error for which `isHarmless` holds is no `failure`. */
  async follow(write: Promise<KubeObject>, isHarmless?: (error: unknown) => boolean): Promise<KubeObject> {
    this.#writes.open.add(write);
    try {
      return await write;
    } catch (error) {
      if (!isHarmless?.(error)) this.#writes.failure ??= { error };
      throw error;
    } finally {
      this.#writes.open.delete(write);
    }
  }

  /** Resolves once no apply or create is under way. */
  async settled(): Promise<void> {
    while (this.#writes.open.size > 0) await Promise.allSettled(this.#writes.open);
  }
}

function idOf(resource: Resource, ref: ObjectRef): string {
  return `${qualifiedName(resource)} ${keyOf(ref)}`;
}
