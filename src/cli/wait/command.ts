import type { Command } from 'commander';
import { addConnectionFlags, addScopeFlags, addSelectorFlags, parseDuration } from '../flags.ts';
import { GOALS, parseGoal } from './goal.ts';

export function addWait(program: Command): void {
  const command = program
    .command('wait')
    .description('wait, through any outage, until objects meet a condition, are created or are deleted')
    .argument('<objects...>', 'TYPE/NAME..., TYPE NAME..., or TYPE with -l, --field-selector or --all')
    .requiredOption('--for <goal>', GOALS, parseGoal)
    .option('--timeout <duration>', 'give up after this long; 0 looks once (default: never)', parseDuration)
    .option('--all', 'every object of the type')
    .action(async (objects, flags) => (await import('./wait.ts')).wait(objects, flags));
  addConnectionFlags(addScopeFlags(addSelectorFlags(command)));
}
