import { every, systemClock } from '../core/clock.ts';
import type { HttpResponse } from './transport/http.ts';

/** Silence is counted in timer ticks, so a stalled event loop adds one tick however long it lasts. */
const TICKS = 10;

/** The time that one call may take, over all its attempts. */
export interface Deadline {
  /** Whether there is time for a wait of `ms`. */
  allows(ms: number): boolean;
  /** The response to read in place of a successful one. */
  follow(response: HttpResponse): HttpResponse;
  lift(): void;
}

/** Calls `expire` after `ms`, whatever has arrived by then. */
export function wholeDeadline(ms: number, expire: () => void): Deadline {
  const end = systemClock.monotonic() + ms;
  return {
    allows: (waitMs) => systemClock.monotonic() + waitMs < end,
    follow: (response) => response,
    lift: systemClock.after(ms, expire),
  };
}

/** Calls `expire` after `ms` in which nothing of a successful response came. Time that its reader takes is not counted. */
export function silenceDeadline(ms: number, expire: () => void): Deadline {
  const tickMs = ms / TICKS;
  let ticksLeft = TICKS;
  const heard = (): void => {
    // One more, since part of the current tick has passed.
    ticksLeft = TICKS + 1;
  };
  async function* pieces(body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const piece of body) {
      ticksLeft = Infinity;
      try {
        yield piece;
      } finally {
        heard();
      }
    }
  }
  return {
    allows: (waitMs) => waitMs < ticksLeft * tickMs,
    follow(response: HttpResponse): HttpResponse {
      heard();
      return { ...response, body: pieces(response.body) };
    },
    lift: every(systemClock, tickMs, () => --ticksLeft === 0 && expire()),
  };
}
