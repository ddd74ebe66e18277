import { type Command, Option } from 'commander';
import { parseCondition } from '../condition.ts';
import {
  addConnectionFlags,
  addScopeFlags,
  addSelectorFlags,
  namespaceOption,
  outputOption,
  parseDuration,
} from '../flags.ts';
import { parseOwnership } from './arguments.ts';

const OBJECT_NAMESPACE = "the object's namespace (default: the context's)";

function ownershipOption(description: string): Option {
  return new Option('--label <key=owner>', description).argParser(parseOwnership).makeOptionMandatory();
}

function patienceOption(): Option {
  return new Option('--timeout <duration>', 'how long to keep trying a server that does not answer')
    .argParser(parseDuration)
    .default(60_000, '1m');
}

export function addClaim(program: Command): void {
  const command = program
    .command('claim')
    .description('take one free object from a pool, and print its name or run a command while holding it')
    .usage('[options] <resource> [-- command...]')
    .argument('<resource>', 'the kind of object, such as pods')
    .argument('[command...]', 'runs with $KINFORM_CLAIM_NAME set; the object is released when it ends')
    .addOption(ownershipOption('the label that marks an object as taken, and who takes it'))
    .option('--key <text>', 'the same key gives the same object, until it is released')
    .option(
      '--ttl <duration>',
      'let others take the object once the claim has not been renewed for this long',
      parseDuration,
    )
    .option('--wait <duration>', 'wait this long for an object to be free', parseDuration)
    .option('--for <condition>', 'take only an object that meets condition=TYPE[=STATUS]', parseCondition)
    .addOption(patienceOption())
    .addOption(outputOption(['name', 'json']))
    .action(async (resource, words, flags) => (await import('./claim.ts')).claim(resource, words, flags));
  addConnectionFlags(addScopeFlags(addSelectorFlags(command)));
}

export function addRelease(program: Command): void {
  const command = program
    .command('release')
    .description('give a claimed object back, if the owner holds it')
    .argument('<resource/name>', 'the object, such as pod/web-0')
    .argument('[name]', 'its name, if not given after a slash')
    .addOption(ownershipOption('the label that it was claimed with, and who holds it'))
    .addOption(patienceOption())
    .addOption(namespaceOption(OBJECT_NAMESPACE))
    .action(async (object, name, flags) => (await import('./release.ts')).release(object, name, flags));
  addConnectionFlags(command);
}
