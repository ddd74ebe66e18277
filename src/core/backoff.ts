export interface BackoffOptions {
  /** The first delay. */
  readonly baseMs: number;
  /** The longest delay. */
  readonly maxMs: number;
}

/** The delay after `failures` earlier failures: it doubles each time, up to the cap. */
export function backoffMs(failures: number, { baseMs, maxMs }: BackoffOptions): number {
  return Math.min(maxMs, baseMs * 2 ** Math.min(failures, 60));
}

/** Between half of `ms` and all of it, so that clients that failed together do not retry together. */
export function jitter(ms: number): number {
  return (ms * (1 + Math.random())) / 2;
}
