import type { Command } from 'commander';
import {
  addConnectionFlags,
  addScopeFlags,
  addSelectorFlags,
  type ConnectionFlags,
  outputOption,
  type ScopeFlags,
  type SelectorFlags,
} from '../flags.ts';
import type { Path } from '../wait/jsonpath-parser.ts';
import { parseSortBy } from './order.ts';

export interface WatchFlags extends ConnectionFlags, ScopeFlags, SelectorFlags {
  readonly output?: 'json' | 'yaml' | 'name' | 'wide';
  readonly headers: boolean;
  readonly labelColumns?: readonly string[];
  readonly sortBy?: Path;
  readonly showKind?: boolean;
  readonly showLabels?: boolean;
  readonly showManagedFields?: boolean;
}

function collectLabels(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, ...value.split(',').filter(Boolean)];
}

export function addWatch(program: Command): void {
  const command = program
    .command('watch')
    .description("show objects in kubectl's columns as they change, and say when the view is stale")
    .argument('<objects...>', 'TYPE[,TYPE...] [NAME...], or TYPE/NAME...')
    .addOption(outputOption(['json', 'yaml', 'name', 'wide']))
    .option('-L, --label-columns <labels>', 'add a column for each of these labels (repeatable)', collectLabels)
    .option('--sort-by <jsonpath>', 'sort by a field, such as .metadata.creationTimestamp', parseSortBy)
    .option('--no-headers', 'leave out the titles of the columns')
    .option('--show-kind', 'write names as pod/web-0')
    .option('--show-labels', "add a column with each object's labels")
    .option('--show-managed-fields', 'keep metadata.managedFields in JSON and YAML')
    .action(async (objects, flags) => (await import('./watch.ts')).watch(objects, flags));
  addConnectionFlags(addScopeFlags(addSelectorFlags(command)));
}
