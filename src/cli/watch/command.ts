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

export interface WatchFlags extends ConnectionFlags, ScopeFlags, SelectorFlags {
  readonly output?: 'json' | 'wide';
  readonly showLabels?: boolean;
  readonly showManagedFields?: boolean;
}

export function addWatch(program: Command): void {
  const command = program
    .command('watch')
    .description('show objects as they change, and say when the view is stale')
    .argument('<resource>', 'the kind of object, such as pods, or one object, such as deploy/web')
    .argument('[name]', "one object's name, if not given after a slash")
    .addOption(outputOption(['json', 'wide']))
    .option('--show-labels', "add a column with each object's labels")
    .option('--show-managed-fields', 'keep metadata.managedFields in JSON')
    .action(async (resource, name, flags) => (await import('./watch.ts')).watch(resource, name, flags));
  addConnectionFlags(addScopeFlags(addSelectorFlags(command)));
}
