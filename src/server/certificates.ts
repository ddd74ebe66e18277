import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createServer, type Server, type ServerOptions } from 'node:https';
import { createSecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { sleep } from '../core/abort.ts';
import type { Clock } from '../core/clock.ts';
import { ConfigError, toError } from '../core/errors.ts';
import type { Logger } from '../core/logger.ts';
import { checkPath } from '../core/options.ts';
import { isQuotable, quotePath } from '../core/quote-path.ts';
import type { KeyPair, SecureListenOptions } from './options.ts';

/** Supplies a certificate that is held in memory. */
export interface CertificateSource {
  /** Calls `use` with the current certificate at once, and with each later one. */
  followCertificate(use: (pair: KeyPair) => void): void;
  readonly serverOptions?: ServerOptions;
}

interface ReloadSetup {
  readonly clock: Clock;
  readonly logger: Logger;
  readonly onRead: ((cert: Buffer | undefined) => void) | undefined;
  /** Ends the checks for a new certificate. */
  readonly signal: AbortSignal;
}

interface Certificates {
  readonly cert: Buffer;
  readonly key: Buffer;
  readonly ca?: Buffer;
}

/** An HTTPS server that is not yet listening, and that takes up each new certificate from its source or its files. */
export async function createSecureServer(
  source: SecureListenOptions | CertificateSource,
  setup: ReloadSetup,
): Promise<Server> {
  if ('followCertificate' in source) {
    const server = createServer(source.serverOptions ?? {});
    source.followCertificate((pair) => server.setSecureContext(pair));
    return server;
  }
  const loaded = await loadCertificates(source);
  setup.onRead?.(loaded.cert);
  const server = createServer({ ...loaded, requestCert: loaded.ca !== undefined });
  void followCertificates(source, loaded, (next) => server.setSecureContext(next), setup);
  return server;
}

/** Rejects with a ConfigError unless the files are whole and the key fits the certificate. */
async function loadCertificates({ certFile, keyFile, clientCaFile }: SecureListenOptions): Promise<Certificates> {
  for (const [role, path] of Object.entries({ certFile, keyFile, clientCaFile })) checkPath(role, path ?? '');
  try {
    const [cert, key] = await Promise.all([readFile(certFile), readFile(keyFile)]);
    const ca = clientCaFile ? await readFile(clientCaFile) : undefined;
    // `createSecureContext` accepts a certificate or CA file with no certificate in it, and every handshake then fails.
    for (const pem of ca ? [cert, ca] : [cert]) new X509Certificate(pem);
    createSecureContext({ cert, key });
    return { cert, key, ...(ca && { ca }) };
  } catch (cause) {
    const paths = [certFile, keyFile, clientCaFile].filter((path): path is string => Boolean(path));
    if (!paths.every(isQuotable))
      throw new ConfigError(`cannot load the certificate from ${paths.map(quotePath).join(', ')}`);
    const files = paths.join(', ');
    throw new ConfigError(`cannot load the certificate from ${files}: ${toError(cause).message}`, { cause });
  }
}

/**
 * Calls `use` whenever the files hold new, valid contents, until `signal` aborts. It never rejects.
 * It polls, since Kubernetes swaps a symlink above a mounted Secret, which a watch on the file misses.
 */
async function followCertificates(
  files: SecureListenOptions,
  loaded: Certificates,
  use: (certificates: Certificates) => void,
  { clock, logger, signal, onRead }: ReloadSetup,
): Promise<void> {
  for (let current = loaded; !signal.aborted; ) {
    try {
      await sleep(clock, files.reloadMs ?? 10_000, signal);
      const next = await loadCertificates(files);
      onRead?.(next.cert);
      if (isDeepStrictEqual(next, current)) continue;
      use(next);
      current = next;
      logger.info({ certFile: files.certFile }, 'loaded a new certificate');
    } catch (err) {
      if (signal.aborted) return;
      onRead?.(undefined);
      logger.warn({ err }, 'keeping the old certificate');
    }
  }
}
