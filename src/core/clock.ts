/** The source of time for everything that waits. Tests pass a `FakeClock` from `kinform/testing`. */
export interface Clock {
  /** Wall time in milliseconds since the epoch. It can jump: use it for display and stored times only. */
  now(): number;
  /** Milliseconds from an arbitrary origin. It never goes back: use it for every deadline. */
  monotonic(): number;
  /** Calls `callback` once, after `ms`. Returns a function that cancels the call. */
  after(ms: number, callback: () => void): () => void;
}

/** Node fires a longer timer at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(ms: number, callback: () => void): () => void {
    if (ms === Infinity) return () => {};
    let timer: NodeJS.Timeout;
    const arm = (left: number): void => {
      timer = left > MAX_TIMER_MS ? setTimeout(arm, MAX_TIMER_MS, left - MAX_TIMER_MS) : setTimeout(callback, left);
    };
    arm(Math.max(0, Math.ceil(ms)));
    return () => clearTimeout(timer);
  },
};

/** Calls `callback` every `ms` until the returned function is called. */
export function every(clock: Clock, ms: number, callback: () => void): () => void {
  const tick = (): void => {
    cancel = clock.after(ms, tick);
    callback();
  };
  let cancel = clock.after(ms, tick);
  return () => cancel();
}
