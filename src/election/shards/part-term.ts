import { Scope } from '../../core/abort.ts';
import type { TermFence } from '../fence/fence.ts';
import type { TermId } from '../fence/policy.ts';
import { LeadershipLostError, type Term } from '../term.ts';
import { partOf } from './table.ts';
import type { HeldPart, Part } from './types.ts';

export type PartTermId = TermId & { readonly part: string };

/** The holding of one part. It ends when it is released, or when the membership under which it was gained ends. */
export class PartTerm implements HeldPart {
  readonly id: PartTermId;
  readonly part: Part;
  readonly signal: AbortSignal;
  readonly leaving: AbortSignal;
  readonly guard: () => void;
  readonly #held: Scope;
  readonly #leaving: Scope;
  #onRelease: (() => void) | undefined;

  constructor(id: PartTermId, membership: Term, fence: TermFence | undefined, onRelease: () => void) {
    this.id = id;
    this.part = partOf(id.part);
    this.#held = new Scope(membership.signal);
    this.#leaving = new Scope(this.#held.signal);
    this.#onRelease = onRelease;
    this.signal = this.#held.signal;
    this.leaving = this.#leaving.signal;
    const guard = (): void => {
      this.signal.throwIfAborted();
      membership.guard();
    };
    this.guard = fence?.bind(guard, id) ?? guard;
  }

  startDrain(): void {
    this.#leaving.abort(this.#ended('is being handed over'));
  }

  readonly release = (): void => {
    const onRelease = this.#onRelease;
    this.#onRelease = undefined;
    this.#held.abort(this.#ended('was released'));
    this.#held.dispose();
    onRelease?.();
  };

  #ended(how: string): LeadershipLostError {
    return new LeadershipLostError(`${this.part === 'leader' ? 'the leadership' : `shard ${this.part}`} ${how}`);
  }
}
