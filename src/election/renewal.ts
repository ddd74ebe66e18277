// What a leader and a member of a shard group have in common when they write to their Lease.
import { ApiError } from '../client/errors.ts';
import { StoppedError, UsageError } from '../core/errors.ts';

/** Before the Lease has ever been seen, these mean a wrong name, namespace or Role, which waiting will not mend. */
const MISCONFIGURED = [400, 401, 403, 404, 422];

/** A renewal is late once this many retry periods have passed since the last one that succeeded was sent. */
export const LATE_PERIODS = 1.5;

/** Whether a request for the Lease failed in a way that another try cannot mend. */
export function isFatal(error: unknown, everSeen: boolean): boolean {
  if (error instanceof StoppedError || error instanceof UsageError) return true;
  return error instanceof ApiError && MISCONFIGURED.includes(error.code) && !everSeen;
}
