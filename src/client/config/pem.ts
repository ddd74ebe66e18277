import { X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { ConfigError, toError } from '../../core/errors.ts';
import type { Logger } from '../../core/logger.ts';
import type { Fields } from './fields.ts';
import { readTextFile, rereadTextFile } from './files.ts';

const BEGIN = '-----BEGIN ';

/** The PEM that an entry gives inline as `KEY-data`, or in the file `KEY`. */
export async function readPem(entry: Fields, key: string): Promise<string | undefined> {
  const data = entry.text(`${key}-data`);
  const path = entry.path(key);
  if (data && path) throw entry.error(`"${key}" and "${key}-data" are both set; keep one`);
  if (path) return readTextFile(path, `${entry.subject}: its ${key}`);
  if (!data) return undefined;
  const pem = Buffer.from(data, 'base64').toString();
  if (!pem.includes(BEGIN)) throw entry.error(`"${key}-data" must be PEM, encoded in base64`);
  return pem;
}

/**
 * `pem` without the blocks that are not certificates. Go passes over those, while Node stops reading at a damaged one
 * and says nothing, so the failure would show only as an untrusted server.
 */
export function checkAuthority(pem: string, subject: string): string {
  const blocks = pem.split(BEGIN).slice(1);
  const certificates = blocks.map((block) => BEGIN + block).filter(isCertificate);
  if (certificates.length === 0) throw new ConfigError(`${subject} holds no PEM certificate`);
  return certificates.length === blocks.length ? pem : certificates.join('');
}

function isCertificate(pem: string): boolean {
  try {
    return Boolean(new X509Certificate(pem));
  } catch {
    return false;
  }
}

/** Reads a CA file again on each call. While the file is missing or half written, it gives the last good content. */
export function rereadingAuthority(
  path: string,
  initial: string,
  subject: string,
  logger: Logger,
): () => Promise<string> {
  let last = initial;
  let warned = false;
  let reading: Promise<string> | undefined;
  const read = async (): Promise<string> => {
    try {
      const pem = await rereadTextFile(path, subject);
      if (pem !== last) {
        const start = pem.lastIndexOf(BEGIN);
        if (start >= 0 && !/-----END [^-]+-----/.test(pem.slice(start))) {
          throw new ConfigError(`${subject} ends in the middle of a certificate`);
        }
        last = checkAuthority(pem, subject);
      }
      warned = false;
    } catch (error) {
      const fields = { error: toError(error).message };
      if (!warned) logger.warn(fields, 'cannot read the certificate authority again; keeping the last one');
      warned = true;
    }
    reading = undefined;
    return last;
  };
  return () => {
    reading ??= read();
    return reading;
  };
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
