import type { LeaseSpec } from '../api/generated/coordination.ts';
import type { ElectionSettings } from './options.ts';

/** The server refuses a MicroTime that does not have exactly six fractional digits. */
export function microTime(wallMs: number): string {
  return new Date(wallMs).toISOString().replace('Z', '000Z');
}

export function acquired(before: LeaseSpec | undefined, settings: ElectionSettings, wallMs: number): LeaseSpec {
  const changesHands = before !== undefined && before.holderIdentity !== settings.identity;
  return {
    ...before,
    holderIdentity: settings.identity,
    leaseDurationSeconds: Math.ceil(settings.leaseDurationMs / 1000),
    acquireTime: microTime(wallMs),
    renewTime: microTime(wallMs),
    leaseTransitions: (before?.leaseTransitions ?? 0) + (changesHands ? 1 : 0),
  };
}

/** As client-go leaves it: no holder, and a duration of one second. */
export function released(before: LeaseSpec, wallMs: number): LeaseSpec {
  const now = microTime(wallMs);
  return { ...before, holderIdentity: '', leaseDurationSeconds: 1, acquireTime: now, renewTime: now };
}

/** Whether two records come from one acquisition. The identity alone cannot tell a process from its twin. */
export function sameTerm(a: LeaseSpec | undefined, b: LeaseSpec): boolean {
  return a?.holderIdentity === b.holderIdentity && a?.acquireTime === b.acquireTime;
}

/** What a candidate knows of the Lease. The times inside a record come from another machine and are never used. */
export interface Observation {
  /** The last record seen, kept when the Lease is deleted: its holder may not know yet. */
  readonly spec: LeaseSpec | undefined;
  readonly fingerprint: string | undefined;
  /** The local monotonic time at which the record was seen to change. */
  readonly at: number;
}

export const NOTHING_OBSERVED: Observation = { spec: undefined, fingerprint: undefined, at: 0 };

export function observe(last: Observation, spec: LeaseSpec | undefined, now: number): Observation {
  const fingerprint = spec && JSON.stringify([spec.holderIdentity, spec.acquireTime, spec.renewTime]);
  return { spec: spec ?? last.spec, fingerprint, at: fingerprint === last.fingerprint ? last.at : now };
}

/** The monotonic time from which the Lease may be taken. */
export function expiresAt({ spec, at }: Observation, fallbackMs: number): number {
  if (!spec?.holderIdentity) return -Infinity;
  return at + (spec.leaseDurationSeconds ? spec.leaseDurationSeconds * 1000 : fallbackMs);
}
