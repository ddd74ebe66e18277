import { withFields } from '../../core/logger.ts';
import { checkCount, checkDuration, checkNumbers } from '../../core/numbers.ts';
import { checkKnown } from '../../core/options.ts';
import { type BackoffOptions, type Clock, formatSelector, type Kube, type Logger } from '../../index.ts';
import { checkCellId, defaultSettings, type Settings } from '../model/settings.ts';
import { type Notify, notifier } from '../observer.ts';
import { OptionalRights } from '../optional-rights.ts';
import type { AggregatorObserver, AggregatorOptions, SyncTimeAlgorithm } from './options.ts';
import { algorithmOf } from './sync-time.ts';

/** An aggregator's options, checked and with their defaults. */
export interface AggregatorSettings {
  readonly core: Kube;
  readonly worker: Kube;
  readonly cell: string;
  readonly protectorNamespaces: readonly string[] | undefined;
  readonly podNamespaces: readonly string[] | undefined;
  readonly podSelector: string;
  readonly protectorSelector: string;
  readonly podRelistMs: number;
  /** Undefined for `observed`, which has no sync time. */
  readonly algorithm: SyncTimeAlgorithm | undefined;
  /** How long an unused reservation stands. */
  readonly waitMs: number;
  readonly jitter: { readonly low: number; readonly high: number };
  readonly defaults: Settings;
  readonly concurrency: number;
  readonly backoff: BackoffOptions;
  /** Whether there is a leader election. */
  readonly elects: boolean;
  readonly liveness: { readonly namespace: string; readonly periodMs: number } | undefined;
  readonly rights: OptionalRights;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly notify: Notify<AggregatorObserver>;
  /** An `onError` for an informer. */
  readonly onHandlerError: (error: Error) => void;
}

const OPTIONS = [
  'core',
  'worker',
  'cellId',
  'protectorNamespaces',
  'podNamespaces',
  'podSelector',
  'protectorSelector',
  'podRelistMs',
  'syncTime',
  'requestDeadlineMs',
  'rateJitter',
  'defaults',
  'concurrency',
  'backoff',
  'leaderElection',
  'liveness',
  'updateTrigger',
  'observer',
  'clock',
  'logger',
];

export function aggregatorSettings(options: AggregatorOptions): AggregatorSettings {
  checkKnown('an aggregator', options, OPTIONS);
  const { core, worker = core, cellId = 'default', protectorNamespaces, podNamespaces = protectorNamespaces } = options;
  const { podRelistMs = 0, requestDeadlineMs = 60_000, concurrency = 16 } = options;
  const { low = 0.5, high = Math.max(1, low) } = options.rateJitter ?? {};
  const { baseMs = 100, maxMs = 60_000 } = options.backoff ?? {};
  checkCellId(cellId);
  checkNumbers(0, { podRelistMs, 'rateJitter.low': low, 'backoff.baseMs': baseMs, 'backoff.maxMs': maxMs });
  checkNumbers(1, { requestDeadlineMs });
  checkNumbers(low, { 'rateJitter.high': high });
  checkCount('concurrency', concurrency);
  const logger = withFields(options.logger ?? core.logger, { cell: cellId });
  return {
    core,
    worker,
    cell: cellId,
    protectorNamespaces,
    podNamespaces,
    podSelector: formatSelector(options.podSelector ?? ''),
    protectorSelector: formatSelector(options.protectorSelector ?? ''),
    podRelistMs,
    algorithm: algorithmOf(options.syncTime ?? 'observed', options.updateTrigger !== undefined),
    waitMs: requestDeadlineMs * 1.1,
    jitter: { low, high },
    defaults: defaultSettings(options.defaults),
    concurrency,
    backoff: { baseMs, maxMs },
    elects: Boolean(options.leaderElection),
    liveness: livenessSettings(options),
    rights: new OptionalRights(logger, 'in the core cluster, create and patch on leases and on events'),
    clock: options.clock ?? core.clock,
    logger,
    notify: notifier(options.observer, logger),
    onHandlerError: (err) => logger.error({ err }, 'cannot handle an event'),
  };
}

function livenessSettings({ core, liveness = {} }: AggregatorOptions): AggregatorSettings['liveness'] {
  if (liveness === false) return undefined;
  checkKnown('`liveness`', liveness, ['namespace', 'periodMs']);
  const { namespace = core.namespace, periodMs = 5000 } = liveness;
  return { namespace, periodMs: checkDuration('liveness.periodMs', periodMs, 1, 3_600_000) };
}
