// One budget for the whole process, so that any number of busy workers together still let timers and sockets be served.

// By import, so that a test's fake timers cannot swallow the callback that ends a turn.
import { setImmediate } from 'node:timers';

/** How long workers may keep the event loop before it must turn. */
const TURN_MS = 10;

const waiting: (() => void)[] = [];
let turnEnds: number | undefined;

/**
 * Resolves when the event loop has time for more work. Callers are let in one at a time, in order, and what each does
 * before it next waits for a timer or a socket is counted before the next is let in.
 */
export function nextSlot(): Promise<void> {
  setImmediate(admitNext);
  return new Promise((resolve) => waiting.push(resolve));
}

/** `nextSlot`, or undefined while this turn of the event loop has time left and nobody waits. */
export function yieldIfBusy(): Promise<void> | undefined {
  return hasTime() && waiting.length === 0 ? undefined : nextSlot();
}

/** Resolves once every worker that is waiting for a turn now has had it. A fake clock needs that before it moves. */
export function waitersServed(): Promise<void> | undefined {
  return waiting.length > 0 ? nextSlot() : undefined;
}

/** Node settles promises between two immediates, so the work of one waiter is counted before the next is let in. */
function admitNext(): void {
  if (hasTime()) waiting.shift()?.();
  else setImmediate(admitNext);
}

function hasTime(): boolean {
  if (turnEnds !== undefined) return performance.now() < turnEnds;
  turnEnds = performance.now() + TURN_MS;
  setImmediate(() => {
    turnEnds = undefined;
  });
  return true;
}
