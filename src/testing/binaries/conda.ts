import { basename, join } from 'node:path';
import { every, systemClock } from '../../core/clock.ts';
import { ControlPlaneError } from '../errors.ts';
import { Program } from '../program.ts';
import type { Package } from './cache.ts';
import { checkPair, findProgram } from './inspect.ts';

const PROGRESS_MS = 5000;

/** etcd, kube-apiserver, kube-controller-manager and kubectl, as conda-forge builds them. */
export function condaPackage(version: string): Package {
  return {
    name: `conda-${version}`,
    async install(prefix, workspace, { env, progress, signal }): Promise<void> {
      const tool = await findTool(env);
      const packages = [`kubernetes-server=${version}`, `kubernetes-client=${version}`, 'etcd'];
      const channel = ['--override-channels', '--channel', 'conda-forge'];
      progress(`installing Kubernetes ${version} from conda-forge with ${basename(tool)}`);
      signal?.throwIfAborted();
      const args = ['create', '--yes', '--quiet', ...channel, '--prefix', prefix, ...packages];
      const program = new Program(workspace, tool, args, env);
      let elapsedMs = 0;
      const stop = every(systemClock, PROGRESS_MS, () => {
        elapsedMs += PROGRESS_MS;
        progress(`still installing, after ${elapsedMs / 1000} s`);
      });
      await program.succeeded().finally(stop);
      await checkPair(join(prefix, 'bin'), signal);
    },
  };
}

/** Their installers set up a shell function and one of these variables, and often leave PATH alone. */
async function findTool(env: NodeJS.ProcessEnv): Promise<string> {
  for (const name of ['micromamba', env.MAMBA_EXE, 'mamba', 'conda', env.CONDA_EXE]) {
    const found = name && (await findProgram(name, env.PATH));
    if (found) return found;
  }
  throw new ControlPlaneError('neither micromamba nor conda is installed');
}
