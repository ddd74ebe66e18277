import { createRequire } from 'node:module';
import { type Command, CommanderError } from 'commander';
import { addClaim, addRelease } from './claim/commands.ts';
import { ExitCode, exitCodeOf } from './exit.ts';
import { addInit } from './init/command.ts';
import { interruptedBy } from './interrupt.ts';
import { KubectlStyleCommand } from './option-syntax.ts';
import { note } from './output.ts';
import { addProtect } from './protect/command.ts';
import { addSandbox } from './sandbox/command.ts';
import { addTypes } from './types/command.ts';
import { addWait } from './wait/command.ts';
import { addWatch } from './watch/command.ts';

const COMMANDS: readonly ((program: Command) => void)[] = [
  addInit,
  addWatch,
  addWait,
  addClaim,
  addRelease,
  addSandbox,
  addTypes,
  addProtect,
];

function createProgram(): Command {
  const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };
  const program = new KubectlStyleCommand('kinform')
    .description('Start an operator; watch, wait on, claim and protect Kubernetes objects.')
    .version(version)
    .exitOverride()
    // Commander repeats a refused argument in its message, control characters included.
    .configureOutput({ outputError: note })
    .showHelpAfterError('(add --help for usage)')
    .addHelpText('after', '\nExit codes: 0 done, 1 failed, 2 wrong usage, 3 nothing free or timed out.');
  for (const add of COMMANDS) add(program);
  return program;
}

/** Runs one command line and sets the exit code. The process then ends by itself. */
export async function run(argv: readonly string[]): Promise<void> {
  try {
    await createProgram().parseAsync(argv);
  } catch (error) {
    if (error instanceof CommanderError) {
      // Commander has printed its own message.
      process.exitCode = error.exitCode === 0 ? ExitCode.done : ExitCode.usage;
      return;
    }
    const interrupted = interruptedBy(error);
    if (!interrupted) note(`error: ${error instanceof Error ? error.message : error}`);
    process.exitCode = interrupted?.exitCode ?? exitCodeOf(error);
  }
}
