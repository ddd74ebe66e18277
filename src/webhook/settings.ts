import { checkDnsLabel, isLetterLabel } from '../api/names.ts';
import { UsageError } from '../core/errors.ts';
import { checkCount, checkDuration, checkFiniteDuration } from '../core/numbers.ts';
import { checkKnown } from '../core/options.ts';
import type { WebhookServerOptions } from './options.ts';

export interface CertificateFiles {
  readonly certFile: string;
  readonly keyFile: string;
  readonly caFile: string | undefined;
  readonly reloadMs: number | undefined;
}

export interface ServerSettings {
  readonly name: string;
  readonly namespace: string;
  readonly host: string | undefined;
  readonly port: number;
  readonly url: URL | undefined;
  /** Undefined if the manager makes its own certificates. */
  readonly files: CertificateFiles | undefined;
  readonly certificateLifetimeMs: number;
  readonly shutdownDelayMs: number;
  readonly maxBodyBytes: number;
  readonly maxConversionBytes: number;
}

export const DEFAULT_PORT = 9443;

const OPTIONS: readonly (keyof WebhookServerOptions)[] = [
  'name',
  'namespace',
  'host',
  'port',
  'url',
  'certFile',
  'keyFile',
  'caFile',
  'reloadMs',
  'certificateLifetimeMs',
  'shutdownDelayMs',
  'maxBodyBytes',
  'maxConversionBytes',
];
const YEAR_MS = 365 * 86_400_000;
const MIB = 2 ** 20;

export function serverSettings(options: WebhookServerOptions, defaultNamespace: string): ServerSettings {
  checkKnown('webhooks', options, OPTIONS);
  const url = options.url === undefined ? undefined : checkUrl(options.url);
  const { certificateLifetimeMs = YEAR_MS, shutdownDelayMs = url ? 0 : 5000 } = options;
  if (!isLetterLabel(checkDnsLabel('webhooks.name', options.name))) {
    throw new UsageError('webhooks.name is also the name of a Service, so it must begin with a letter');
  }
  return {
    name: options.name,
    namespace: checkDnsLabel('webhooks.namespace', options.namespace ?? defaultNamespace),
    host: options.host,
    port: checkCount('webhooks.port', options.port ?? Number(url?.port || DEFAULT_PORT), 0, 65_535),
    url,
    files: filesOf(options),
    certificateLifetimeMs: checkDuration('certificateLifetimeMs', certificateLifetimeMs, 10_000, 100 * YEAR_MS),
    shutdownDelayMs: checkFiniteDuration('shutdownDelayMs', shutdownDelayMs),
    maxBodyBytes: checkCount('maxBodyBytes', options.maxBodyBytes ?? 16 * MIB, 1, 256 * MIB),
    maxConversionBytes: checkCount('maxConversionBytes', options.maxConversionBytes ?? 64 * MIB, 1, 256 * MIB),
  };
}

/** The Secret that holds the authorities. */
export function secretOf({ name, namespace }: Pick<ServerSettings, 'name' | 'namespace'>): {
  name: string;
  namespace: string;
} {
  return { name: `${name}-webhook-ca`, namespace };
}

/** The API server has the same rules. The URL is not quoted, since it may hold a password. */
function checkUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === 'https:' && !(url.username || url.password || url.search || url.hash)) return url;
  throw new UsageError('webhooks.url must be an https:// address with no user, query or fragment');
}

function filesOf({ certFile, keyFile, caFile, reloadMs }: WebhookServerOptions): CertificateFiles | undefined {
  if (certFile && keyFile) {
    return {
      certFile,
      keyFile,
      caFile,
      reloadMs: reloadMs === undefined ? undefined : checkDuration('reloadMs', reloadMs, 1),
    };
  }
  if ([certFile, keyFile, caFile, reloadMs].every((value) => value === undefined)) return undefined;
  throw new UsageError('to serve a certificate from files, give both webhooks.certFile and webhooks.keyFile');
}
