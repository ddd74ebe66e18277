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
  const blocks = blocksOf(pem);
  const certificates = blocks.filter(parseCertificate);
  if (certificates.length === 0) throw new ConfigError(`${subject} holds no PEM certificate`);
  return certificates.length === blocks.length ? pem : certificates.join('');
}

/**
 * OpenSSL stops at the first trusted issuer that it finds, even an expired one, while Go tries every chain.
 * If all have expired they are kept, since Node would take no CA to mean its own roots.
 */
export function withoutExpired(pem: string, now: number): string {
  const current = blocksOf(pem).filter((block) => Date.parse(parseCertificate(block)?.validTo ?? '') >= now);
  return current.join('') || pem;
}

function blocksOf(pem: string): string[] {
  const [, ...blocks] = pem.split(BEGIN);
  return blocks.map((block) => BEGIN + block);
}

function parseCertificate(pem: string): X509Certificate | undefined {
  try {
    return new X509Certificate(pem);
  } catch {
    return undefined;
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
        if (blocksOf(pem).some((block) => !/-----END [^-]+-----/.test(block))) {
          throw new ConfigError(`${subject} has half a certificate`);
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
