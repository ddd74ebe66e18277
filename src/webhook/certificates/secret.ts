// The form of the authorities in their Secret. docs/webhooks.md describes it, and stored Secrets must go on opening.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import type { Secret } from '../../api/builtins.ts';
import { keyOf } from '../../api/key.ts';
import { ConfigError } from '../../core/errors.ts';
import type { KeyPair } from '../../server/options.ts';
import type { Authorities } from './rotation.ts';

/** Undefined if the Secret has no authority yet. Throws for one that the manager cannot use, and so did not write. */
export function authoritiesIn(secret: Secret): Authorities | undefined {
  const text = (key: string): string => Buffer.from(secret.data?.[key] ?? '', 'base64').toString();
  const pair = (stem: string): KeyPair | undefined => {
    const [cert, key] = [text(`${stem}.crt`), text(`${stem}.key`)];
    if (!cert && !key) return undefined;
    if (isAuthority({ cert, key })) return { cert, key };
    throw new ConfigError(
      `${stem}.crt and ${stem}.key in the Secret ${keyOf(secret)} are not a P-256 certificate authority and its ` +
        'PKCS #8 key; delete the Secret to get a new authority, or give the webhooks another name',
    );
  };
  const current = pair('ca');
  return current && { current, next: pair('next'), previous: text('previous.crt') || undefined };
}

/** The `data` of a merge patch. It leaves other keys alone. */
export function dataOf({ current, next, previous }: Authorities): Record<string, string | null> {
  const texts = {
    'ca.crt': current.cert,
    'ca.key': current.key,
    'next.crt': next?.cert,
    'next.key': next?.key,
    'previous.crt': previous,
  };
  return Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, text ? btoa(text) : null]));
}

function isAuthority({ cert, key }: KeyPair): boolean {
  try {
    const [certificate, privateKey] = [new X509Certificate(cert), createPrivateKey(key)];
    const isSupported =
      key.includes('BEGIN PRIVATE KEY') && privateKey.asymmetricKeyDetails?.namedCurve === 'prime256v1';
    return isSupported && certificate.ca && certificate.checkPrivateKey(privateKey);
  } catch {
    return false;
  }
}
