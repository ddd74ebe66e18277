import { checkNumbers } from '../../core/numbers.ts';
import { checkKnown } from '../../core/options.ts';
import { type Clock, type Kube, type Logger, UsageError } from '../../index.ts';
import { checkCellId, defaultSettings, isCellId, type Settings } from '../model/settings.ts';
import { type Notify, notifier } from '../observer.ts';
import { OptionalRights } from '../optional-rights.ts';
import type { WebhookObserver, WebhookOptions } from './options.ts';

/** A webhook's options, checked and with their defaults. */
export interface WebhookSettings extends Pick<WebhookOptions, 'core' | 'namespaces' | 'http' | 'https'> {
  workerOf(cell: string): Kube | undefined;
  serves(cell: string): boolean;
  /** It begins and ends with a slash. With no prefix it is `/`. */
  readonly pathPrefix: string;
  readonly dryRun: boolean;
  readonly silentAfterMs: number;
  readonly livenessNamespace: string;
  readonly rights: OptionalRights;
  readonly defaults: Settings;
  readonly retryBackoffMs: number;
  readonly retryJitterMs: number;
  readonly maxBodyBytes: number;
  readonly bodyTimeoutMs: number;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly notify: Notify<WebhookObserver>;
}

const OPTIONS = [
  'core',
  'workers',
  'cells',
  'namespaces',
  'http',
  'https',
  'pathPrefix',
  'dryRun',
  'silentAfterMs',
  'livenessNamespace',
  'defaults',
  'retryBackoffMs',
  'retryJitterMs',
  'maxBodyBytes',
  'bodyTimeoutMs',
  'observer',
  'clock',
  'logger',
];

const OPTIONAL_RIGHTS =
  'in the core cluster, list and watch on leases, and create and patch on events; in a worker, list on poddisruptionbudgets';

export function webhookSettings(options: WebhookOptions): WebhookSettings {
  checkKnown('a webhook', options, OPTIONS);
  const { core, workers, cells, namespaces, http, https, dryRun = false, clock = core.clock } = options;
  const { retryBackoffMs = 100, retryJitterMs = 100, maxBodyBytes = 8 * 2 ** 20, bodyTimeoutMs = 5000 } = options;
  const { logger = core.logger, pathPrefix = '', silentAfterMs = 0, livenessNamespace = core.namespace } = options;
  if (!http && !https) throw new UsageError('a webhook needs `https` or `http` to listen on');
  if (https) checkKnown('`https`', https, ['port', 'host', 'certFile', 'keyFile', 'clientCaFile', 'reloadMs']);
  if (http) checkKnown('`http`', http, ['port', 'host']);
  if (typeof dryRun !== 'boolean') throw new UsageError(`dryRun must be true or false, not ${JSON.stringify(dryRun)}`);
  if (workers && !('get' in workers)) throw new UsageError('workers must be a client, or a Map of them by cell');
  if (http && https?.clientCaFile) throw new UsageError('`http` would let in callers that have no client certificate');
  checkNumbers(0, { retryBackoffMs, retryJitterMs, silentAfterMs });
  checkNumbers(1, { maxBodyBytes, bodyTimeoutMs, 'https.reloadMs': https?.reloadMs });
  for (const cell of cells ?? []) checkCellId(cell);
  return {
    core,
    namespaces,
    http,
    https,
    workerOf: (cell) => (workers && 'has' in workers ? workers.get(cell) : workers),
    serves: (cell) => cells?.includes(cell) ?? isCellId(cell),
    pathPrefix: `/${pathPrefix}/`.replace(/\/+/g, '/'),
    dryRun,
    silentAfterMs,
    livenessNamespace,
    rights: new OptionalRights(logger, OPTIONAL_RIGHTS),
    defaults: defaultSettings(options.defaults),
    retryBackoffMs,
    retryJitterMs,
    maxBodyBytes,
    bodyTimeoutMs,
    clock,
    logger,
    notify: notifier(options.observer, logger),
  };
}
