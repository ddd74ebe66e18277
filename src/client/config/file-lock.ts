import { rm, stat, utimes, writeFile } from 'node:fs/promises';
import { sleep } from '../../core/abort.ts';
import { every, systemClock } from '../../core/clock.ts';

const POLL_MS = 100;
const HEARTBEAT_MS = 1000;
const ABANDONED_MS = 15_000;

/**
 * Takes a lock that processes share, and returns the function that releases it. `onWait` is called once if it is held.
 * The holder touches the file as long as it lives, so one left by a killed process is soon taken over.
 */
export async function lockFile(
  path: string,
  signal: AbortSignal | undefined,
  onWait?: () => void,
): Promise<() => Promise<void>> {
  for (let tries = 0; !(await createNew(path)); tries++) {
    if (tries === 0) onWait?.();
    const held = await stat(path).catch(() => undefined);
    if (held && Math.abs(Date.now() - held.mtimeMs) > ABANDONED_MS) await rm(path, { force: true });
    else await sleep(systemClock, POLL_MS, signal);
  }
  const stop = every(systemClock, HEARTBEAT_MS, () => void utimes(path, new Date(), new Date()).catch(() => {}));
  return () => {
    stop();
    return rm(path, { force: true });
  };
}

/** Creates an empty file. False if it exists. */
export async function createNew(path: string): Promise<boolean> {
  try {
    await writeFile(path, '', { flag: 'wx' });
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return false;
    throw error;
  }
}
