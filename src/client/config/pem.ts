import { X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { ConfigError } from '../../core/errors.ts';
import type { Fields } from './fields.ts';
import { readTextFile } from './files.ts';

/** The PEM that an entry gives inline as `KEY-data`, or in the file `KEY`. */
export async function readPem(entry: Fields, key: string): Promise<string | undefined> {
  const data = entry.text(`${key}-data`);
  const path = entry.path(key);
  if (data && path) throw entry.error(`"${key}" and "${key}-data" are both set; keep one`);
  if (path) return readTextFile(path, `${entry.subject}: its ${key}`);
  if (!data) return undefined;
  const pem = Buffer.from(data, 'base64').toString();
  if (!pem.includes('-----BEGIN ')) throw entry.error(`"${key}-data" must be PEM, encoded in base64`);
  return pem;
}

/** Node ignores a CA that it cannot parse, and the failure would show only as an untrusted server. */
export function checkAuthority(pem: string, subject: string): string {
  try {
    new X509Certificate(pem);
  } catch (cause) {
    throw new ConfigError(`${subject} holds no PEM certificate`, { cause });
  }
  return pem;
}

export function checkKeyPair(cert: string | undefined, key: string | undefined, subject: string): void {
  if (!cert || !key)
    throw new ConfigError(`${subject}: the client ${cert ? 'key' : 'certificate'} is missing or empty`);
  try {
    createSecureContext({ cert, key });
  } catch (cause) {
    const { reason = 'unreadable' } = cause as { reason?: string };
    throw new ConfigError(`${subject}: the client certificate and key are not a usable pair (${reason})`, { cause });
  }
}
