import type { KubeObject } from '../../api/object.ts';
import { KinformError, toError } from '../../core/errors.ts';
import { listOf } from '../../core/text.ts';
import { note, print } from '../output.ts';
import { inNamespace, typedName } from '../session.ts';
import { type Goal, isReached } from './goal.ts';
import { MAX_LISTED } from './targets.ts';
import type { Awaited } from './watches.ts';

/** Keeps track of the objects that have not reached the goal, and prints a line for each that does. */
export class Progress {
  readonly #goal: Goal;
  readonly #total: number;
  readonly #showNamespaces: boolean;
  /** Each object that is still awaited, with the state in which it was last seen. */
  readonly #left: Map<Awaited, KubeObject | undefined>;

  constructor(goal: Goal, objects: readonly Awaited[], { showNamespaces }: { readonly showNamespaces: boolean }) {
    this.#goal = goal;
    this.#total = objects.length;
    this.#showNamespaces = showNamespaces;
    this.#left = new Map(objects.map((object) => [object, undefined]));
  }

  get left(): Awaited[] {
    return [...this.#left.keys()];
  }

  awaits(object: Awaited): boolean {
    return this.#left.has(object);
  }

  /** Takes note of what has the object's name now, and returns whether that reaches the goal. */
  observe(object: Awaited, current: KubeObject | undefined): boolean {
    const goal = this.#goal;
    const name = typedName(object.resource, object.ref.name);
    const located = `${name}${inNamespace(object.ref.namespace)}`;
    const last = this.#left.get(object);
    let reached: boolean;
    try {
      reached = isReached(goal, current, (last ?? current)?.metadata.uid);
    } catch (cause) {
      throw new KinformError(`${located}: ${toError(cause).message}`, { cause });
    }
    if (!reached) {
      if (object.selected && last && !current) note(`${located} was deleted; waiting for another of that name`);
      this.#left.set(object, current);
      return false;
    }
    if (!last && !current) note(`there is no ${located}`);
    this.#left.delete(object);
    print(`${name} ${typeof goal === 'string' ? `${goal}d` : 'condition met'}`);
    return true;
  }

  /** Such as `2 of 3 left: pod/a, pod/b`. */
  describe(): string {
    const names = this.left.map(
      ({ resource, ref }) =>
        `${typedName(resource, ref.name)}${this.#showNamespaces ? inNamespace(ref.namespace) : ''}`,
    );
    return `${names.length} of ${this.#total} left: ${listOf(names, MAX_LISTED)}`;
  }
}
