import { onAbort } from '../../core/abort.ts';
import { interruptSignal } from '../interrupt.ts';
import { note, print } from '../output.ts';
import type { SandboxFlags } from './command.ts';
import { startSandbox } from './start.ts';

export async function sandbox(flags: SandboxFlags): Promise<void> {
  const signal = interruptSignal();
  const plane = await startSandbox({
    version: flags.kubernetesVersion,
    controllerManager: flags.controllerManager,
    kubelet: flags.kubelet && { nodes: flags.nodes },
    crds: flags.crd,
    apiServerArgs: flags.apiServerArg,
    signal,
  });
  try {
    print(plane.kubeconfig);
    note(`ready at ${plane.url}; Ctrl-C stops it and removes everything in it`);
    note(`in another terminal: export KUBECONFIG=${shellQuoted(plane.kubeconfig)}`);
    if (plane.binaries.kubectl) note(`kubectl is at ${plane.binaries.kubectl}`);
    await untilAborted(signal, plane.crashed);
    plane.crashed.throwIfAborted();
  } finally {
    await plane.stop();
  }
}

function shellQuoted(text: string): string {
  return /^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

function untilAborted(...signals: AbortSignal[]): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of signals) onAbort(signal, resolve);
  });
}
