import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { isDnsLabel } from '../api/names.ts';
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
  /**
   * Has the API server refuse a guarded write whose term has ended. It needs Kubernetes 1.30, and the admission policy
   * and rights that `manager.manifests` gives. Default: false.
   */
  readonly fence?: boolean | undefined;
}

export type ElectionSettings = { readonly [K in keyof LeaderElectionOptions]-?: NonNullable<LeaderElectionOptions[K]> };

export type LeaseName = Pick<ElectionSettings, 'namespace' | 'name'>;

const KEYS = ['name', 'namespace', 'identity', 'leaseDurationMs', 'renewDeadlineMs', 'retryPeriodMs', 'fence'];
/** Under this, a duration was surely meant as seconds. */
const MIN_DURATION_MS = 100;
/** A fenced write carries the identity in a header, and proxies limit the size of those. */
const MAX_FENCED_IDENTITY_BYTES = 1024;

/** Fills in the defaults, and refuses timings under which two could lead at once. */
export function electionSettings(
  options: LeaderElectionOptions,
  defaultNamespace: string,
  what = 'leader election',
  moreKeys: readonly string[] = [],
): ElectionSettings {
  checkKnown(what, options, [...KEYS, ...moreKeys]);
  const {
    name,
    namespace = defaultNamespace,
    identity = `${hostname()}_${randomUUID()}`,
    leaseDurationMs = 15_000,
    renewDeadlineMs = (leaseDurationMs * 2) / 3,
    retryPeriodMs = renewDeadlineMs / 5,
    fence = false,
  } = options;
  for (const [field, value] of Object.entries({ name, namespace, identity })) {
    if (typeof value !== 'string' || value === '') throw new UsageError(`${what} needs a non-empty ${field}`);
  }
  const timings = [leaseDurationMs, renewDeadlineMs, retryPeriodMs];
  const ordered = leaseDurationMs > renewDeadlineMs && renewDeadlineMs > 1.2 * retryPeriodMs && retryPeriodMs > 0;
  if (!(ordered && timings.every(Number.isFinite))) {
    throw new UsageError(
      `${what} needs leaseDurationMs > renewDeadlineMs > 1.2 × retryPeriodMs > 0, not ${timings.join(', ')}`,
    );
  }
  checkDuration('leaseDurationMs', leaseDurationMs, MIN_DURATION_MS);
  if (typeof fence !== 'boolean')
    throw new UsageError(`${what} needs fence to be true or false, not ${JSON.stringify(fence)}`);
  if (fence) checkFenceable(name, namespace, identity);
  return { name, namespace, identity, leaseDurationMs, renewDeadlineMs, retryPeriodMs, fence };
}

/** The names become part of a policy, which is written before any server has checked them. */
function checkFenceable(name: string, namespace: string, identity: string): void {
  const isSubdomain =
    name.length <= 253 && name.split('.').every((part) => /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(part));
  if (!(isSubdomain && isDnsLabel(namespace))) {
    throw new UsageError(
      `a fence needs a valid namespace and name for its Lease, not ${JSON.stringify(`${namespace}/${name}`)}`,
    );
  }
  const bytes = Buffer.byteLength(identity);
  if (bytes > MAX_FENCED_IDENTITY_BYTES) {
    throw new UsageError(`a fence needs an identity of at most ${MAX_FENCED_IDENTITY_BYTES} bytes, not ${bytes}`);
  }
}
