import { keyOf, type ObjectRef } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import { qualifiedName, type Resource } from '../../api/resource.ts';

/** What one run has applied or created, which is what `prune` keeps. */
export class WantedChildren {
  /** The first error of an apply or a create, whether or not the reconciler caught it. */
  failure: { readonly error: unknown } | undefined;
  readonly #wanted = new Set<string>();
  readonly #open = new Set<Promise<unknown>>();

  want(resource: Resource, ref: ObjectRef): void {
    this.#wanted.add(idOf(resource, ref));
  }

  has(resource: Resource, ref: ObjectRef): boolean {
    return this.#wanted.has(idOf(resource, ref));
  }

  /** Follows an apply or a create to its end. An error for which `isHarmless` holds is no `failure`. */
  async follow(write: Promise<KubeObject>, isHarmless?: (error: unknown) => boolean): Promise<KubeObject> {
    this.#open.add(write);
    try {
      return await write;
    } catch (error) {
      if (!isHarmless?.(error)) this.failure ??= { error };
      throw error;
    } finally {
      this.#open.delete(write);
    }
  }

  /** Resolves once no apply or create is under way. */
  async settled(): Promise<void> {
    while (this.#open.size > 0) await Promise.allSettled(this.#open);
  }
}

function idOf(resource: Resource, ref: ObjectRef): string {
  return `${qualifiedName(resource)} ${keyOf(ref)}`;
}
