import { type Command, InvalidArgumentError, Option } from 'commander';
import { collect } from '../flags.ts';

export interface SandboxFlags {
  readonly kubernetesVersion?: string;
  readonly nodes: number;
  readonly kubelet: boolean;
  readonly controllerManager: boolean;
  readonly controllers?: readonly string[];
  readonly crd?: readonly string[];
  readonly apiServerArg?: readonly string[];
}

function parseCount(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('Write a whole number, such as 3.');
  return Number(text);
}

function collectNames(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, ...text.split(',').map((name) => name.trim())];
}

export function addSandbox(program: Command): void {
  program
    .command('sandbox')
    .description("run a real local control plane until interrupted, and print its kubeconfig's path")
    .usage('[options] [-- command...]')
    .argument('[command...]', 'runs with $KUBECONFIG set; the sandbox stops when it ends')
    .option('--kubernetes-version <version>', 'such as 1.34 or 1.29.4 (default: what is installed, else 1.34)')
    .option('--nodes <count>', 'how many nodes the kubelet stand-in registers', parseCount, 3)
    .option('--no-kubelet', 'register no nodes, and leave pods Pending')
    .option('--no-controller-manager', 'do not run kube-controller-manager')
    .addOption(
      new Option('--controllers <names>', 'more controllers to run, such as job,cronjob (repeatable)')
        .argParser(collectNames)
        .conflicts('controllerManager'),
    )
    .option('--crd <file>', 'install the CRDs in a YAML or JSON file (repeatable)', collect)
    .option('--api-server-arg <flag>', 'a flag for kube-apiserver, such as --v=2 (repeatable)', collect)
    .action(async (command: string[], flags: SandboxFlags) => (await import('./sandbox.ts')).sandbox(command, flags));
}
