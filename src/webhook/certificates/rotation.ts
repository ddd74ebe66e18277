// When a certificate authority is replaced. Every replica makes these decisions, and the Secret's resourceVersion
// lets one of them act on each. A new authority is trusted for a while before it is used, and an old one for a while
// after, so replicas and API servers need not change at the same moment.
import { X509Certificate } from 'node:crypto';
import type { KeyPair } from '../../server/options.ts';

/** What the Secret holds. */
export interface Authorities {
  /** Signs the certificates that replicas serve. */
  readonly current: KeyPair;
  /** Trusted already, and about to become the current one. */
  readonly next?: KeyPair | undefined;
  /** The certificates of authorities that are still trusted, since a replica may not have left them yet. */
  readonly previous?: string | undefined;
}

export type RotationStep =
  /** Make the next authority. */
  | { readonly action: 'prepare' }
  | { readonly action: 'store'; readonly authorities: Authorities }
  | { readonly action: 'wait'; readonly ms: number };

/** An authority is valid from this long before it is made, for API servers whose clocks are behind. */
export const BACKDATE_MS = 3_600_000;
const MAX_OVERLAP_MS = 600_000;

/** `publishedMs` is how long this replica has seen these authorities in the Secret and in every `caBundle`. */
export function rotationStep({ current, next, previous }: Authorities, now: number, publishedMs: number): RotationStep {
  const { validFrom, validTo } = new X509Certificate(current.cert);
  const expiry = Date.parse(validTo);
  const lifetimeMs = expiry - Date.parse(validFrom) - BACKDATE_MS;
  const overlapLeftMs = Math.min(MAX_OVERLAP_MS, lifetimeMs / 10) - publishedMs;
  if (next) {
    // Once the current one has expired, every request fails, and waiting protects nothing.
    const ms = Math.min(overlapLeftMs, expiry - now);
    return ms > 0
      ? { action: 'wait', ms }
      : { action: 'store', authorities: { current: next, previous: current.cert } };
  }
  const untilRenewalMs = expiry - lifetimeMs / 3 - now;
  if (untilRenewalMs <= 0) return { action: 'prepare' };
  if (!previous) return { action: 'wait', ms: untilRenewalMs };
  return overlapLeftMs > 0 ? { action: 'wait', ms: overlapLeftMs } : { action: 'store', authorities: { current } };
}

/** All that the API server must trust. */
export function bundleOf({ current, next, previous }: Authorities): string {
  return joinCertificates([current.cert, next?.cert, previous]);
}

/** Each certificate once, in a fixed order. So a promotion changes no bundle, and the server reloads no CRD for it. */
export function joinCertificates(pems: readonly (string | undefined)[]): string {
  const certificates = pems.flatMap(
    (pem) => pem?.match(/-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\r\n]+-----END CERTIFICATE-----/g) ?? [],
  );
  return [...new Set(certificates)]
    .sort()
    .map((certificate) => `${certificate}\n`)
    .join('');
}
