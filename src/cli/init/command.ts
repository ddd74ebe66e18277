import type { Command } from 'commander';

export interface InitFlags {
  readonly group: string;
  readonly kind: string;
  readonly plural?: string;
  readonly kinform?: string;
}

export function addInit(program: Command): void {
  program
    .command('init')
    .description("write a new operator's project: schema, controller, webhook, test and Dockerfile")
    .argument('<dir>', 'a new or empty folder')
    .requiredOption('--group <domain>', "the resource's API group, such as example.com")
    .requiredOption('--kind <name>', "the resource's kind, such as App")
    .option('--plural <name>', "the resource's plural (default: from the kind, such as apps)")
    .option('--kinform <source>', 'the tarball, git URL or checkout to depend on (default: where this copy came from)')
    .addHelpText('after', '\nExample:\n  kinform init app-operator --group example.com --kind App')
    .action(async (dir: string, flags: InitFlags) => (await import('./init.ts')).init(dir, flags));
}
