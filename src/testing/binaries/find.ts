import { ControlPlaneError } from '../errors.ts';
import { type Binaries, inspect } from './inspect.ts';

export interface BinaryOptions {
  readonly version?: string | undefined;
  readonly controllerManager?: boolean | undefined;
  readonly onProgress?: ((message: string) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
}

export async function findBinaries({ signal }: BinaryOptions = {}): Promise<Binaries> {
  const found = await inspect(process.env.KUBEBUILDER_ASSETS || process.env.PATH || '', signal);
  if (!found) throw new ControlPlaneError('cannot find etcd and kube-apiserver; set KUBEBUILDER_ASSETS');
  return found;
}
