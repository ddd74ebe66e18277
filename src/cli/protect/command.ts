import { type Command, Option } from 'commander';
import { GROUP } from '../../protect/model/names.ts';
import { addConnectionFlags, namespaceOption, outputOption } from '../flags.ts';
import type { FlagGroup } from './flag-group.ts';
import * as flags from './flags.ts';
import { addIgnoredFlags } from './ignored-flags.ts';
import { positiveDuration, selector } from './values.ts';

export type ComponentName = 'aggregator' | 'webhook' | 'generator';

const SHARED = [flags.coreKube, flags.liveness, flags.healthzServer, flags.metricsServer, flags.metrics, flags.log];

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
  generator: [
    flags.deploymentPlugin,
    flags.statefulSetPlugin,
    flags.generatorElector,
    flags.generatorWorker,
    flags.monitor,
  ],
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
  addStatus(protect);
}

function addStatus(protect: Command): void {
  const command = protect
    .command('status')
    .description(
      'Show each protector in the core cluster, and what is wrong. Exits with 1 if any is unprotected or silent.',
    )
    .argument('[names...]', 'only these protectors')
    .option('-l, --selector <selector>', 'only the protectors with these labels', selector.parse)
    .option(
      '--liveness-namespace <name>',
      'where the aggregators keep their Leases (default: look in every namespace)',
      flags.namespace.parse,
    )
    .option(
      '--silent-cell-timeout <duration>',
      "a cell is silent after this long (default: its Lease's duration)",
      positiveDuration.parse,
    )
    .option(
      '--protection-selector <selector>',
      'the workloads that should have a protector',
      selector.parse,
      `${GROUP}/protect=true`,
    )
    .addOption(
      new Option('--timeout <duration>', 'how long to wait for the server')
        .argParser(positiveDuration.parse)
        .default(30_000, '30s'),
    )
    .addOption(outputOption(['json']))
    .action(async (names, options) => (await import('./status/status.ts')).status(names, options));
  command
    .addOption(namespaceOption('a namespace (repeatable; default: all)'))
    .option('-A, --all-namespaces', 'every namespace; overrides -n');
  addConnectionFlags(command);
}
