import { type Command, Option } from 'commander';
import { coreKube, mapKube, singleKube, workerKube } from './flags.ts';
import { boolean } from './values.ts';

const SWITCHES = [
  'metrics-by-namespace',
  'metrics-by-user',
  'pprof-enable',
  'pprof-https-enable',
  ...prefixed('klog', 'add-dir-header alsologtostderr logtostderr one-output skip-headers skip-log-headers'),
];

const VALUED = [
  'aggregator-pod-informer-shards',
  'metrics-sample-frequency',
  'podprotector-source-provider',
  'webhook-handler-cold-start-delay',
  'webhook-requires-pod-name',
  'webhook-requires-pod-name.by-cell-filter',
  ...prefixed('klog', 'v vmodule log-backtrace-at log-dir log-file log-file-max-size stderrthreshold'),
  ...prefixed('pprof', 'bind-addr port block-profile mutex-profile'),
  ...prefixed('pprof-https', 'bind-addr port cert-file key-file'),
  ...['aggregator', 'generator'].map((component) => `${component}-worker-backoff-conflict`),
  ...['healthz', 'pprof', 'prometheus-http', 'webhook'].map((server) => `${server}-read-header-timeout`),
  ...[coreKube, workerKube, singleKube, mapKube].map(({ prefix }) => `${prefix}-user-agent`),
  ...['scheduled', 'running', 'ready'].flatMap((name) =>
    prefixed(`webhook-handler-health-criterion-${name}`, 'key value'),
  ),
];

function prefixed(prefix: string, names: string): string[] {
  return names.split(' ').map((name) => `${prefix}-${name}`);
}

/** Accepts the Podseidon flags that have no effect in kinform. Returns a function that lists those the user gave. */
export function addIgnoredFlags(command: Command): () => string[] {
  const options = [
    ...SWITCHES.map((name) => new Option(`--${name} ${boolean.placeholder}`).argParser(boolean.parse)),
    ...VALUED.map((name) => new Option(`--${name} <value>`)),
  ];
  for (const option of options) command.addOption(option.hideHelp());
  return () =>
    options
      .filter((option) => command.getOptionValue(option.attributeName()) !== undefined)
      .map(({ long }) => `${long}`);
}
