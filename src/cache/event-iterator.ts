import { onAbort } from '../core/abort.ts';
import type { Deliver } from './subscription.ts';
import type { InformerEvent } from './types.ts';

type Subscribe<T> = (deliver: Deliver<T>, ended: () => void) => () => void;

/** A subscriber that is busy until its consumer asks for the next event, so a slow loop gets the merged backlog. */
export function eventIterator<T>(
  subscribe: Subscribe<T>,
  signal?: AbortSignal,
): AsyncIterableIterator<InformerEvent<T>> {
  const takers: ((result: IteratorResult<InformerEvent<T>>) => void)[] = [];
  let offer: { readonly value: InformerEvent<T>; readonly taken: () => void } | undefined;
  let done = false;
  let unlisten: (() => void) | undefined;
  const deliver: Deliver<T> = (value) => {
    const taker = takers.shift();
    if (taker) return taker({ value });
    return new Promise<void>((taken) => {
      offer = { value, taken };
    });
  };
  const unsubscribe = subscribe(deliver, () => {
    done = true;
    offer = undefined;
    unlisten?.();
    for (const taker of takers.splice(0)) taker({ done, value: undefined });
  });
  if (!done) unlisten = onAbort(signal, unsubscribe);
  return {
    [Symbol.asyncIterator](): AsyncIterableIterator<InformerEvent<T>> {
      return this;
    },
    async next(): Promise<IteratorResult<InformerEvent<T>>> {
      if (done) return { done, value: undefined };
      if (!offer) return new Promise((resolve) => takers.push(resolve));
      const { value, taken } = offer;
      offer = undefined;
      taken();
      return { value };
    },
    async return(): Promise<IteratorResult<InformerEvent<T>>> {
      unsubscribe();
      return { done: true, value: undefined };
    },
  };
}
