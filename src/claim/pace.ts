/** After a lost race, other processes are taken to be at work for this long. */
export const CONTENDED_MS = 5000;
/** An attempt that takes longer stops holding up those behind it. */
export const STALL_MS = 1000;

/**
 * How many attempts one process may have under way. Picks are random, so they collide about as often as all
 * processes' attempts are a share of the free objects. The last few go one at a time, and so strictly in turn.
 */
export function parallelism(free: number, contended: boolean): number {
  return Math.min(16, Math.ceil(free / (contended ? 16 : 4)));
}
