import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { qualifiedName } from '../api/resource.ts';
import { rulesOut } from '../cache/exclusion.ts';
import type { SharedInformer } from '../cache/informer.ts';
import type { Informer, WaitOptions } from '../cache/types.ts';
import { Waiters } from '../cache/waiters.ts';
import type { Clock } from '../core/clock.ts';
import { StoppedError, TimeoutError, UsageError } from '../core/errors.ts';

export interface DepartureOptions<T> extends WaitOptions {
  /** Objects that may stay, such as the pods of DaemonSets. */
  readonly ignore?: ((object: T) => boolean) | undefined;
}

type Placed = KubeObject & { readonly spec?: { readonly nodeName?: string } };

const INDEX = 'spec.nodeName';
const NAMED_IN_ERROR = 5;

/** Finds objects by the node that they are on, and waits for them to leave it. */
export class NodeIndex<T extends Placed> {
  readonly #informer: Informer<T, string>;
  readonly #waiters: Waiters;

  constructor(informer: Informer<T, string>, clock: Clock) {
    const stopped = new AbortController();
    const waiters = new Waiters(clock, stopped.signal);
    const poll = (object: T): void => waiters.poll(object.spec?.nodeName ?? '');
    this.#informer = informer.addIndex(INDEX, (object) => object.spec?.nodeName || undefined);
    this.#waiters = waiters;
    informer.subscribe({ onAdd: poll, onUpdate: poll, onDelete: poll });
    informer.onFreshness(({ state }) => {
      if (state !== 'stopped') waiters.pollAll();
      else stopped.abort(new StoppedError(`the informer for ${qualifiedName(informer.resource)} has stopped`));
    });
  }

  list(node: string): T[] {
    return this.#informer.byIndex(INDEX, node);
  }

  async emptied(node: string, { ignore, ...options }: DepartureOptions<T> = {}): Promise<void> {
    // Nothing is on a node with no name, so a slip would pass for a finished drain.
    if (typeof node !== 'string' || !node) throw new UsageError(`name a node, not ${JSON.stringify(node)}`);
    const informer = this.#informer;
    let left: T[] = [];
    const mustLeave = (object: T): boolean => {
      const verdict: unknown = ignore?.(object);
      // A promise is truthy, and would let every object stay.
      if (verdict instanceof Promise) throw new UsageError('ignore must not be async');
      return !verdict;
    };
    const check = (): { value: undefined } | undefined => {
      if (informer.freshness.state !== 'synced') return undefined;
      this.#checkWatched(node, left);
      left = this.list(node).filter(mustLeave);
      return left.length === 0 ? { value: undefined } : undefined;
    };
    await this.#waiters.wait(node, check, options, (ms) => {
      const { state, reason, error } = informer.freshness;
      const names = left.slice(0, NAMED_IN_ERROR).map(keyOf).join(', ') + (left.length > NAMED_IN_ERROR ? ', …' : '');
      const why = state === 'synced' ? `${left.length} left: ${names}` : `the cache is ${state}: ${reason}`;
      const subject = `${qualifiedName(informer.resource)} to leave node ${JSON.stringify(node)}`;
      return new TimeoutError(`waited ${ms} ms for ${subject}; ${why}`, { cause: error });
    });
  }

  /** What the cache does not watch has not left. `awaited` is what was on the node at the last look. */
  #checkWatched(node: string, awaited: readonly T[]): void {
    const { resource, namespaces, query } = this.#informer as unknown as SharedInformer;
    const refuse = (why: string): never => {
      throw new UsageError(`cannot wait for ${qualifiedName(resource)} to leave node ${JSON.stringify(node)}: ${why}`);
    };
    if (namespaces?.length === 0) refuse('the view watches no namespace; name some, or leave `namespaces` out for all');
    if ((namespaces ?? [undefined]).every((namespace) => rulesOut(query, { namespace }, node))) {
      refuse(`the fieldSelector ${JSON.stringify(query.fieldSelector)} leaves them out; use a view that watches them`);
    }
    const dropped = namespaces && awaited.find(({ metadata }) => !namespaces.includes(metadata.namespace ?? ''));
    if (dropped) refuse(`the view has stopped watching ${keyOf(dropped)}; add its namespace again, or ignore it`);
  }
}
