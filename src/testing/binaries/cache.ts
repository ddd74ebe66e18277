import { existsSync } from 'node:fs';
import { mkdir, rename, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { onAbort, sleep } from '../../core/abort.ts';
import { every, systemClock } from '../../core/clock.ts';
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

const HEARTBEAT_MS = 1000;
const ABANDONED_MS = 15_000;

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
  const unlock = await lock(`${target}.lock`, context);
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

/** The holder touches the file as long as it lives, so one left by a killed process is soon taken over. */
async function lock(path: string, { progress, signal }: InstallContext): Promise<() => Promise<void>> {
  for (let tries = 0; !(await createNew(path)); tries++) {
    if (tries === 0) progress('waiting for another process to finish installing the control plane');
    const held = await stat(path).catch(() => undefined);
    if (held && Math.abs(Date.now() - held.mtimeMs) > ABANDONED_MS) await rm(path, { force: true });
    else await sleep(systemClock, 100, signal);
  }
  const stop = every(systemClock, HEARTBEAT_MS, () => void utimes(path, new Date(), new Date()).catch(() => {}));
  return () => {
    stop();
    return rm(path, { force: true });
  };
}

async function createNew(path: string): Promise<boolean> {
  try {
    await writeFile(path, '', { flag: 'wx' });
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return false;
    throw error;
  }
}
