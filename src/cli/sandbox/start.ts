import { type ControlPlane, type ControlPlaneOptions, findBinaries, startControlPlane } from '../../testing/index.ts';
import { note } from '../output.ts';

/** As `startControlPlane`, but where the controller manager cannot be had, it says so and goes on without. */
export async function startSandbox(options: ControlPlaneOptions): Promise<ControlPlane> {
  const binaries = await findBinaries({ ...options, onProgress: note });
  const lacking = options.controllerManager && !binaries.controllerManager;
  if (lacking) note('warning: without kube-controller-manager, Deployments make no pods; install micromamba to get it');
  note(`starting Kubernetes ${binaries.version} on etcd ${binaries.etcdVersion}`);
  return startControlPlane({ ...options, binaries, controllerManager: !lacking && options.controllerManager });
}
