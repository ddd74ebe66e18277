import type { KubeObject } from '../../api/object.ts';
import type { Claim } from '../../claim/held-claim.ts';
import { toError } from '../../core/errors.ts';
import { ExitCode, ExitError } from '../exit.ts';
import { interruptSignal } from '../interrupt.ts';
import { note } from '../output.ts';
import { runInGroup } from '../process-group.ts';

const MAX_GRACE_MS = 10_000;
/** A claim that cannot be renewed ends a fifth of its time to live before others may take it. This fits within that. */
const GRACE_SHARE = 0.15;

export interface HoldOptions {
  readonly ttlMs: number | undefined;
  /** How long the release may try a server that does not answer. */
  readonly timeoutMs: number;
}

/** Runs a command while the claim is held, then releases the claim. Resolves with the command's exit code. */
export async function runHolding(
  claim: Claim<KubeObject>,
  command: readonly string[],
  { ttlMs = Infinity, timeoutMs }: HoldOptions,
): Promise<number> {
  const { name, namespace } = claim.object.metadata;
  const env = {
    ...process.env,
    KINFORM_CLAIM_NAME: name,
    KINFORM_CLAIM_NAMESPACE: namespace,
    KINFORM_CLAIM_TAKEN_FROM: claim.takenFrom,
  };
  const { signal } = claim;
  try {
    return await runInGroup(command, { env, signal, graceMs: Math.min(MAX_GRACE_MS, ttlMs * GRACE_SHARE) });
  } catch (error) {
    if (error !== signal.reason) throw error;
    throw new ExitError(`${toError(error).message}; the command was stopped`, ExitCode.failed);
  } finally {
    // A lost claim is left to expire, so that the next holder learns that a command was cut short on the object.
    if (!signal.aborted) await release(claim, timeoutMs);
  }
}

/** A failure is only a warning, since the exit code is the command's. */
async function release(claim: Claim<KubeObject>, timeoutMs: number): Promise<void> {
  const { name } = claim.object.metadata;
  try {
    const released = await claim.release({ signal: interruptSignal(), timeoutMs });
    if (!released) note(`warning: the claim on ${name} had already ended`);
  } catch (error) {
    note(`warning: ${name} may still be claimed: ${toError(error).message}`);
  }
}
