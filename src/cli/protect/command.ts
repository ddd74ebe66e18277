import type { Command } from 'commander';
import type { FlagGroup } from './flag-group.ts';
import * as flags from './flags.ts';
import { addIgnoredFlags } from './ignored-flags.ts';

export type ComponentName = 'aggregator' | 'webhook' | 'generator';

const SHARED = [flags.coreKube, flags.healthzServer, flags.metricsServer, flags.log];

const GROUPS: Record<ComponentName, readonly Pick<FlagGroup<unknown>, 'addTo'>[]> = {
  aggregator: [
    flags.aggregator,
    flags.updateTrigger,
    flags.aggregatorElector,
    flags.aggregatorWorker,
    flags.history,
    flags.workerKube,
  ],
  webhook: [flags.webhook, flags.webhookServer, flags.singleKube, flags.mapKube, flags.history, flags.workerKube],
  generator: [flags.deploymentPlugin, flags.statefulSetPlugin, flags.generatorElector, flags.generatorWorker],
};

const SUBCOMMANDS: readonly [name: string, components: readonly ComponentName[], description: string][] = [
  ['aggregator', ['aggregator'], "Count one cell's pods into each protector's status."],
  ['webhook', ['webhook'], 'Review pod deletions and evictions.'],
  ['generator', ['generator'], 'Keep a protector for each selected Deployment and StatefulSet.'],
  ['all', ['aggregator', 'webhook', 'generator'], 'Run all three in one process.'],
];

export function addProtect(program: Command): void {
  const protect = program
    .command('protect')
    .description("Keep a workload's pods from being deleted below its minimum.");
  for (const [name, components, description] of SUBCOMMANDS) {
    const command = protect
      .command(name)
      .description(description)
      .option('--kubeconfig <path>', 'the kubeconfig file for each cluster that has no file of its own')
      .option('--context <name>', 'the context in that file');
    for (const group of new Set([...components.flatMap((each) => GROUPS[each]), ...SHARED])) group.addTo(command);
    const ignored = addIgnoredFlags(command);
    command.action(async () => {
      const { runProtection } = await import('./run.ts');
      await runProtection(command, components, ignored());
    });
  }
}
