import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import which from '../../vendor/which.ts';
import { ControlPlaneError } from '../errors.ts';
import { versionIn } from './versions.ts';

/** Where a control plane's programs are. */
export interface Binaries {
  readonly etcd: string;
  readonly apiServer: string;
  readonly controllerManager: string | undefined;
  readonly kubectl: string | undefined;
  /** Of the API server, such as `1.34.3`. */
  readonly version: string;
  readonly etcdVersion: string;
}

/** Absolute, since the programs run in another directory. */
export async function findProgram(name: string, path: string | undefined): Promise<string | undefined> {
  const found = path && (await which(name, { path, nothrow: true }));
  return found ? resolve(found) : undefined;
}

/** The programs on a search path, or undefined unless it has both etcd and kube-apiserver. */
export async function inspect(
  path: string | undefined,
  signal: AbortSignal | undefined,
): Promise<Binaries | undefined> {
  const [etcd, apiServer, controllerManager, kubectl] = await Promise.all(
    ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kubectl'].map((name) => findProgram(name, path)),
  );
  if (!etcd || !apiServer) return undefined;
  const [version, etcdVersion] = await Promise.all([versionOf(apiServer, signal), versionOf(etcd, signal)]);
  return { etcd, apiServer, controllerManager, kubectl, version, etcdVersion };
}

/** Keeps an installation that does not run out of the cache. */
export async function checkPair(dir: string, signal: AbortSignal | undefined): Promise<void> {
  if (!(await inspect(dir, signal))) throw new ControlPlaneError('the package lacks etcd or kube-apiserver');
}

export async function versionOf(program: string, signal: AbortSignal | undefined): Promise<string> {
  try {
    const { stdout } = await promisify(execFile)(program, ['--version'], { signal, timeout: 60_000 });
    const version = versionIn(stdout);
    if (!version) throw new Error('it printed no version');
    return version;
  } catch (cause) {
    signal?.throwIfAborted();
    throw new ControlPlaneError(`cannot run ${program}: ${(cause as Error).message.trim()}`, { cause });
  }
}
