import { execFile } from 'node:child_process';
import { mkdtemp, readdir, readFile, rm, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { promisify } from 'node:util';
import { KinformError, toError, UsageError } from '../../core/errors.ts';
import { note } from '../output.ts';
import { HOW_TO_NAME } from './source.ts';

export interface Tarball {
  /** A file name that needs no escaping in a `file:` dependency. */
  readonly name: string;
  readonly bytes: Buffer;
}

const MAX_BYTES = 100 * 2 ** 20;
const GZIP_MAGIC = Buffer.from([0x1f, 0x8b]);

/** Reads the tarball at `path`, or packs the checkout there. */
export async function tarballAt(path: string, signal: AbortSignal): Promise<Tarball> {
  // What was taken for a path may be a mistyped URL with a credential in it.
  const shown = path.includes('@') ? "kinform's source" : JSON.stringify(path);
  const refuse = (problem: string): never => {
    throw new UsageError(`${shown} ${problem}; ${HOW_TO_NAME}`);
  };
  const stats = await stat(path).catch(({ code }) =>
    refuse(code === 'ENOENT' ? 'does not exist' : `cannot be read (${code})`),
  );
  if (stats.isDirectory())
    return (await isCheckout(path)) ? pack(path, signal) : refuse('is not a checkout of kinform');
  const bytes = stats.isFile() && stats.size <= MAX_BYTES ? await readFile(path) : Buffer.alloc(0);
  if (!bytes.subarray(0, 2).equals(GZIP_MAGIC)) refuse('is not a tarball made by "npm pack"');
  return { name: /^\w[\w.-]*\.tgz$/.test(basename(path)) ? basename(path) : 'kinform.tgz', bytes };
}

function isCheckout(dir: string): Promise<boolean> {
  return readFile(join(dir, 'package.json'), 'utf8')
    .then((text) => JSON.parse(text).name === 'kinform')
    .catch(() => false);
}

async function pack(checkout: string, signal: AbortSignal): Promise<Tarball> {
  note(`packing kinform from ${checkout}`);
  const scratch = await mkdtemp(join(tmpdir(), 'kinform-pack-'));
  try {
    const args = ['pack', '--loglevel', 'error', '--pack-destination', scratch];
    await promisify(execFile)('npm', args, { cwd: checkout, signal });
    const [name = ''] = await readdir(scratch);
    return await tarballAt(join(scratch, name), signal);
  } catch (cause) {
    signal.throwIfAborted();
    throw new KinformError(`cannot pack kinform: ${toError(cause).message}`, { cause });
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}
