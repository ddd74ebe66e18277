import type { Command } from 'commander';
import { addConnectionFlags, namespaceOption, parseDuration } from '../flags.ts';
import { parseGoal } from './goal.ts';

export function addWait(program: Command): void {
  const command = program
    .command('wait')
    .description('wait, through any outage, until an object meets a condition or is deleted')
    .argument('<resource/name>', 'the object, such as pod/web-0')
    .argument('[name]', 'its name, if not given after a slash')
    .requiredOption('--for <goal>', 'condition=TYPE[=STATUS], create or delete', parseGoal)
    .option('--timeout <duration>', 'give up after this long; 0 looks once (default: never)', parseDuration)
    .addOption(namespaceOption("the object's namespace (default: the context's)"))
    .action(async (object, name, flags) => (await import('./wait.ts')).wait(object, name, flags));
  addConnectionFlags(command);
}
