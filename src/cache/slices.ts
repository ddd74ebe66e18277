/** The longest that a large batch of events holds the event loop at a time, so that Leases still renew. */
export const SLICE_MS = 20;

/** Calls `step` until it returns false, and then returns true; or until the slice is used up, and then returns false. */
export function runSlice(step: () => boolean): boolean {
  let until: number | undefined;
  for (let count = 1; step(); count++) {
    if (count % 16 > 0) continue;
    until ??= performance.now() + SLICE_MS;
    if (performance.now() > until) return false;
  }
  return true;
}
