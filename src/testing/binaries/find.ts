import { dirname, resolve } from 'node:path';
import { toError, UsageError } from '../../core/errors.ts';
import envPaths from '../../vendor/env-paths.ts';
import { ControlPlaneError } from '../errors.ts';
import type { ControllerManagerOptions } from '../options.ts';
import { binDirOf, ensureInstalled, type InstallContext, type Package } from './cache.ts';
import { condaPackage } from './conda.ts';
import { type Binaries, findProgram, inspect } from './inspect.ts';
import { controllerManagerPackage, envtestPackage } from './releases.ts';
import { satisfies } from './versions.ts';

const DEFAULT_VERSION = '1.34';

export interface BinaryOptions {
  /** Such as `1.34` or `1.29.4`. Default: `KINFORM_KUBERNETES_VERSION`, else whatever is installed, else 1.34. */
  readonly version?: string | undefined;
  /** Also get kube-controller-manager, where it can be had. */
  readonly controllerManager?: boolean | ControllerManagerOptions | undefined;
  /** Hears of installations and downloads. Default: lines on stderr. */
  readonly onProgress?: ((message: string) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
}

/**
 * Finds a control plane's programs in `KUBEBUILDER_ASSETS`, on PATH or in the user's cache.
 * Failing that, installs them into the cache from conda-forge, or else from the envtest releases.
 */
export async function findBinaries(options: BinaryOptions = {}): Promise<Binaries> {
  const { env } = process;
  const { signal, onProgress: progress = (message) => console.error(`kinform: ${message}`) } = options;
  const wanted = parseVersion(options.version ?? (env.KINFORM_KUBERNETES_VERSION || undefined));
  const cacheDir = resolve(env.KINFORM_CACHE_DIR || envPaths('kinform', { suffix: '' }).cache);
  const context = { cacheDir, env, progress, signal };
  const found = (await findInstalled(wanted, context)) ?? (await findOrInstall(wanted ?? DEFAULT_VERSION, context));
  if (!options.controllerManager || found.controllerManager) return found;
  return { ...found, controllerManager: await findControllerManager(found.version, context) };
}

function parseVersion(text: string | undefined): string | undefined {
  if (text === undefined) return undefined;
  // The number 1.30 would read as 1.3.
  const version = typeof text === 'string' && /^v?(1\.\d+(?:\.\d+)?)(?:\.x)?$/.exec(text.trim())?.[1];
  if (version) return version;
  throw new UsageError(`a Kubernetes version is text such as "1.34" or "1.29.4", not ${JSON.stringify(text)}`);
}

async function findInstalled(wanted: string | undefined, context: InstallContext): Promise<Binaries | undefined> {
  const { KUBEBUILDER_ASSETS: assets, PATH } = context.env;
  const found = await inspect(assets || PATH, context.signal);
  if (assets && !found) {
    throw new ControlPlaneError(`KUBEBUILDER_ASSETS is ${JSON.stringify(assets)}, which lacks etcd or kube-apiserver`);
  }
  return found && (!wanted || satisfies(found.version, wanted)) ? found : undefined;
}

async function findOrInstall(version: string, context: InstallContext): Promise<Binaries> {
  const packages = [condaPackage(version), envtestPackage(version)];
  const advice = 'set KUBEBUILDER_ASSETS to a directory with etcd and kube-apiserver';
  const found = await obtain(packages, (dir) => inspect(dir, context.signal), context);
  if ('failures' in found)
    throw new ControlPlaneError(`cannot get Kubernetes ${version}; ${advice}\n${found.failures}`);
  return found.value;
}

async function findControllerManager(version: string, context: InstallContext): Promise<string | undefined> {
  const find = (path: string | undefined): Promise<string | undefined> => findProgram('kube-controller-manager', path);
  const onPath = await find(context.env.PATH);
  if (onPath) return onPath;
  const minor = version.slice(0, version.lastIndexOf('.'));
  const found = await obtain([condaPackage(minor), controllerManagerPackage(version)], find, context);
  if ('value' in found) return found.value;
  context.progress(`cannot get kube-controller-manager ${version}\n${found.failures}`);
  return undefined;
}

/** What `look` finds in the first of the packages that is cached, or else in the first that installs. */
async function obtain<T>(
  packages: readonly Package[],
  look: (dir: string) => Promise<T | undefined>,
  context: InstallContext,
): Promise<{ value: T } | { failures: string }> {
  for (const pack of packages) {
    const value = await look(binDirOf(pack, context));
    if (value) return { value };
  }
  const failures: string[] = [];
  for (const pack of packages) {
    try {
      await ensureInstalled(pack, context);
      const dir = binDirOf(pack, context);
      const value = await look(dir);
      if (value) return { value };
      throw new ControlPlaneError(`${dirname(dir)} is incomplete; remove it`);
    } catch (error) {
      context.signal?.throwIfAborted();
      failures.push(`${pack.name}: ${toError(error).message}`);
    }
  }
  return { failures: failures.join('\n') };
}
