import { type Informer, keyOf, type Labels, type Selector, SelectorIndex } from '../index.ts';
import type { PodProtector, PodProtectorSpec } from './model/protector.ts';
import { selectorError, validSelector } from './model/selectors.ts';

export interface ProtectorEvents {
  /** The selector by which pods find the protector. */
  selectorOf(spec: PodProtectorSpec): Selector;
  /** Once for each spec that has an invalid selector. If it is the one of `selectorOf`, no pod finds the protector. */
  onInvalid(protector: PodProtector, error: Error): void;
  /** Called once the index has the change. `gone` also precedes the `spec` of another object of the same name. */
  onChange(protector: PodProtector, what: 'spec' | 'status' | 'gone'): void;
}

/** Finds protectors by the pods that they select. */
export class ProtectorIndex {
  readonly #events: ProtectorEvents;
  readonly #index = new SelectorIndex<string>();
  readonly #invalid = new Set<string>();

  constructor(events: ProtectorEvents) {
    this.#events = events;
  }

  /** The keys of the protectors that have an invalid selector. */
  get invalid(): ReadonlySet<string> {
    return this.#invalid;
  }

  /** The keys of the protectors that select a pod, in no set order. */
  match(namespace: string, labels: Labels | undefined): string[] {
    return this.#index.match(namespace, labels);
  }

  /** Indexes what the informer holds, and each change. Returns a function that stops that. */
  follow(informer: Informer<PodProtector>): () => void {
    return informer.subscribe({
      onAdd: (protector) => this.#set(protector),
      onUpdate: (before, after) => {
        if (before.metadata.generation === after.metadata.generation) this.#events.onChange(after, 'status');
        else this.#set(after);
      },
      onDelete: (protector) => this.#delete(protector),
    });
  }

  #set(protector: PodProtector): void {
    const key = keyOf(protector);
    const selector = this.#events.selectorOf(protector.spec);
    const error = selectorError(protector.spec);
    if (error && !validSelector(selector)) this.#index.delete(key);
    else this.#index.set(key, protector.metadata.namespace ?? '', selector);
    if (error) {
      this.#invalid.add(key);
      this.#events.onInvalid(protector, error);
    } else this.#invalid.delete(key);
    this.#events.onChange(protector, 'spec');
  }

  #delete(protector: PodProtector): void {
    const key = keyOf(protector);
    this.#index.delete(key);
    this.#invalid.delete(key);
    this.#events.onChange(protector, 'gone');
  }
}
