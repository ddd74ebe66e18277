import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { UsageError } from '../core/errors.ts';
import { checkDuration } from '../core/numbers.ts';
import { checkKnown } from '../core/options.ts';

export interface LeaderElectionOptions {
  /** The Lease's name. */
  readonly name: string;
  /** The Lease's namespace. Default: the client's. */
  readonly namespace?: string | undefined;
  /** No two live processes may share it. Default: the host name and a random suffix. */
  readonly identity?: string | undefined;
  /** How long others wait after the last renewal that they saw. Rounded up to whole seconds. Default: 15 s. */
  readonly leaseDurationMs?: number | undefined;
  /** The leader gives up this long after it sent its last successful renewal. Default: two thirds of the duration. */
  readonly renewDeadlineMs?: number | undefined;
  /** How often the leader renews and the others look. Default: a fifth of the renew deadline. */
  readonly retryPeriodMs?: number | undefined;
}

export type ElectionSettings = { readonly [K in keyof LeaderElectionOptions]-?: NonNullable<LeaderElectionOptions[K]> };

const KEYS = ['name', 'namespace', 'identity', 'leaseDurationMs', 'renewDeadlineMs', 'retryPeriodMs'];
/** Under this, a duration was surely meant as seconds. */
const MIN_DURATION_MS = 100;

/** Fills in the defaults, and refuses timings under which two could lead at once. */
export function electionSettings(options: LeaderElectionOptions, defaultNamespace: string): ElectionSettings {
  checkKnown('leader election', options, KEYS);
  const {
    name,
    namespace = defaultNamespace,
    identity = `${hostname()}_${randomUUID()}`,
    leaseDurationMs = 15_000,
    renewDeadlineMs = (leaseDurationMs * 2) / 3,
    retryPeriodMs = renewDeadlineMs / 5,
  } = options;
  for (const [field, value] of Object.entries({ name, namespace, identity })) {
    if (typeof value !== 'string' || value === '') throw new UsageError(`leader election needs a non-empty ${field}`);
  }
  const timings = [leaseDurationMs, renewDeadlineMs, retryPeriodMs];
  const ordered = leaseDurationMs > renewDeadlineMs && renewDeadlineMs > 1.2 * retryPeriodMs && retryPeriodMs > 0;
  if (!(ordered && timings.every(Number.isFinite))) {
    throw new UsageError(
      `leader election needs leaseDurationMs > renewDeadlineMs > 1.2 × retryPeriodMs > 0, not ${timings.join(', ')}`,
    );
  }
  checkDuration('leaseDurationMs', leaseDurationMs, MIN_DURATION_MS);
  return { name, namespace, identity, leaseDurationMs, renewDeadlineMs, retryPeriodMs };
}
