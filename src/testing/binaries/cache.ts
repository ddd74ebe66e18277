import { existsSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { lockFile } from '../../client/config/file-lock.ts';
import { onAbort } from '../../core/abort.ts';
import { Workspace } from '../workspace.ts';

export interface InstallContext {
  readonly cacheDir: string;
  readonly env: NodeJS.ProcessEnv;
  readonly progress: (message: string) => void;
  readonly signal: AbortSignal | undefined;
}

/** Something that can be put in the cache. */
export interface Package {
  /** The name of its directory there. */
  readonly name: string;
  /** Creates `prefix`, with the programs in `prefix/bin`. */
  install(prefix: string, workspace: Workspace, context: InstallContext): Promise<void>;
}

export function binDirOf({ name }: Package, { cacheDir }: InstallContext): string {
  return join(cacheDir, name, 'bin');
}

/**
 * Installs a package unless it is there. It appears by one rename, so nobody ever sees half of it.
 * The lock only saves work: if two processes do install at once, the second rename changes nothing.
 */
export async function ensureInstalled(pack: Package, context: InstallContext): Promise<void> {
  const target = join(context.cacheDir, pack.name);
  const isInstalled = (): boolean => existsSync(binDirOf(pack, context));
  if (isInstalled()) return;
  await mkdir(context.cacheDir, { recursive: true });
  const unlock = await lockFile(`${target}.lock`, context.signal, () =>
    context.progress('waiting for another process to finish installing the control plane'),
  );
  try {
    if (!isInstalled()) await stage(pack, target, context);
  } catch (error) {
    if (!isInstalled()) throw error;
  } finally {
    await unlock();
  }
}

async function stage(pack: Package, target: string, context: InstallContext): Promise<void> {
  const workspace = new Workspace(`${target}.partial-`);
  const unlisten = onAbort(context.signal, () => workspace.killAll());
  try {
    await pack.install(workspace.path('prefix'), workspace, context);
    await rename(workspace.path('prefix'), target);
  } finally {
    unlisten();
    await workspace.close();
  }
}
