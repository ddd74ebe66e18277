import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { sleep } from '../../core/abort.ts';
import { toError } from '../../core/errors.ts';
import { ConfigError } from '../../index.ts';
import type { SecureListenOptions } from './options.ts';
import type { WebhookSettings } from './settings.ts';

export interface Certificates {
  readonly cert: Buffer;
  readonly key: Buffer;
  readonly ca?: Buffer;
}

/** Rejects with a ConfigError unless the files are whole and the key fits the certificate. */
export async function loadCertificates({
  certFile,
  keyFile,
  clientCaFile,
}: SecureListenOptions): Promise<Certificates> {
  try {
    const [cert, key] = await Promise.all([readFile(certFile), readFile(keyFile)]);
    const ca = clientCaFile ? await readFile(clientCaFile) : undefined;
    // A context takes an empty certificate, or authorities that are none, and then fails every handshake.
    for (const pem of ca ? [cert, ca] : [cert]) new X509Certificate(pem);
    createSecureContext({ cert, key });
    return { cert, key, ...(ca && { ca }) };
  } catch (cause) {
    const files = [certFile, keyFile, clientCaFile].filter(Boolean).join(', ');
    throw new ConfigError(`cannot load the webhook's certificate from ${files}: ${toError(cause).message}`, { cause });
  }
}

/**
 * Calls `use` whenever the files hold new, valid contents, until `signal` aborts. It never rejects.
 * It polls, since Kubernetes swaps a symlink above a mounted Secret, which a watch on the file misses.
 */
export async function followCertificates(
  { clock, logger }: WebhookSettings,
  files: SecureListenOptions,
  loaded: Certificates,
  use: (certificates: Certificates) => void,
  signal: AbortSignal,
): Promise<void> {
  for (let current = loaded; !signal.aborted; ) {
    try {
      await sleep(clock, files.reloadMs ?? 10_000, signal);
      const next = await loadCertificates(files);
      if (isDeepStrictEqual(next, current)) continue;
      use(next);
      current = next;
      logger.info({ certFile: files.certFile }, 'loaded a new certificate');
    } catch (err) {
      if (!signal.aborted) logger.warn({ err }, 'keeping the old certificate');
    }
  }
}
