import { delimiter, dirname } from 'node:path';
import { onAbort } from '../../core/abort.ts';
import type { ControlPlane } from '../../testing/index.ts';
import { interruptSignal } from '../interrupt.ts';
import { note, print, shellQuoted } from '../output.ts';
import { runInGroup } from '../process-group.ts';
import type { SandboxFlags } from './command.ts';
import { startSandbox } from './start.ts';

const GRACE_MS = 10_000;

export async function sandbox(command: readonly string[], flags: SandboxFlags): Promise<void> {
  const signal = interruptSignal();
  const plane = await startSandbox({
    version: flags.kubernetesVersion,
    controllerManager: flags.controllerManager && { controllers: flags.controllers },
    kubelet: flags.kubelet && { nodes: flags.nodes },
    crds: flags.crd,
    apiServerArgs: flags.apiServerArg,
    signal,
  });
  try {
    if (command.length === 0) print(plane.kubeconfig);
    note(`ready at ${plane.url}; Ctrl-C stops it and removes everything in it`);
    note(`in another terminal: export KUBECONFIG=${shellQuoted(plane.kubeconfig)}`);
    if (plane.binaries.kubectl) note(`kubectl is at ${plane.binaries.kubectl}`);
    if (command.length === 0) await untilAborted(signal, plane.crashed);
    else {
      signal.throwIfAborted();
      process.exitCode = await runInGroup(command, {
        env: environmentFor(plane),
        signal: plane.crashed,
        graceMs: GRACE_MS,
      });
    }
    plane.crashed.throwIfAborted();
  } finally {
    await plane.stop();
  }
}

function environmentFor({ kubeconfig, binaries: { kubectl } }: ControlPlane): NodeJS.ProcessEnv {
  const PATH = [process.env.PATH, kubectl && dirname(kubectl)].filter(Boolean).join(delimiter);
  return { ...process.env, PATH, KUBECONFIG: kubeconfig, KINFORM_SANDBOX: kubeconfig };
}

function untilAborted(...signals: AbortSignal[]): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of signals) onAbort(signal, resolve);
  });
}
