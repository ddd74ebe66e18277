// One budget for the whole process, so that any number of busy workers together still let timers and sockets be served.

/** How long workers may keep the event loop before it must turn. */
const TURN_MS = 10;

const waiting: (() => void)[] = [];
let turnEnds: number | undefined;

/**
 * Returns undefined while this turn of the event loop has time left. Otherwise it returns a promise, and such promises
 * resolve in order, one at a time, in later turns. Await it just before work that may block.
 */
export function yieldIfBusy(): Promise<void> | undefined {
  if (hasTime() && waiting.length === 0) return undefined;
  setImmediate(admitNext);
  return new Promise((resolve) => waiting.push(resolve));
}

/** Resolves once every worker that is waiting for a turn now has had it. */
export function waitersServed(): Promise<void> | undefined {
  return waiting.length > 0 ? yieldIfBusy() : undefined;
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
