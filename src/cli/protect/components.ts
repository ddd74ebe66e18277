import type { Command } from 'commander';
import { onAbort } from '../../core/abort.ts';
import type { BackoffOptions, Kube, Logger } from '../../index.ts';
import {
  type AdmissionHistoryConfig,
  Aggregator,
  type AggregatorElection,
  deployments,
  ProtectorGenerator,
  statefulSets,
  type UpdateTriggerOptions,
  Webhook,
} from '../../protect/index.ts';
import type { Clients } from './clients.ts';
import type { ComponentName } from './command.ts';
import type { Values } from './flag-group.ts';
import * as flags from './flags.ts';
import { sampleCaches, sampleCells, sampleInvalid } from './metrics/health.ts';
import { Monitor } from './metrics/monitor.ts';
import { observeAggregator, observeGenerator, observeWebhook, sampleNextEventPool } from './metrics/observers.ts';
import type { Metrics } from './metrics/registry.ts';
import { listenersOf } from './servers.ts';

export interface Component {
  readonly ready: boolean;
  run(options: { readonly signal: AbortSignal }): Promise<void>;
}

interface Wiring {
  readonly command: Command;
  readonly clients: Clients;
  readonly metrics: Metrics;
  readonly logger: Logger;
}

/** Makes each component from the flags. None sends a request before it runs. */
export const BUILDERS: Record<ComponentName, (wiring: Wiring) => Promise<Component>> = {
  aggregator: buildAggregator,
  webhook: buildWebhook,
  generator: buildGenerator,
};

async function buildAggregator({ command, clients, metrics }: Wiring): Promise<Component> {
  const own = flags.aggregator.read(command);
  const core = await clients.cluster(flags.coreKube);
  const worker = await clients.cluster(flags.workerKube);
  const aggregator = new Aggregator({
    core: core.kube,
    worker: worker.kube,
    cellId: own['cell-id'],
    protectorNamespaces: core.namespaces,
    podNamespaces: worker.namespaces,
    podSelector: own['pod-label-selector'],
    protectorSelector: own['podprotector-label-selector'],
    podRelistMs: own['pod-relist-period'],
    syncTime: own['informer-synctime-algorithm'],
    requestDeadlineMs: own['request-deadline'],
    rateJitter: { low: own['rate-jitter-low'], high: own['rate-jitter-high'] },
    defaults: historyDefaults(command),
    ...pacing(flags.aggregatorWorker.read(command)),
    leaderElection: election(flags.aggregatorElector.read(command)),
    liveness: own['liveness-period'] > 0 && {
      namespace: livenessNamespace(command, core.kube),
      periodMs: own['liveness-period'],
    },
    updateTrigger: updateTrigger(command),
    observer: observeAggregator(metrics),
  });
  sampleNextEventPool(metrics, aggregator);
  sampleCaches(metrics, 'aggregator', aggregator);
  sampleInvalid(metrics, 'aggregator', () => (aggregator.leading ? aggregator.invalidProtectors.length : undefined));
  metrics.followLeader({ cluster_class: 'worker', elector_name: 'aggregator' }, aggregator);
  return aggregator;
}

async function buildWebhook({ command, clients, metrics, logger }: Wiring): Promise<Component> {
  const own = flags.webhook.read(command);
  const { http, https } = listenersOf(flags.webhookServer, command);
  const core = await clients.cluster(flags.coreKube);
  if (own['dry-run']) logger.warn({}, 'the webhook is in dry-run mode, and denies nothing');
  const webhook = new Webhook({
    core: core.kube,
    workers: await clients.evictionClients(),
    cells: own.cells.length > 0 ? own.cells : undefined,
    namespaces: core.namespaces,
    http,
    https: https && { ...https, clientCaFile: own['https-client-ca-file'] || undefined },
    pathPrefix: own['path-prefix'],
    dryRun: own['dry-run'],
    defaults: historyDefaults(command),
    retryBackoffMs: own['handler-retry-backoff-base'],
    retryJitterMs: own['handler-retry-jitter'],
    silentAfterMs: own['silent-cell-timeout'],
    livenessNamespace: livenessNamespace(command, core.kube),
    observer: observeWebhook(metrics, flags.metrics.read(command)['max-protectors']),
  });
  metrics.gauge('kinform_protect_enforcing', '1 if the webhook denies deletions, and 0 in dry-run mode.', () =>
    Number(!own['dry-run']),
  );
  sampleCaches(metrics, 'webhook', webhook);
  sampleInvalid(metrics, 'webhook', () => webhook.invalidProtectors.length);
  sampleCells(metrics, 'webhook', () => webhook.cellIsSilent);
  return {
    get ready(): boolean {
      return webhook.ready;
    },
    async run({ signal }: { readonly signal: AbortSignal }): Promise<void> {
      try {
        await webhook.start({ signal });
        for (const [server, port] of [
          ['webhook', webhook.ports.http],
          ['webhook-https', webhook.ports.https],
        ]) {
          if (port !== undefined) logger.info({ server, port }, 'listening');
        }
        await new Promise<void>((resolve) => onAbort(signal, resolve));
      } finally {
        await webhook.stop();
      }
    },
  };
}

async function buildGenerator({ command, clients, metrics, logger }: Wiring): Promise<Component> {
  const plugin = flags.deploymentPlugin.read(command);
  const withStatefulSets = flags.statefulSetPlugin.read(command).enable;
  const { kube, namespaces } = await clients.cluster(flags.coreKube);
  const generator = new ProtectorGenerator({
    core: kube,
    namespaces,
    kinds: withStatefulSets === undefined ? undefined : [deployments, ...(withStatefulSets ? [statefulSets] : [])],
    selector: plugin['protection-selector'],
    protectNonZero: plugin['protect-non-zero'],
    ...pacing(flags.generatorWorker.read(command)),
    leaderElection: election(flags.generatorElector.read(command)),
    observer: observeGenerator(metrics),
  });
  metrics.followLeader({ cluster_class: 'core', elector_name: 'generator' }, generator);
  sampleCaches(metrics, 'generator', generator);
  if (!flags.monitor.read(command).enable) return generator;
  const monitor = new Monitor(kube, metrics, {
    namespaces,
    livenessNamespace: livenessNamespace(command, kube),
    maxProtectors: flags.metrics.read(command)['max-protectors'],
    candidate: generator,
    logger,
  });
  return {
    get ready(): boolean {
      return generator.ready;
    },
    async run({ signal }: { readonly signal: AbortSignal }): Promise<void> {
      void monitor.start(signal);
      await generator.run({ signal }).finally(() => monitor.stop());
    },
  };
}

function livenessNamespace(command: Command, core: Kube): string {
  return flags.liveness.read(command).namespace || core.namespace;
}

function historyDefaults(command: Command): AdmissionHistoryConfig {
  const history = flags.history.read(command);
  return {
    maxConcurrentLag: history['max-concurrent-lag'],
    compactThreshold: history['compact-threshold'],
    aggregationRateMillis: Math.ceil(history['aggregation-rate']),
  };
}

function pacing(worker: Values<typeof flags.aggregatorWorker>): { concurrency: number; backoff: BackoffOptions } {
  return { concurrency: worker.concurrency, backoff: { baseMs: worker['backoff-base'], maxMs: worker['backoff-max'] } };
}

function election(elector: flags.ElectorFlags): AggregatorElection | undefined {
  if (!elector.enable) return undefined;
  return {
    namespace: elector.namespace,
    name: elector.name,
    leaseDurationMs: elector['lease-duration'],
    renewDeadlineMs: elector['renew-deadline'],
    retryPeriodMs: elector['retry-period'],
  };
}

function updateTrigger(command: Command): UpdateTriggerOptions | undefined {
  const trigger = flags.updateTrigger.read(command);
  if (!trigger.enable) return undefined;
  return {
    periodMs: trigger['update-frequency'],
    name: trigger['dummy-pod-name'],
    namespace: trigger['dummy-pod-namespace'] || undefined,
    labels: Object.fromEntries(trigger['dummy-pod-labels']),
    annotations: Object.fromEntries(trigger['dummy-pod-annotations']),
    image: trigger['dummy-pod-image'],
    schedulerName: trigger['dummy-pod-scheduler'],
  };
}
