import type { Command } from 'commander';
import { UsageError } from '../../core/errors.ts';
import { addConnectionFlags, type ConnectionFlags, collect, connectWith } from '../flags.ts';
import { interruptSignal } from '../interrupt.ts';
import { print } from '../output.ts';
import type { CrdVersion } from './crd.ts';

interface TypesFlags extends ConnectionFlags {
  readonly filename?: readonly string[];
  readonly apiVersion?: string;
}

const EXAMPLES = `
Examples:
  kinform types -f crd.yaml > src/app.ts
  kinform types certificates.cert-manager.io issuers.cert-manager.io > src/cert-manager.ts`;

export function addTypes(program: Command): void {
  const command = program
    .command('types')
    .description('Print the TypeScript types and descriptors of custom resources')
    .argument('[resource...]', 'custom resources of the cluster, named as for kubectl')
    .option('-f, --filename <path>', 'a YAML or JSON file that holds CRDs, or - for stdin (repeatable)', collect)
    .option('--api-version <name>', 'the version to describe, such as v1beta1 (default: the stored one)')
    .addHelpText('after', EXAMPLES);
  addConnectionFlags(command).action(async (resources: string[], flags: TypesFlags) => {
    const crds = await read(resources, flags);
    const { generateModule } = await import('./module.ts');
    const source = generateModule(crds);
    // From here on, a reader that goes away ends the command quietly.
    interruptSignal();
    for (const line of source.trimEnd().split('\n')) print(line);
  });
}

async function read(resources: readonly string[], flags: TypesFlags): Promise<CrdVersion[]> {
  const { filename: paths = [] } = flags;
  if (resources.length + paths.length === 0) throw new UsageError('name a custom resource, or a file with -f');
  const file = resources.find((text) => /[/\\]|\.(ya?ml|json)$|^-$/i.test(text));
  if (file) throw new UsageError(`${JSON.stringify(file)} looks like a file; put -f before each file`);
  const version = flags.apiVersion?.split('/').at(-1);
  const { fromCluster, fromFile } = await import('./sources.ts');
  const crds: CrdVersion[] = [];
  for (const path of paths) crds.push(...(await fromFile(path, version)));
  if (resources.length === 0) return crds;
  const kube = await connectWith(flags);
  try {
    for (const text of resources) crds.push(await fromCluster(kube, text, version));
    return crds;
  } finally {
    await kube.close();
  }
}
