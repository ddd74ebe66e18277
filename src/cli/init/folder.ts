import { mkdir, readdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { KinformError, toError, UsageError } from '../../core/errors.ts';
import { listOf } from '../../core/text.ts';
import type { Files } from './template.ts';

/** Refuses anything but an empty folder, or a path where one can be made. */
export async function checkEmpty(dir: string): Promise<void> {
  const refuse = (problem: string): never => {
    throw new UsageError(`${JSON.stringify(dir)} ${problem}; name a new or empty folder`);
  };
  const entries = await readdir(dir).catch(({ code }: NodeJS.ErrnoException) => {
    if (code === 'ENOENT') return [];
    return refuse(code === 'ENOTDIR' ? 'is a file, or lies under one' : `cannot be read (${code})`);
  });
  if (entries.length > 0) refuse(`is not empty: it has ${listOf(entries, 3)}`);
}

/** Writes all the files or none, and never over one that exists. */
export async function writeFiles(dir: string, files: Files<string | Buffer>): Promise<void> {
  const made: string[] = [];
  try {
    for (const [name, content] of files) {
      const path = join(dir, name);
      const topmostNewFolder = await mkdir(dirname(path), { recursive: true });
      if (topmostNewFolder) made.push(topmostNewFolder);
      await writeFile(path, '', { flag: 'wx' });
      made.push(path);
      await writeFile(path, content);
    }
  } catch (cause) {
    for (const path of made) await rm(path, { recursive: true, force: true });
    throw new KinformError(`cannot write the project: ${toError(cause).message}`, { cause });
  }
}
