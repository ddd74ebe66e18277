// Holds a replica's writes in its proxy, and finds out which of them then reach the server after their term.
import { setTimeout } from 'node:timers/promises';
import type { Lease } from 'kinform';
import type { FaultProxy, InjectedFault, ProxiedRequest } from 'kinform/testing';
import { LEASE_TIMINGS } from '../protocol.ts';
import { stampIn } from './journal.ts';
import { hasEnded, type LateWrites } from './witnesses.ts';

/** Long enough for the others to evict a replica that went silent as the write was sent. */
const HOLD_MS = 2 * LEASE_TIMINGS.leaseDurationMs;
/** A write is late if its term was seen to be over this long before it went on, so the server's cache has seen that too. */
const MARGIN_MS = 1000;
/** The proxy records no answer from a server that is down. */
const ANSWER_MS = 3000;
const POLL_MS = 50;

export class HeldWrites {
  /** Resolves when the first write is held. */
  readonly first: Promise<void>;
  readonly #fault: InjectedFault;
  readonly #held: Promise<{ readonly request: ProxiedRequest; readonly isLate: boolean }>[] = [];

  /** `lease` gives the Lease as the soak last saw it. */
  constructor(proxy: FaultProxy, lease: () => Lease | undefined) {
    let onHeld: () => void;
    this.first = new Promise((resolve) => {
      onHeld = resolve;
    });
    const follow = async (request: ProxiedRequest): Promise<{ request: ProxiedRequest; isLate: boolean }> => {
      const heldAt = performance.now();
      let isLate = false;
      for (; !isLate && performance.now() < heldAt + HOLD_MS - MARGIN_MS; await setTimeout(POLL_MS)) {
        const seen = lease();
        isLate = seen !== undefined && hasEnded(stampIn(request.body), seen);
      }
      while (isLate && !request.status && performance.now() < heldAt + HOLD_MS + ANSWER_MS) await setTimeout(POLL_MS);
      return { request, isLate };
    };
    const match = (request: ProxiedRequest): boolean => {
      if (request.method !== 'PATCH' || !request.path.includes('/journals/')) return false;
      this.#held.push(follow(request));
      onHeld();
      return true;
    };
    this.#fault = proxy.inject({ match, delayMs: HOLD_MS });
  }

  /** Holds no more writes, and tells `witness` how the server answered the late ones. */
  async end(witness: LateWrites): Promise<void> {
    this.#fault.remove();
    for (const { request, isLate } of await Promise.all(this.#held)) {
      if (isLate) witness.answered(stampIn(request.body), request.status);
    }
  }
}
